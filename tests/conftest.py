import os

import pytest
from hypothesis import settings

from askbox.core.environment import Environment
from askbox.simulation.dataset import Split
from askbox.simulation.sample import write_sample
from tests.brief import BRIEF, SHORT, shorten_training

pytest.register_assert_rewrite("tests.commands")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
NETWORKS = ("ASKBOX_ENCODER", "ASKBOX_FINE_ENCODER", "ASKBOX_PROPOSER", "ASKBOX_SEGMENTER")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tests on any CPU")


def pytest_runtest_setup(item):
    """Without bfloat16, the tests take twice as long, and all of them would exceed 25 minutes."""
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        from askbox.detector.backbones.hub import has_bfloat16

        if not has_bfloat16():
            pytest.skip("this CPU has no bfloat16 instructions; give --slow to run it anyway")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """One for each test process. They share their features, which are computed once."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("ASKBOX_", "LABEL_STUDIO_"))]:
            if name not in NETWORKS:
                patch.delenv(name)
        folder = tmp_path_factory.mktemp("home")
        shared = folder.parents[1 if "PYTEST_XDIST_WORKER" in os.environ else 0] / "features"
        shared.mkdir(exist_ok=True)
        (folder / "features").symlink_to(shared)
        patch.setenv("ASKBOX_HOME", str(folder))
        patch.setenv("ASKBOX_POLL_SECONDS", "2")
        patch.setenv("ASKBOX_FINETUNE_STEPS", "0")  # it takes minutes; its own tests set a few
        yield folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return Split.load(write_sample(tmp_path_factory.mktemp("shapes"), "pool", 48, (336, 252)))


@pytest.fixture(scope="session")
def networks():
    from askbox.detector.backbones.networks import Networks

    return Networks.of(Environment.load())


@pytest.fixture
def brief_training(monkeypatch):
    shorten_training(monkeypatch, BRIEF)


@pytest.fixture(scope="module")
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        shorten_training(patch, SHORT)
        yield
