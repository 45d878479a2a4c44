"""The background thread that keeps every connected project going.

It reconciles rather than reacts: a webhook only wakes it, and it then reads what changed. Polling
alone therefore gives the same result, and nothing in a request's body needs to be trusted.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from filelock import Timeout

from askbox.detector.pretrained import Pretrained
from askbox.environment import Environment
from askbox.errors import AskboxError
from askbox.label_config.interface import parse
from askbox.label_config.state import MARK, read_state
from askbox.label_config.templates import wrap
from askbox.ml_backend import schedule
from askbox.ml_backend.client import Studio
from askbox.ml_backend.project import Project
from askbox.ml_backend.publish import Queue, needs_repair, repair
from askbox.ml_backend.rounds import prefetch, train_and_publish
from askbox.ml_backend.status import report_activity

PREFETCH_SECONDS = 4  # between two looks at the answers
FIRST_OBSERVED = 24  # a round waits for this many images' features, and no more
MIN_PAUSE_SECONDS = 1  # however many webhooks arrive
RETRY_SECONDS = 60  # after a round has failed
RETRY_IMAGES_SECONDS = 600

T = TypeVar("T")
log = logging.getLogger(__name__)


class Stopped(Exception):
    """Unwinds a round when the backend shuts down."""


@dataclass
class Watch:
    """What the worker remembers of a project between polls. Times are monotonic."""

    project: Project
    fingerprint: str = ""
    changed_at: float = field(default_factory=time.monotonic)
    due_since: float | None = None
    retry_at: float = 0.0
    retry_images_at: float = 0.0
    prefetched: object = None  # the circumstances in which no features were missing
    extra_params: object = None  # as Label Studio last sent them
    settings_edited: bool = True


class Worker(threading.Thread):
    def __init__(self, studio: Studio, environment: Environment, networks: Pretrained) -> None:
        super().__init__(name="askbox-worker", daemon=True)
        self.studio, self.environment, self.networks = studio, environment, networks
        self.watches: dict[int, Watch] = {}
        self._requested: set[int] = set()
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._errors: dict[int | None, str | None] = {}

    def wake(self) -> None:
        self._woken.set()

    def request_round(self, project_id: int) -> None:
        if project_id in self.watches:
            self._requested.add(project_id)
        self.wake()

    def notice_extra_params(self, project_id: int, extra_params: object) -> None:
        """Only a change counts: reading the model settings makes Label Studio send them again."""
        watch = self.watches.get(project_id)
        if watch and watch.extra_params != extra_params:
            watch.extra_params, watch.settings_edited = extra_params, True
            self.wake()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        self.join()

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
        configs = {
            number: config for number, config in self.studio.project_configs() if MARK in config
        }
        self.watches = {
            number: watch for number, watch in self.watches.items() if number in configs
        }
        busy = False
        for number, config in configs.items():
            try:
                state = read_state(parse(config))
                if state is None or not state.connected:
                    self.watches.pop(number, None)
                    continue
                if number not in self.watches:
                    self.watches[number] = Watch(Project(self.studio, number, self.environment))
                busy |= self._step(self.watches[number])
            except Timeout:
                continue  # a command is at work on this project
            except Stopped:
                raise
            except Exception as error:  # one project's trouble must not stall the others
                self._report(number, error)
        return busy

    def _step(self, watch: Watch) -> bool:
        project = watch.project
        with project.lock("queue").acquire(blocking=False):
            project.reload()
            if not project.is_connected:
                return False
            if (
                wrap(project.fields["label_config"], project.connected_state())
                != project.fields["label_config"]
            ):
                project.change_state(lambda state: state)  # the classes were edited
            if watch.settings_edited:  # they decide when the next round is due
                watch.settings_edited = False
                if problem := project.adopt_extra_params():
                    log.warning("Project %d: %s", project.id, problem)
            project.sync()
            if needs_repair(project):
                repair(project)
            if self._wants_round(watch):
                self._train(watch)
        if time.monotonic() >= watch.retry_at:
            self._report(project.id, None)
        if watch.due_since is not None:
            self.wake()
        return self._prefetch(watch)

    def _wants_round(self, watch: Watch) -> bool:
        project, now = watch.project, time.monotonic()
        situation = project.situation()
        if (fingerprint := schedule.fingerprint(situation)) != watch.fingerprint:
            watch.fingerprint, watch.changed_at = fingerprint, now
        if project.id in self._requested:
            return True
        rounds, queued = project.ledger.rounds(), len(Queue.of(project).remaining(project))
        quiet = now - watch.changed_at
        if now < watch.retry_at or not schedule.is_due(
            situation, rounds[-1] if rounds else None, queued, quiet
        ):
            watch.due_since = None
            return False
        watch.due_since = watch.due_since or now
        return (
            quiet >= schedule.QUIET_SECONDS or now - watch.due_since >= schedule.MAX_DELAY_SECONDS
        )

    def _train(self, watch: Watch) -> None:
        project = watch.project
        self._requested.discard(project.id)
        watch.due_since = None

        def track(items: Sequence[T], description: str) -> Iterator[T]:
            reported = 0.0
            for done, item in enumerate(items):
                if self._stopping.is_set():
                    raise Stopped
                if time.monotonic() - reported > 1:
                    report_activity(project, f"{description} ({done} of {len(items)})")
                    reported = time.monotonic()
                yield item

        try:
            record = train_and_publish(project, self.networks, track, FIRST_OBSERVED)
        finally:  # a failure that repeats must not keep the processor busy
            watch.retry_at = time.monotonic() + RETRY_SECONDS * project.situation().can_train
        watch.retry_at = 0.0
        log.info("Project %d: %s", project.id, record)

    def _prefetch(self, watch: Watch) -> bool:
        project = watch.project
        if time.monotonic() >= watch.retry_images_at:
            watch.retry_images_at = time.monotonic() + RETRY_IMAGES_SECONDS
            if project.unreadable():
                project.forget_unreadable()
                watch.prefetched = None
        circumstances = len(project.work.urls), project.fields["model_version"]
        if watch.prefetched != circumstances and not self._stopping.is_set():
            ready, wanted = prefetch(project, self.networks, PREFETCH_SECONDS)
            if ready < wanted:
                report_activity(project, f"Computing features ({ready} of {wanted})")
                return True
            watch.prefetched = circumstances
        report_activity(project, "Waiting for answers")
        return False

    def _report(self, project_id: int | None, error: Exception | None) -> None:
        """Logs a failure once, not on every poll, and shows it in the project's status."""
        describe = str if isinstance(error, AskboxError) else repr
        message = describe(error) if error else None
        if self._errors.get(project_id, "") == message:
            return
        self._errors[project_id] = message
        if error:
            where = "" if project_id is None else f"Project {project_id}: "
            log.error("%s%s", where, message, exc_info=not isinstance(error, AskboxError))
        if project_id in self.watches and not isinstance(error, OSError):
            self.watches[project_id].project.ledger.set_note("last_error", message)
