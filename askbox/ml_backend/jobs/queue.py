"""askbox's RQ queue, as the backend and the workers both see it.

RQ normally unpickles a job, and imports the function and the callbacks that it names. Here jobs
are JSON and nothing is imported, so access to Redis does not let anyone run a program.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import rq
from redis import Redis, RedisError
from rq.exceptions import InvalidJobOperation, NoSuchJobError
from rq.job import Job
from rq.results import Result
from rq.serializers import JSONSerializer

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError

QUEUE = "askbox"
FUNCTION = "askbox.execute"  # the only name that a job may give; it is never imported
HEARTBEAT_SECONDS = 2
WORKER_TTL_SECONDS = 10  # a worker that is silent for this long counts as dead
JOB_TTL_SECONDS = 300  # how long Redis keeps a job or a result that nobody collects
NO_TIMEOUT = -1
# What is read of a stored job. Callbacks, retries, repeats and dependencies are not among it.
JOB_FIELDS = (
    b"data",
    b"origin",
    b"description",
    b"status",
    b"created_at",
    b"enqueued_at",
    b"timeout",
    b"result_ttl",
    b"failure_ttl",
)

logging.getLogger("rq").addHandler(logging.NullHandler())  # askbox logs what matters, in its format


class RestrictedJob(Job):
    """An RQ job that can only call the handler that the worker gives it."""

    handler: Callable[[str], str]

    @property
    def func(self) -> Callable[[str], str]:
        if self.func_name != FUNCTION:
            raise AskboxError("It is not one of askbox's jobs.")
        return self.handler

    def restore(self, raw_data: dict[bytes, bytes]) -> Any:
        try:
            super().restore({name: raw_data[name] for name in JOB_FIELDS if name in raw_data})
        except Exception as error:  # RQ then skips it, where another error would stop the worker
            raise NoSuchJobError(f"The job {self.id} is damaged.") from error


class WorkerState(NamedTuple):
    """What a worker's last heartbeat said. Both are empty while it is idle."""

    job_id: str
    activity: str


class JobQueue:
    """Jobs and outcomes as JSON text. Its methods raise RedisError."""

    def __init__(self, url: str) -> None:
        try:
            self.redis = Redis.from_url(url, socket_timeout=10, socket_connect_timeout=3)
        except ValueError:  # its message may quote a password
            raise AskboxError("ASKBOX_REDIS_URL must look like redis://host:6379/0.") from None
        self.rq = rq.Queue(QUEUE, self.redis, job_class=RestrictedJob, serializer=JSONSerializer)

    @classmethod
    def of(cls, environment: Environment) -> Self | None:
        url = environment.askbox_redis_url
        return cls(url.get_secret_value()) if url else None

    def enqueue(self, job_id: str, content: str) -> None:
        self.rq.enqueue_call(
            FUNCTION,
            args=(content,),
            job_id=job_id,
            description=FUNCTION,  # or RQ would quote the content
            timeout=NO_TIMEOUT,
            ttl=JOB_TTL_SECONDS,
            result_ttl=JOB_TTL_SECONDS,
            failure_ttl=JOB_TTL_SECONDS,
        )

    def is_queued(self, job_id: str) -> bool:
        return job_id in self.rq.get_job_ids()

    def outcome(self, job_id: str) -> str | None:
        job = RestrictedJob(job_id, self.redis, JSONSerializer)
        return job.return_value()

    def remove(self, job_id: str) -> None:
        """Deletes a job and its result. A worker that has begun it still finishes it."""
        if job := self.rq.fetch_job(job_id):
            with suppress(InvalidJobOperation):  # it expired just now
                job.delete()
        self.redis.delete(Result.get_key(job_id))

    def workers(self) -> dict[str, WorkerState]:
        """The living ones, by name."""
        found = {}
        # Not rq.Worker.all, which raises the connection's timeout to seven minutes.
        for key in rq.Worker.all_keys(queue=self.rq):
            job_id, activity = self.redis.hmget(key, "current_job", "activity")
            if activity is not None:
                name = key.removeprefix(rq.Worker.redis_worker_namespace_prefix)
                found[name] = WorkerState((job_id or b"").decode(), activity.decode())
        return found

    def checked_workers(self) -> list[str]:
        """The workers' names, for a diagnosis: it raises AskboxError instead."""
        try:
            return sorted(self.workers())
        except RedisError as error:
            raise AskboxError(f"{error} Start Redis, or correct ASKBOX_REDIS_URL.") from error
