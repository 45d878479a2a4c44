"""What several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer
from filelock import Timeout

from askbox.cli.console import warn
from askbox.environment import Environment
from askbox.errors import AskboxError
from askbox.ml_backend.client import Studio
from askbox.ml_backend.project import Project
from askbox.settings import setting_name

if TYPE_CHECKING:
    from askbox.detector.pretrained import Pretrained

ProjectId = Annotated[
    int, typer.Argument(metavar="PROJECT", help="The number in the project's URL.")
]


def open_project(project_id: int) -> Project:
    environment = Environment.load()
    return Project(Studio.from_environment(environment), project_id, environment)


def typed_settings(changes: list[str]) -> dict[str, str]:
    typed = {}
    for change in changes:
        name, equals, value = change.partition("=")
        if not equals:
            raise AskboxError(f"Write {change!r} as NAME=VALUE, as in gamma=0.2.")
        typed[setting_name(name)] = value
    return typed


def networks(environment: Environment) -> "Pretrained":
    from askbox.detector.pretrained import Pretrained

    return Pretrained(environment.askbox_encoder, environment.askbox_proposer)


@contextmanager
def in_charge_of(project: Project) -> Iterator[None]:
    """Keeps a running backend away from the project's queue meanwhile."""
    lock = project.lock("queue")
    try:
        held = lock.acquire(timeout=3)
    except Timeout:
        warn("Waiting for the running round to finish...")
        held = lock.acquire()
    with held:
        project.reload()
        yield
