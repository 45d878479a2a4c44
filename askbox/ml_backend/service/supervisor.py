"""The background thread that keeps every connected project going.

It reconciles rather than reacts: a webhook only wakes it, and it then reads what changed. Polling
alone therefore gives the same result, and nothing in a request's body needs to be trusted.

Each project is stepped in a thread of its own, so one project's round does not hold up another's.
The dispatcher, which they share, bounds the heavy work.
"""

import sqlite3
import threading
from contextlib import suppress

from filelock import Timeout

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically
from askbox.core.logs import project_log
from askbox.detector.backbones.networks import Networks
from askbox.label_config.state import State
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Executor
from askbox.ml_backend.service import metrics
from askbox.ml_backend.service.discovery import connected_projects
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Version, current_version
from askbox.ml_backend.service.reconciler import ProjectReconciler, Stopped
from askbox.ml_backend.service.registration import address_file, sides
from askbox.ml_backend.service.status import report_activity
from askbox.ml_backend.studio.client import Studio

MIN_PAUSE_SECONDS = 1  # however many webhooks arrive
EXPECTED = (AskboxError, OSError, sqlite3.OperationalError)  # the last two come with a full disk


class Supervisor(threading.Thread):
    def __init__(self, studio: Studio, environment: Environment, networks: Networks) -> None:
        super().__init__(name="askbox-supervisor", daemon=True)
        self.studio, self.environment, self.networks = studio, environment, networks
        self.dispatcher = Dispatcher(Executor(studio, environment, networks))
        self.reconcilers: dict[int, ProjectReconciler] = {}
        self.url: str | None = None  # where `connect` can find the backend
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._lock = threading.Lock()  # for what follows, and for replacing `reconcilers`
        self._threads: dict[int, threading.Thread] = {}  # of the projects that are in a step
        self._due: set[int] = set()  # the projects that need a step, or one more
        self._errors: dict[int | None, str | None] = {}

    def reconciler_of(self, project_id: int | None) -> ProjectReconciler | None:
        """By the number of a user's project, or of its work project."""
        running = self.reconcilers.values()
        return next((each for each in running if project_id in sides(each.project).values()), None)

    def model_version(self, project_id: int | None) -> str:
        reconciler = self.reconciler_of(project_id)
        return str((reconciler and current_version(reconciler.project)) or Version(0))

    def notice_event(self, project_id: int | None, action: object) -> None:
        if action == "START_TRAINING" and (reconciler := self.reconciler_of(project_id)):
            reconciler.is_requested = True
        self._woken.set()

    def notice_extra_params(self, project_id: int | None, extra_params: object) -> None:
        """Raises AskboxError on a bad value, and Label Studio then refuses to save it.

        Only a change wakes the project: reading the model settings makes Label Studio send them.
        """
        reconciler = self.reconciler_of(project_id)
        if reconciler and reconciler.extra_params.get(project_id or 0) != extra_params:
            reconciler.settings_edited = True
            self._woken.set()
        state = (reconciler and reconciler.project.state) or State()
        state.with_extra_params(extra_params, "user")

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()
        self.join()
        self._join_steps()
        with suppress(*EXPECTED):
            address_file(self.studio).unlink(missing_ok=True)
            for reconciler in self.reconcilers.values():
                report_activity(reconciler.project, None)

    def run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                self._start_steps(repeat=True)
                self._report(None, None)
            except Exception as error:  # the thread must outlive any outage
                self._report(None, error)
            self._stopping.wait(MIN_PAUSE_SECONDS)
            if not self._stopping.is_set():
                self._woken.wait(max(self.environment.askbox_poll_seconds - MIN_PAUSE_SECONDS, 0))

    def poll(self) -> None:
        """Steps every connected project once and waits for them, in place of `start`."""
        self._start_steps(repeat=False)
        self._join_steps()

    def _start_steps(self, repeat: bool) -> None:
        """With `repeat`, a project is stepped again and again while it lacks features."""
        if self.url and not address_file(self.studio).exists():
            write_atomically(address_file(self.studio), self.url.encode())
        connected = set(connected_projects(self.studio))
        metrics.POLLED.set_to_current_time()
        with self._lock:
            self._due = connected.copy()
            gone = self.reconcilers.keys() - connected - self._threads.keys()
            self.reconcilers = {n: each for n, each in self.reconcilers.items() if n not in gone}
            for number in gone:
                metrics.forget(number)
            for number in sorted(connected - self._threads.keys()):
                thread = threading.Thread(
                    target=self._step_while_due,
                    args=[number, repeat],
                    name=f"askbox-project-{number}",
                    daemon=True,
                )
                thread.start()
                self._threads[number] = thread

    def _join_steps(self) -> None:
        with self._lock:
            threads = list(self._threads.values())
        for thread in threads:
            thread.join()

    def _step_while_due(self, number: int, repeat: bool) -> None:
        """A poll that comes during a step earns one more, so that no webhook is missed."""
        is_busy = False
        while True:
            with self._lock:
                if self._stopping.is_set() or not (is_busy or number in self._due):
                    del self._threads[number]
                    return
                self._due.discard(number)
            is_busy = False
            try:
                is_busy = self._step(number) and repeat
            except Timeout, Stopped:  # a command is at work on it, or the backend shuts down
                continue
            except Exception as error:
                self._report(number, error)

    def _step(self, number: int) -> bool:
        """Returns whether features are still missing."""
        if (reconciler := self.reconcilers.get(number)) is None:
            project = Project(self.studio, number, self.environment)
            reconciler = ProjectReconciler(project, self.dispatcher, self._stopping)
            with self._lock:  # a new dict, since requests read it without the lock
                self.reconcilers = {**self.reconcilers, number: reconciler}
        is_busy = reconciler.step()
        if not reconciler.failures:
            self._report(number, None)
        if reconciler.due_since is not None:
            self._woken.set()
        return is_busy

    def _report(self, project_id: int | None, error: Exception | None) -> None:
        """Logs a failure once, not on every poll, and shows it in the project's status."""
        is_expected = isinstance(error, EXPECTED)
        message = (str if is_expected else repr)(error) if error else None
        metrics.ERRORS.inc(error is not None)
        with self._lock:
            if self._errors.get(project_id, "") == message:
                return
            self._errors[project_id] = message
            if error:
                project_log(project_id).error("%s", message, exc_info=not is_expected)
            everywhere = project_id is None and error is not None
            for number, reconciler in self.reconcilers.items():
                if number == project_id or everywhere:
                    self._errors[number] = message
                    with suppress(*EXPECTED, sqlite3.Error):
                        reconciler.project.ledger.set_note("last_error", message)
