"""Terminal output. Users' text is printed as it is, never read as markup."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress

from rich.console import Console
from rich.progress import track as rich_track

_out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
_err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def say(text: str = "") -> None:
    _out.print(_printable(text))


def warn(text: str) -> None:
    _err.print(_printable(text))


def track[T](items: Sequence[T], description: str) -> Iterable[T]:
    quiet = not items or not _err.is_terminal
    return rich_track(items, description, console=_err, transient=True, disable=quiet)


def _printable(text: str) -> str:
    """A file or class name must not send commands to the terminal."""
    return "".join(
        char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text
    )


class ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a log on a full disk must not stop the work
            warn(self.format(record))
