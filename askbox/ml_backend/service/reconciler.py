"""Keeping one project going: a working queue, rounds when they are due, and other work between."""

import threading
import time
from collections.abc import Iterator, Sequence

from askbox.core.errors import AskboxError
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.service import metrics, schedule
from askbox.ml_backend.service.classes import class_questions
from askbox.ml_backend.service.cleanup import clean_up
from askbox.ml_backend.service.copying import copy_answers
from askbox.ml_backend.service.finetuning import Finetuner
from askbox.ml_backend.service.known_classes import predraw_known_classes
from askbox.ml_backend.service.ownership import Ownership
from askbox.ml_backend.service.prefetch import Prefetcher
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import close_moot_tasks, needs_repair, repair
from askbox.ml_backend.service.queue import Queue
from askbox.ml_backend.service.rounds import train_and_publish
from askbox.ml_backend.service.searching import queue_findings, search_pool
from askbox.ml_backend.service.settings import adopt_extra_params
from askbox.ml_backend.service.status import IDLE, report_activity
from askbox.ml_backend.service.testset.scorer import Scorer
from askbox.ml_backend.service.thumbnails import draw_thumbnails
from askbox.ml_backend.service.work_project import follow_fields
from askbox.selectors.observation import FIRST_OBSERVED
from askbox.selectors.state import LoopState

COPIES_AT_ONCE = 50  # images copied to the user's project between two looks at the answers
DRAWING_SECONDS = 3  # for the dashboard's pictures, likewise
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 5, 300  # after a round has failed


class Stopped(Exception):
    """Unwinds a round when the backend shuts down."""


class ProjectReconciler:
    """Each `step` compares Label Studio with what it should hold. Times are monotonic."""

    def __init__(self, project: Project, dispatcher: Dispatcher, stopping: threading.Event) -> None:
        self.project, self.dispatcher, self.stopping = project, dispatcher, stopping
        self.ownership, self.prefetcher = Ownership(project), Prefetcher(project, dispatcher)
        self.test_scorer = Scorer(project, dispatcher.here.networks)
        self.finetuner = Finetuner(project, dispatcher)
        self.extra_params: dict[int, object] = {}  # by project, as last read from Label Studio
        self.settings_edited = True
        self.is_requested = False  # by Start Training
        self.due_since: float | None = None
        self.failures = 0  # of rounds, in a row
        self._fingerprint, self._changed_at = "", time.monotonic()
        self._retry_at = self._reported_at = 0.0
        self._reported = ""  # the step that the status last named
        self._class_questions: list[str] = []
        self._copied_revision: object = None  # the latest that left nothing to copy

    def step(self) -> bool:
        """Returns whether more work is waiting. Raises Timeout while a command is at work."""
        project = self.project
        with project.lock("queue").acquire(blocking=False):
            project.reload()
            if not project.is_connected and not project.legacy:
                return False
            if problem := project.connection_problem:
                raise AskboxError(problem)
            follow_fields(project)
            project.sync()
            if not self.ownership.holds(time.monotonic() - self._changed_at, self.is_requested):
                self._notice(project.loop_state())
                self.failures, self.due_since = 0, None
                report_activity(project, "Standing by: another backend runs this project")
                return False
            if self.settings_edited:  # they decide when the next round is due
                self.settings_edited = False
                self.extra_params = adopt_extra_params(project)
                if problem := project.ledger.note("settings_error"):
                    project.log.warning("%s", problem)
            self._report_class_questions()
            is_copying = self._copy_answers()
            close_moot_tasks(project)
            if needs_repair(project):
                repair(project)
            predraw_known_classes(project, self.dispatcher.here.networks, self._track)
            queue_findings(project)
            if self._wants_round(self._notice(project.loop_state())):
                self._train()
        is_scoring = not self.stopping.is_set() and self.test_scorer.step(self._track)
        activity = None if self.stopping.is_set() else self._work_between_rounds()
        report_activity(project, activity or IDLE)
        return activity is not None or is_copying or is_scoring

    def _work_between_rounds(self) -> str | None:
        """Gives a few seconds to each kind of work. Returns what is still going on, if anything."""
        is_drawing = draw_thumbnails(self.project, self._track, DRAWING_SECONDS)
        searching = search_pool(self.project, self.dispatcher, self._track)
        waiting = self.prefetcher.step(self._track)
        computing = f"Computing features ({waiting} to go)" if waiting else None
        tuning = self.finetuner.step(time.monotonic() - self._changed_at >= schedule.IDLE_SECONDS)
        return searching or tuning or computing or ("Drawing pictures" if is_drawing else None)

    def _copy_answers(self) -> bool:
        """Returns whether more may be waiting."""
        if (revision := self.project.revision) == self._copied_revision:
            return False
        count = copy_answers(self.project, COPIES_AT_ONCE)
        self._copied_revision = None if count else revision
        return count == COPIES_AT_ONCE

    def _report_class_questions(self) -> None:
        questions = class_questions(self.project)
        for question in set(questions) - set(self._class_questions):
            self.project.log.warning("%s", question)
        self._class_questions = questions

    def _notice(self, loop_state: LoopState) -> LoopState:
        if (fingerprint := schedule.fingerprint(loop_state)) != self._fingerprint:
            self._fingerprint, self._changed_at = fingerprint, time.monotonic()
        metrics.measure(self.project, loop_state)
        return loop_state

    def _wants_round(self, loop_state: LoopState) -> bool:
        project, now = self.project, time.monotonic()
        if self.is_requested:
            return True
        rounds, queued = project.ledger.rounds(), len(Queue.of(project).remaining(project))
        quiet = now - self._changed_at
        is_due = schedule.is_due(loop_state, rounds[-1] if rounds else None, queued, quiet)
        is_due |= (
            self.finetuner.has_news and loop_state.can_train and quiet >= schedule.IDLE_SECONDS
        )
        if now < self._retry_at or not is_due:
            self.failures *= now < self._retry_at
            self.due_since = None
            return False
        self.due_since = self.due_since or now
        return quiet >= schedule.QUIET_SECONDS or now - self.due_since >= schedule.MAX_DELAY_SECONDS

    def _train(self) -> None:
        self.is_requested, self.due_since = False, None
        try:
            record = train_and_publish(self.project, self.dispatcher, self._track, FIRST_OBSERVED)
        except Exception:  # a failure that repeats must not keep the processor busy
            pause = min(FIRST_RETRY_SECONDS * 2**self.failures, LAST_RETRY_SECONDS)
            self.failures, self._retry_at = self.failures + 1, time.monotonic() + pause
            raise
        self.failures, self._retry_at = 0, 0.0
        self.project.log.info("%s", record)
        clean_up(self.project)

    def _track[T](self, items: Sequence[T], description: str, /) -> Iterator[T]:
        for done, item in enumerate(items):
            if self.stopping.is_set():
                raise Stopped
            if description != self._reported or time.monotonic() - self._reported_at > 1:
                report_activity(self.project, f"{description} ({done} of {len(items)})")
                self._reported, self._reported_at = description, time.monotonic()
            yield item
