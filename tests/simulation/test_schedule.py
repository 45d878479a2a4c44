"""When a simulated run trains, and how much computing it gets."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from askbox.core.answers import Ask, Box, Kind
from askbox.core.progress import silently
from askbox.core.settings import Settings
from askbox.detector.features.flips import Flip
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.ml_backend.service.schedule import Learned, is_due
from askbox.selectors.state import LoopState
from askbox.simulation import runner
from askbox.simulation.annotator import Annotator
from askbox.simulation.compute import ComputeLedger, MeteredStore
from askbox.simulation.curves import model_at
from askbox.simulation.experiment import Experiment, read_runs
from askbox.simulation.runner import Budget, Stage, advance

OBJECTS = {image: [Box((0.1, 0.1, 0.5, 0.5), 0)] * 3 for image in range(200)}
TASK_SECONDS = 23.6


@pytest.fixture
def observed(monkeypatch):
    """Rounds without a model, which queue the highest ids first. Holds each one's sample size."""
    sizes = []

    def select(state, fitted, track, compute_at_most=None):
        sizes.append(compute_at_most)
        return [Ask(Kind.BOXES, image) for image in reversed(state.incomplete)]

    model = SimpleNamespace(is_prepared=lambda image: False)
    fitted = SimpleNamespace(hard_switch=False, stats=SimpleNamespace(estimate=None), model=model)
    monkeypatch.setattr(runner, "fit", lambda *_: fitted)
    monkeypatch.setattr(runner, "select", select)
    return sizes


def stages(minutes, meter=None):
    start = LoopState(["a"], list(OBJECTS), [], Settings())
    stage = Stage(start, [Ask(Kind.BOXES, image) for image in OBJECTS])
    while stage.queue:
        stage, _ = advance(stage, Annotator(OBJECTS, 0), None, Budget(minutes / 60), meter=meter)
        yield stage


def test_rounds_come_when_the_backend_would_train_and_at_the_checkpoints(observed):
    states = [stage.state for stage in stages(40)]
    at_checkpoints = []
    for last, state in pairwise(states):
        sooner = LoopState(state.classes, state.images, state.answers[:-1], state.settings)
        assert not is_due(sooner, Learned.of(last), queued=100, quiet_seconds=0)
        if not is_due(state, Learned.of(last), queued=100, quiet_seconds=0):
            at_checkpoints.append(state.seconds)
    assert at_checkpoints == pytest.approx([s - s % TASK_SECONDS for s in (600, 1800, 2400)])
    assert len(states) > 6


@pytest.mark.parametrize(("done_at", "affordable", "stale"), [(10, 70, 0), (150, 0, 3)])
def test_the_old_queue_is_worked_on_until_the_round_is_done(observed, done_at, affordable, stale):
    meter = SimpleNamespace(done_at=done_at, affordable_images=lambda seconds: affordable)
    first = next(stages(10, meter))
    assert first.state.seconds == pytest.approx(4 * TASK_SECONDS)
    images = [ask.image for ask in first.queue]
    assert images[: stale + 1] == [*range(4, 4 + stale), 199]
    assert sorted(images) == first.state.incomplete
    assert observed == [affordable or 24]


def test_a_run_pays_once_for_each_feature_whether_cached_or_not(shapes, networks, home):
    config, ledger = FeatureConfig(), ComputeLedger(prices={"encoder at zoom 1": 1000})
    FeatureStore(home / "features", networks, shapes).get(1, config)
    store = MeteredStore(home / "features", networks, shapes, ledger)
    assert not store.has(1, config)
    for flip in (Flip.NONE, Flip.NONE, Flip.ACROSS):
        store.get(1, config, flip)
    assert store.has(1, config)
    assert store.affordable_images(human_seconds=2750) == 3
    store.stop()
    store.get(2, config)
    assert ledger.seconds // 1000 == 2


def test_a_run_counts_its_computing(shapes, networks, home, tmp_path, brief_training):
    pool, test = shapes.part(range(1, 13)), shapes.part(range(13, 16))
    settings = Settings(teach_objects=2, mirror=False, round_minutes=0.5)
    experiment = Experiment(tmp_path, pool, test, settings, 0, networks, home / "features")
    spent = [each.core_seconds for each in experiment.run("correct", 0, Budget(0.02), silently)]
    assert len(spent) > 1 and spent[0] > 0 and spent == sorted(set(spent))
    paid = read_runs(tmp_path)[0].computed.paid
    assert paid["encoder at zoom 1"] < paid["encoder at zoom 0.6"] == set(map(str, pool.files))


def test_a_figure_comes_from_the_last_model_that_was_ready_in_time():
    rounds = [(5, 100), (9.9, 2500), (29, 4000), (31, 4100)]
    run = [SimpleNamespace(hours=minutes / 60, core_seconds=spent) for minutes, spent in rounds]
    assert [model_at(run, minutes) for minutes in (1, 10, 30)] == [None, run[0], run[2]]
