"""Which of several backends runs a project.

The one that started last does, and says so in the project's state. The others stand by, and take
over when a round stays overdue. Backends that share a home folder take turns by a lock instead.
"""

import math
import socket
import time
from dataclasses import dataclass

from askbox.core.environment import home
from askbox.core.images import content_digest
from askbox.ml_backend.service import schedule
from askbox.ml_backend.service.project import Project

PATIENCE_SECONDS = 300


def our_name() -> str:
    """The same after a restart, and after the home folder was deleted."""
    return content_digest(f"{socket.gethostname()} {home()}".encode(errors="replace"))[:12]


@dataclass
class Ownership:
    project: Project
    patience: float = PATIENCE_SECONDS
    _has_claimed: bool = False
    _version: str | None = None
    _learned: schedule.Learned | None = None  # what there was to learn when that version came
    _due_since: float | None = None

    def holds(self, quiet_seconds: float, insist: bool = False) -> bool:
        """Whether the project is ours to run, after taking it over if the time has come."""
        project = self.project
        if project.connected_state().owner != our_name():
            if self._has_claimed and not insist and not self._is_overdue(quiet_seconds):
                return False
            if self._has_claimed:
                project.log.warning("taking over from another backend")
                self.patience *= 2  # or two slow backends would interrupt each other for ever
            project.change_state(lambda state: state.changed(owner=our_name()))
        self._has_claimed, self._learned = True, None
        return True

    def _is_overdue(self, quiet_seconds: float) -> bool:
        loop_state, version = self.project.loop_state(), self.project.work["model_version"]
        if self._learned is None or version != self._version:
            self._version, self._learned = version, schedule.Learned.of(loop_state)
        if not schedule.is_due(loop_state, self._learned, math.inf, quiet_seconds):
            self._due_since = None
            return False
        self._due_since = self._due_since or time.monotonic()
        return time.monotonic() - self._due_since >= self.patience
