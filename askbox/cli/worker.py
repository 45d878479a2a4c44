"""The command that takes heavy work off a backend."""

import socket
from typing import Annotated

import typer

from askbox.cli.common import networks, until_interrupted
from askbox.cli.console import say
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.ml_backend.jobs.queue import JobQueue
from askbox.ml_backend.studio.client import Studio


def worker(
    check: Annotated[
        bool, typer.Option("--check", help="Only check that a worker runs on this host.")
    ] = False,
) -> None:
    """Take feature extraction and training off a backend, through ASKBOX_REDIS_URL."""
    environment = Environment.load()
    if (queue := JobQueue.of(environment)) is None:
        raise AskboxError("Set ASKBOX_REDIS_URL. Without it, `askbox serve` needs no worker.")
    if check:
        if socket.gethostname() not in {
            name.rpartition("-")[0] for name in queue.checked_workers()
        }:
            raise AskboxError("No worker runs on this host.")
        return
    with until_interrupted():
        studio = Studio.from_environment(environment)
        from askbox.ml_backend.jobs.kinds import Executor
        from askbox.ml_backend.jobs.worker import Worker

        ready = Worker(queue, Executor(studio, environment, networks(environment).load()))
        say(f"The worker {ready.name} is waiting for jobs. Press Ctrl-C to stop.")
        ready.run()
