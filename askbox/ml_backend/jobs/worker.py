"""`askbox worker`: takes jobs from Redis, one at a time."""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from redis import RedisError

from askbox.core.errors import AskboxError
from askbox.ml_backend.jobs.board import Board
from askbox.ml_backend.jobs.dispatch import POLL_SECONDS
from askbox.ml_backend.jobs.kinds import Executor, Job, Outcome

HEARTBEAT_SECONDS = 2

T = TypeVar("T")
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, board: Board, executor: Executor) -> None:
        self.board, self.executor = board, executor
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self._job: str | None = None
        self._activity = ""

    def run(self) -> None:
        """Until it is interrupted."""
        threading.Thread(target=self._beat, name="askbox-heartbeat", daemon=True).start()
        is_out = False
        while True:
            try:
                if taken := self.board.take(self.name):
                    self._job = taken[0]
                    self.board.finish(self._job, self._execute(taken[1]).model_dump_json())
                    continue
                is_out = False
            except RedisError as error:
                if not is_out:
                    log.warning("Waiting for Redis: %s", error)
                is_out = True
            finally:
                self._job, self._activity = None, ""
            time.sleep(POLL_SECONDS)

    def _execute(self, content: str) -> Outcome:
        started = time.monotonic()
        try:
            job = Job.model_validate_json(content)
            kind = type(job.work).__name__.lower()
            log.info("Job %s started: %s", self._job, kind)
            outcome = self.executor.execute(job, self._track)
        except Exception as error:  # the backend reports it, and tries again
            is_plain = isinstance(error, AskboxError | OSError)
            log.error("Job %s failed: %s", self._job, error, exc_info=not is_plain)
            return Outcome(error=f"On the worker {self.name}: {error if is_plain else repr(error)}")
        log.info("Job %s finished in %.0f s", self._job, time.monotonic() - started)
        return outcome

    def _track(self, items: Sequence[T], description: str, /) -> Iterable[T]:
        for done, item in enumerate(items):
            self._activity = f"{description} ({done} of {len(items)})"
            yield item

    def _beat(self) -> None:
        while True:
            with suppress(RedisError):
                self.board.announce(self.name, self._activity, self._job)
            time.sleep(HEARTBEAT_SECONDS)
