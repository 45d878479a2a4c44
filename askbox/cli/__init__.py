"""The `askbox` command. Commands import PyTorch only when they need it, so most start at once."""

import logging
import sqlite3
import sys

import typer

from askbox.cli import projects, serving, simulating, training
from askbox.cli.console import ConsoleHandler, warn
from askbox.errors import AskboxError

app = typer.Typer(
    help="Train an object detector in Label Studio from a few boxes, clicks and questions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, tokens among them
)
for command in (
    serving.up,
    serving.serve,
    projects.connect,
    projects.disconnect,
    projects.status,
    projects.settings,
    projects.doctor,
    training.train,
    training.export,
    simulating.simulate,
):
    app.command()(command)


def main() -> None:
    log = logging.getLogger("askbox")
    log.addHandler(ConsoleHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except (AskboxError, OSError, sqlite3.DatabaseError) as error:
        warn(f"askbox: {error}")
        sys.exit(1)
