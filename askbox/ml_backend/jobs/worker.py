"""The RQ worker behind `askbox worker`. It runs jobs in its own process, so models stay loaded."""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import rq
from redis import RedisError
from rq import worker_registration
from rq.exceptions import DequeueTimeout
from rq.serializers import JSONSerializer

from askbox.core.errors import AskboxError
from askbox.ml_backend.jobs.kinds import Executor, Job, Outcome
from askbox.ml_backend.jobs.queue import (
    HEARTBEAT_SECONDS,
    QUEUE,
    WORKER_TTL_SECONDS,
    JobQueue,
    RestrictedJob,
)

RECONNECT_SECONDS = 0.5

log = logging.getLogger(__name__)


class Worker(rq.SimpleWorker):
    def __init__(self, queue: JobQueue, executor: Executor) -> None:
        super().__init__(
            [queue.rq],
            name=f"{socket.gethostname()}-{os.getpid()}",
            connection=queue.redis,
            job_class=RestrictedJob,
            serializer=JSONSerializer,
            worker_ttl=WORKER_TTL_SECONDS,
            prepare_for_work=False,  # which would need Redis to be up already
        )
        self.executor = executor
        self._job_id = self._activity = ""

    def run(self) -> None:
        """Takes jobs until it is interrupted.

        It stands in for RQ's `work`, which quits when Redis goes away during a job, and which
        obeys commands that are published in Redis.
        """
        stopping = threading.Event()
        beating = threading.Thread(target=self._beat, args=[stopping], daemon=True)
        beating.start()
        is_out = False
        try:
            while True:
                try:
                    self._take_one()
                    is_out = False
                except RedisError as error:
                    if not is_out:
                        log.warning("Waiting for Redis: %s", error)
                    is_out = True
                    time.sleep(RECONNECT_SECONDS)
        finally:
            stopping.set()
            beating.join()
            with suppress(RedisError):
                self.register_death()

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Registers the worker anew each time, since Redis may have restarted empty."""
        commands = self.connection.pipeline() if pipeline is None else pipeline
        state = {"queues": QUEUE, "current_job": self._job_id, "activity": self._activity}
        commands.hset(self.key, mapping=state)
        super().heartbeat(WORKER_TTL_SECONDS, commands)
        worker_registration.register(self, commands)
        if pipeline is None:
            commands.execute()

    def handle_exception(self, job: rq.job.Job, *exc_info: Any) -> None:
        """RQ calls it for whatever ends a job early, Ctrl-C included."""
        if isinstance(error := exc_info[1], KeyboardInterrupt | RedisError):
            raise error
        log.error("Job %r was refused: %r", job.id, error)

    def _take_one(self) -> None:
        self.heartbeat()
        if self.should_run_maintenance_tasks:
            self.clean_registries()
        try:
            taken = rq.Queue.dequeue_any(
                self.queues, HEARTBEAT_SECONDS, self.connection, RestrictedJob, JSONSerializer
            )
        except DequeueTimeout:
            return
        assert taken
        job, queue = taken
        assert isinstance(job, RestrictedJob)
        job.handler, self._job_id = self._execute, job.id
        try:
            self.execute_job(job, queue)
        finally:
            self._job_id, self._activity, self.execution = "", "", None

    def _execute(self, content: str) -> str:
        """A Job in, an Outcome out, both as JSON."""
        started = time.monotonic()
        try:
            job = Job.model_validate_json(content)
            log.info("Job %s started: %s", self._job_id, type(job.work).__name__.lower())
            outcome = self.executor.execute(job, self._track)
            log.info("Job %s finished in %.0f s", self._job_id, time.monotonic() - started)
        except Exception as error:  # the backend reports it, and tries again
            is_plain = isinstance(error, AskboxError | OSError)
            log.error("Job %s failed: %s", self._job_id, error, exc_info=not is_plain)
            cause = error if is_plain else repr(error)
            outcome = Outcome(error=f"On the worker {self.name}: {cause}")
        return outcome.model_dump_json()

    def _track[T](self, items: Sequence[T], description: str, /) -> Iterable[T]:
        for done, item in enumerate(items):
            self._activity = f"{description} ({done} of {len(items)})"
            yield item

    def _beat(self, stopping: threading.Event) -> None:
        """Keeps the heartbeat going during a job, which RQ does only for workers that fork."""
        started = self.queues[0].started_job_registry
        while not stopping.wait(HEARTBEAT_SECONDS):
            with suppress(RedisError), self.connection.pipeline() as pipeline:
                self.heartbeat(pipeline=pipeline)
                if execution := self.execution:
                    execution.heartbeat(started, WORKER_TTL_SECONDS, pipeline)
                pipeline.execute()
