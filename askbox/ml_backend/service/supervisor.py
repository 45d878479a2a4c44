"""The background thread that keeps every connected project going.

It reconciles rather than reacts: a webhook only wakes it, and it then reads what changed. Polling
alone therefore gives the same result, and nothing in a request's body needs to be trusted.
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
from askbox.label_config.interface import parse
from askbox.label_config.state import MARK, read_state
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Executor
from askbox.ml_backend.service import metrics
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Version
from askbox.ml_backend.service.reconciler import ProjectReconciler, Stopped
from askbox.ml_backend.service.registration import address_file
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
        self._errors: dict[int | None, str | None] = {}

    def model_version(self, project_id: int | None) -> str:
        reconciler = self.reconcilers.get(project_id or 0)
        return str(
            Version.parse(reconciler.project.fields["model_version"] if reconciler else None)
            or Version(0)
        )

    def notice_event(self, project_id: int | None, action: object) -> None:
        if action == "START_TRAINING" and (reconciler := self.reconcilers.get(project_id or 0)):
            reconciler.is_requested = True
        self._woken.set()

    def notice_extra_params(self, project_id: int | None, extra_params: object) -> None:
        """Only a change counts: reading the model settings makes Label Studio send them again."""
        reconciler = self.reconcilers.get(project_id or 0)
        if reconciler and reconciler.extra_params != extra_params:
            reconciler.extra_params, reconciler.settings_edited = extra_params, True
            self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()
        self.join()
        with suppress(*EXPECTED):
            address_file(self.studio).unlink(missing_ok=True)
            for reconciler in self.reconcilers.values():
                report_activity(reconciler.project, None)

    def run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                busy = self.poll()
                self._report(None, None)
            except Stopped:
                return
            except Exception as error:  # the thread must outlive any outage
                busy = False
                self._report(None, error)
            if not busy:
                self._stopping.wait(MIN_PAUSE_SECONDS)
                self._woken.wait(max(self.environment.askbox_poll_seconds - MIN_PAUSE_SECONDS, 0))

    def poll(self) -> bool:
        """One look at every connected project. Returns whether features are still missing."""
        if self.url and not address_file(self.studio).exists():
            write_atomically(address_file(self.studio), self.url.encode())
        configs = {n: config for n, config in self.studio.project_configs() if MARK in config}
        metrics.POLLED.set_to_current_time()
        for number in self.reconcilers.keys() - configs.keys():
            self._drop(number)
        busy = False
        for number, config in configs.items():
            try:
                busy |= self._step(number, config)
            except Timeout:
                continue  # a command is at work on this project
            except Stopped:
                raise
            except Exception as error:  # one project's trouble must not stall the others
                self._report(number, error)
        return busy

    def _step(self, number: int, config: str) -> bool:
        state = read_state(parse(config))
        if state is None or not state.connected:
            self._drop(number)
            return False
        if number not in self.reconcilers:
            project = Project(self.studio, number, self.environment)
            self.reconcilers[number] = ProjectReconciler(project, self.dispatcher, self._stopping)
        reconciler = self.reconcilers[number]
        busy = reconciler.step()
        if not reconciler.failures:
            self._report(number, None)
        if reconciler.due_since is not None:
            self._woken.set()
        return busy

    def _drop(self, number: int) -> None:
        self.reconcilers = {
            n: reconciler for n, reconciler in self.reconcilers.items() if n != number
        }
        metrics.forget(number)

    def _report(self, project_id: int | None, error: Exception | None) -> None:
        """Logs a failure once, not on every poll, and shows it in the project's status."""
        is_expected = isinstance(error, EXPECTED)
        message = (str if is_expected else repr)(error) if error else None
        metrics.ERRORS.inc(error is not None)
        if self._errors.get(project_id, "") == message:
            return
        self._errors[project_id] = message
        if error:
            project_log(project_id).error("%s", message, exc_info=not is_expected)
        everywhere = project_id is None and error is not None
        for number, reconciler in self.reconcilers.items():
            if number == project_id or everywhere:
                self._errors[number] = message
                with suppress(*EXPECTED):
                    reconciler.project.ledger.set_note("last_error", message)
