"""Getting jobs done: by a worker if one is free, and otherwise in this process."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from redis import RedisError

from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.ml_backend.jobs.kinds import Executor, Job, Outcome
from askbox.ml_backend.jobs.queue import HEARTBEAT_SECONDS, JobQueue

POLL_SECONDS = 0.2
LOST_SECONDS = HEARTBEAT_SECONDS + 1  # neither queued nor with a worker: it is queued again
UNCLAIMED_SECONDS = 15  # with no worker for this long: it runs here, once a core is free

log = logging.getLogger(__name__)


def usable_cores() -> int:
    return os.process_cpu_count() or 1


class Dispatcher:
    """Runs jobs for any number of threads. At most one job for each core runs in this process."""

    def __init__(self, here: Executor) -> None:
        self.here, self.queue = here, JobQueue.of(here.environment)
        self._cores = threading.Semaphore(usable_cores())
        self._outage: str | None = None

    def workers(self) -> dict[str, str]:
        """What each worker is doing, by name. Empty while Redis does not answer."""
        try:
            found = self.queue.workers() if self.queue else {}
        except RedisError as error:
            last, self._outage = self._outage, str(error)
            if last != str(error):
                log.warning("Redis does not answer, so jobs run in this process: %s", error)
            return {}
        self._outage = None
        return {name: worker.activity for name, worker in found.items()}

    def run(self, jobs: Sequence[Job], track: Track) -> list[Outcome]:
        """Waits for the outcomes, which come in the jobs' order."""
        queue = self.queue if self.workers() else None
        remote = {n: _RemoteJob(queue, job) for n, job in enumerate(jobs)} if queue else {}
        done: dict[int, Outcome] = {}
        try:
            while waiting := [n for n in range(len(jobs)) if n not in done]:
                for n in waiting:
                    if outcome := self._advance(jobs[n], remote.get(n), track):
                        done[n] = outcome
                if len(done) < len(jobs):
                    time.sleep(POLL_SECONDS)
        finally:
            for each in remote.values():
                each.withdraw()
        return [done[n] for n in range(len(jobs))]

    @contextmanager
    def free_core(self) -> Iterator[bool]:
        """Whether a core is free for work in this process. If so, it is held meanwhile."""
        is_free = self._cores.acquire(blocking=False)
        try:
            yield is_free
        finally:
            if is_free:
                self._cores.release()

    def _advance(self, job: Job, remote: _RemoteJob | None, track: Track) -> Outcome | None:
        """The job's outcome if a worker has it ready, or if it can be run here now."""
        if remote and (outcome := remote.poll()):
            if outcome.error:
                raise AskboxError(outcome.error)
            return outcome
        if remote is None or remote.is_unclaimed:
            with self.free_core() as is_free:
                if is_free:
                    if remote:
                        remote.withdraw()
                    return self.here.execute(job, track)
        activity = remote.activity if remote else "Waiting for a free core"
        list(track([job], f"{activity}; jobs"))  # which raises if the caller wants to stop
        return None


class _RemoteJob:
    """A job that was handed to the workers, and is queued again whenever it gets lost.

    RQ's own retries take minutes to notice a dead worker, and die with the data in Redis.
    """

    def __init__(self, queue: JobQueue, job: Job) -> None:
        self.queue, self.id, self.content = queue, uuid.uuid4().hex, job.model_dump_json()
        self.activity = "Waiting for a worker"
        self._claimed_at = time.monotonic()  # when a worker last had it; at first, now
        self._seen_at = float("-inf")  # when it was last in the queue or with a worker

    @property
    def is_unclaimed(self) -> bool:
        return time.monotonic() - self._claimed_at >= UNCLAIMED_SECONDS

    def poll(self) -> Outcome | None:
        self.activity, now = "Waiting for a worker", time.monotonic()
        with suppress(RedisError):
            if (outcome := self.queue.outcome(self.id)) is not None:
                return Outcome.model_validate_json(outcome)
            for name, worker in self.queue.workers().items():
                if worker.job_id == self.id:
                    self.activity = f"{worker.activity or 'Working'} on {name}"
                    self._claimed_at = self._seen_at = now
                    return None
            if self.queue.is_queued(self.id):
                self._seen_at = now
            elif now - self._seen_at >= LOST_SECONDS:
                self.queue.enqueue(self.id, self.content)
                self._seen_at = now
        return None

    def withdraw(self) -> None:
        with suppress(RedisError):  # what is left expires
            self.queue.remove(self.id)
