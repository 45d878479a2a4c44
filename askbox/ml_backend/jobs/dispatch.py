"""Getting jobs done: by the workers while there are any, and otherwise here."""

import logging
import time
import uuid
from collections.abc import Sequence

from redis import RedisError

from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.ml_backend.jobs.board import LEASE_SECONDS, Board
from askbox.ml_backend.jobs.kinds import Executor, Job, Outcome

POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, here: Executor) -> None:
        self.here, self.board = here, Board.of(here.environment)
        self._outage: str | None = None

    def workers(self) -> dict[str, str]:
        try:
            found = self.board.workers() if self.board else {}
        except RedisError as error:
            if self._outage != str(error):
                log.warning("Redis does not answer, so jobs run in this process: %s", error)
            self._outage = str(error)
            return {}
        self._outage = None
        return found

    def run(self, jobs: Sequence[Job], track: Track) -> list[Outcome]:
        named = {uuid.uuid4().hex: job for job in jobs}
        done = self._delegate(self.board, named, track) if self.board and self.workers() else {}
        for error in (outcome.error for outcome in done.values() if outcome.error):
            raise AskboxError(error)
        return [done.get(name) or self.here.execute(job, track) for name, job in named.items()]

    def _delegate(self, board: Board, jobs: dict[str, Job], track: Track) -> dict[str, Outcome]:
        """Returns early once no worker has been heard of for a while."""
        waiting = {name: job.model_dump_json() for name, job in jobs.items()}
        done, heard = {}, time.monotonic()
        while waiting and time.monotonic() - heard < LEASE_SECONDS:
            workers = self.workers()
            heard = time.monotonic() if workers else heard
            activity = max(workers.values(), default="") or "Waiting for a worker"
            for name in track(list(waiting), f"{activity}; jobs with workers"):
                try:
                    if (outcome := board.outcome(name)) is None:
                        board.offer(name, waiting[name])
                        continue
                    board.withdraw(name)
                except RedisError:
                    continue
                done[name] = Outcome.model_validate_json(outcome)
                del waiting[name]
            time.sleep(POLL_SECONDS if waiting else 0)
        return done
