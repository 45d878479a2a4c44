"""The command line, run in this process: a new one would spend many seconds on imports."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from askbox.cli import main


def askbox(*arguments, ok=True):
    with (
        patch.object(sys, "argv", ["askbox", *map(str, arguments)]),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as exited,
    ):
        main()
    assert (exited.value.code == 0) == ok, out.getvalue() + err.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def refusal(*arguments):
    """The one line that a failing command prints."""
    (line,) = askbox(*arguments, ok=False).stderr.splitlines()
    return line
