"""Real Label Studio servers, started once for the whole run."""

import shutil
from importlib.metadata import version

import pytest
from filelock import FileLock

from askbox.ml_backend.studio.process import local_studio
from benchmarks.live_loop import free_port
from tests.ml_backend.live.support import Site


@pytest.fixture(scope="session")
def fresh_studio_dir(request, tmp_path_factory):
    """Makes Label Studio folders from one migrated database, which takes a minute to create."""
    template = request.config.cache.mkdir(f"label-studio-{version('label-studio')}")
    with FileLock(f"{template}.lock"):
        if not (template / "ready").exists():
            with local_studio(template, free_port()) as local:
                local.wait_until_ready()
            (template / "ready").touch()
    return lambda: shutil.copytree(template, tmp_path_factory.mktemp("studio") / "data")


@pytest.fixture(scope="session")
def open_server(fresh_studio_dir):
    with local_studio(fresh_studio_dir(), free_port()) as local:
        local.wait_until_ready()
        yield local


@pytest.fixture
def site(open_server, shapes, networks, monkeypatch, brief_training):
    """A Label Studio that may call a backend on loopback."""
    with Site(open_server, shapes, networks, monkeypatch) as site:
        yield site


@pytest.fixture
def guarded_site(fresh_studio_dir, shapes, networks, monkeypatch, brief_training):
    """A Label Studio with its default network guard."""
    with local_studio(fresh_studio_dir(), free_port(), network_guard=True) as local:
        local.wait_until_ready()
        with Site(local, shapes, networks, monkeypatch) as site:
            yield site
