"""Running a script with the released askbox 0.2.0, taken from this checkout's history."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

RELEASE, ROOT = "8a3c73c", Path(__file__).parents[1]


def run_old_askbox(script, folder, *arguments):
    command = ["git", "-C", ROOT, "archive", RELEASE, "askbox", "benchmarks"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    copy = shutil.copy(script, folder)  # beside the tests, `selectors` would hide Python's own
    subprocess.run([sys.executable, copy, *map(str, arguments)], env=environment, check=True)
