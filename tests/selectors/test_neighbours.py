"""On macOS, faiss and PyTorch must not share a process. The platform's name is simulated."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from askbox.core.errors import AskboxError
from askbox.selectors import neighbours

SEARCH_AS_ON_MACOS = """
import sys, types
import numpy as np
import torch
import askbox.cli, askbox.loop
from askbox.selectors import neighbours

neighbours.sys = types.SimpleNamespace(platform="darwin", executable=sys.executable)
found = neighbours.nearest_neighbours(np.array([[0], [1], [3]]), 2)
print(found.tolist(), [name for name in ("faiss", "torch") if name in sys.modules])
"""


@pytest.fixture
def macos(monkeypatch):
    fake = SimpleNamespace(platform="darwin", executable=sys.executable)
    monkeypatch.setattr(neighbours, "sys", fake)


def test_the_process_with_pytorch_never_imports_faiss():
    output = subprocess.check_output([sys.executable, "-c", SEARCH_AS_ON_MACOS], text=True)
    assert output == "[[0, 1], [1, 0], [2, 1]] ['torch']\n"


def test_the_process_with_faiss_never_imports_pytorch(macos, monkeypatch):
    replies, run = [], subprocess.run
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    monkeypatch.setattr(
        subprocess, "run", lambda *a, **k: replies.append(run(*a, **k)) or replies[0]
    )
    vectors = np.random.default_rng(0).normal(size=(200, 8))
    exact = np.linalg.norm(vectors[:, None] - vectors, axis=2).argsort(1)[:, :5]
    assert (neighbours.nearest_neighbours(vectors, 5) == exact).all()
    imported = {line.split()[-1] for line in replies[0].stderr.decode().splitlines()}
    assert imported & {"faiss", "torch"} == {"faiss"}


def test_a_search_that_fails_says_why(macos):
    with pytest.raises(AskboxError, match=r"status 1\. ValueError"):
        neighbours.nearest_neighbours(np.zeros(3), 2)
