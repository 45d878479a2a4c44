"""What several commands share. It must import with the light install alone."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from askbox.cli.console import say
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.settings import setting_name

if TYPE_CHECKING:
    from askbox.detector.backbones.networks import Networks
    from askbox.ml_backend.service.project import Project

ProjectId = Annotated[
    int,
    typer.Argument(
        metavar="PROJECT", help="The number in the URL of the project, or of its work project."
    ),
]


def checked_score(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise typer.BadParameter("must be a number from 0 to 1")
    return value


MinScore = Annotated[float, typer.Option(callback=checked_score, help="For a box of the model's.")]


def open_project(project_id: int) -> Project:
    from askbox.ml_backend.service.project import Project
    from askbox.ml_backend.studio.client import Studio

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


def networks(environment: Environment) -> Networks:
    from askbox.detector.backbones.networks import Networks

    return Networks.of(environment)


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Ctrl-C, a kill and a closed terminal all end the command in good order."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name == "SIGINT" or signal.getsignal(number) != signal.SIG_IGN):  # nohup
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
    say("Stopped.")
