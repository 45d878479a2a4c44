"""The `askbox` command. Each command is imported only when it runs, so most start at once."""

import logging
import sqlite3
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from askbox.cli.console import ConsoleHandler, say, warn
from askbox.cli.loading import lazy_group, missing_package
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.logs import JsonFormatter, TextFormatter

COMMANDS = (  # each is a module of this package and its function, in the order of the help
    "serving.up",
    "serving.serve",
    "worker.worker",
    "projects.connect",
    "projects.disconnect",
    "projects.status",
    "reporting.report",
    "projects.settings",
    "projects.classes",
    "projects.warm",
    "projects.doctor",
    "training.train",
    "datasets.export",
    "datasets.sync",
    "datasets.import_",
    "training.model",
    "detecting.detect",
    "evaluating.eval_",
    "testset.test_set",
    "simulating.simulate",
)

app = typer.Typer(
    cls=lazy_group(COMMANDS),
    help="Train an object detector in Label Studio from a few boxes, clicks and questions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, tokens among them
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"askbox {version('askbox')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    log, handler = logging.getLogger("askbox"), ConsoleHandler()
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        is_json = Environment.load().askbox_log_format == "json"
        handler.setFormatter(JsonFormatter() if is_json else TextFormatter())
        app()
    except (AskboxError, OSError, sqlite3.DatabaseError) as error:
        warn(f"askbox: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        warn(f"askbox: {missing_package(error)}")
        sys.exit(1)
