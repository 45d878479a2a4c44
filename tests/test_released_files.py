"""What the released askbox 0.2.0 stored still opens."""

import json
from pathlib import Path

import numpy as np
import pytest

from askbox import Detector
from askbox.simulation.dataset import load_dataset
from askbox.simulation.experiment import read_runs
from tests.commands import askbox
from tests.released import run_old_askbox


@pytest.fixture(scope="module")
def pool(shapes):
    return shapes.files[1].parents[1] / "pool.json"


@pytest.fixture(scope="module")
def old(pool, tmp_path_factory):
    out = tmp_path_factory.mktemp("released")
    run_old_askbox(Path(__file__).with_name("old_files.py"), out / "code", pool, out)
    return out


def test_its_model_finds_the_same_boxes(old, pool):
    expected = json.loads((old / "found.json").read_text())
    image = min(load_dataset(pool, False, None)[1].files.values())
    found = Detector.load(old / "model").detect(image, min_score=0.1)
    assert [each.label for each in found] == [each["label"] for each in expected] != []
    assert [e.score for e in found] == pytest.approx([e["score"] for e in expected], abs=0.03)
    # In bfloat16, the encoder's attention rounds differently than it did then.
    assert np.array([each.xyxy for each in found]) == pytest.approx(
        np.array([each["xyxy"] for each in expected]), abs=2
    )


def test_its_unfinished_simulation_goes_on(old, pool, brief_training):
    (before,) = read_runs(old / "runs")
    options = "--policy", "boxes", "--hours", 0.3, "--rounds", 2, "--profile", "hq"
    askbox(
        "simulate",
        pool,
        "--out",
        old / "runs",
        *options,
        "--set",
        "mirror=false",
        "--set",
        "proposer=off",
    )
    (after,) = read_runs(old / "runs")
    assert after.results[:1] == before.results and after.results[1].hours > before.results[0].hours
