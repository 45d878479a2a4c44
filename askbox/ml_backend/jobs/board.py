"""Jobs on Redis.

Every key expires unless its owner renews it: the backend its jobs, and a worker its presence and
its lease on a job. So a killed process, and a Redis that restarts empty, need no cleaning up.
Jobs are JSON and name no code, so access to Redis does not let anyone run a program.
"""

from redis import Redis, RedisError

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError

LEASE_SECONDS = 15
OPEN, WORKERS = "askbox:jobs", "askbox:workers"


class Board:
    """Its methods raise RedisError."""

    def __init__(self, url: str) -> None:
        try:
            self.redis = Redis.from_url(
                url, decode_responses=True, socket_timeout=10, socket_connect_timeout=3
            )
        except ValueError:  # its message may quote a password
            raise AskboxError("ASKBOX_REDIS_URL must look like redis://host:6379/0.") from None

    @classmethod
    def of(cls, environment: Environment) -> "Board | None":
        url = environment.askbox_redis_url
        return cls(url.get_secret_value()) if url else None

    def offer(self, job: str, content: str) -> None:
        """Repeat it until the outcome is there."""
        if not self.redis.expire(_key("job", job), LEASE_SECONDS):
            self.redis.set(_key("job", job), content, ex=LEASE_SECONDS)
        self.redis.sadd(OPEN, job)

    def outcome(self, job: str) -> str | None:
        return self.redis.get(_key("outcome", job))

    def workers(self) -> dict[str, str]:
        """What each one is doing, by name."""
        doing = {
            name: self.redis.get(_key("worker", name)) for name in self.redis.smembers(WORKERS)
        }
        if gone := [name for name, activity in doing.items() if activity is None]:
            self.redis.srem(WORKERS, *gone)
        return {name: activity for name, activity in doing.items() if activity is not None}

    def checked_workers(self) -> list[str]:
        """For a diagnosis: it raises AskboxError instead."""
        try:
            return list(self.workers())
        except RedisError as error:
            raise AskboxError(f"{error} Start Redis, or correct ASKBOX_REDIS_URL.") from error

    def announce(self, worker: str, activity: str, job: str | None) -> None:
        self.redis.set(_key("worker", worker), activity, ex=LEASE_SECONDS)
        self.redis.sadd(WORKERS, worker)
        if job:
            self.redis.set(_key("lease", job), worker, ex=LEASE_SECONDS)

    def take(self, worker: str) -> tuple[str, str] | None:
        """A job that nobody else holds, and its content."""
        for job in self.redis.smembers(OPEN):
            if self.redis.set(_key("lease", job), worker, nx=True, ex=LEASE_SECONDS):
                if content := self.redis.get(_key("job", job)):
                    return job, content
                self.redis.srem(OPEN, job)
                self.redis.delete(_key("lease", job))
        return None

    def finish(self, job: str, outcome: str) -> None:
        self.redis.set(_key("outcome", job), outcome, ex=4 * LEASE_SECONDS)
        self.withdraw(job)

    def withdraw(self, job: str) -> None:
        self.redis.delete(_key("job", job))
        self.redis.srem(OPEN, job)


def _key(kind: str, name: str) -> str:
    return f"askbox:{kind}:{name}"
