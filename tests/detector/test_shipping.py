"""Real models, converted to ONNX, against the same models in PyTorch."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from askbox import Detector
from askbox.core.boxes import LIKELY, iou
from askbox.core.labels import ImageLabels
from askbox.core.settings import Settings
from askbox.detector.backbones import dinov2
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.model import Model
from askbox.detector.shipping.card import MeasuredAccuracy
from askbox.detector.storage import load_model, model_files, save_model, with_measurements
from askbox.detector.training import train
from askbox.evaluation.stats import Estimate
from tests.commands import askbox

LENGTHS = st.integers(1, 9000)


def assert_ships_the_same_detections(folder, out, pictures):
    """The first picture must show objects. Returns the shipped detector."""
    askbox("model", folder, "--out", out)
    detectors = Detector.load(folder), Detector.load(out)
    for picture in pictures:
        found = [each.detect(picture, min_score=0) for each in detectors]
        assert picture is not pictures[0] or found[0][0].score > 0.5
        for own, others in (found, found[::-1]):
            for each in (each for each in own if each.score > 0.5):
                overlaps = iou(np.array([each.xyxy]), np.array([o.xyxy for o in others]))[0]
                overlaps *= [other.label == each.label for other in others]
                assert overlaps.max() > 0.93
                assert others[overlaps.argmax()].score == pytest.approx(each.score, abs=0.06)
    return detectors[1]


def test_a_model_of_format_2_with_tiles_and_both_kinds_of_proposals(
    home, networks, shapes, tmp_path, monkeypatch, short_training
):
    monkeypatch.setattr(dinov2, "MIN_PATCHES", 12)  # which makes the tiles small and quick
    monkeypatch.setattr(dinov2, "MAX_PATCHES", 12)
    monkeypatch.setattr(
        "askbox.detector.training.learned_proposal_weights", lambda *_: torch.ones(3)
    )
    store, config = FeatureStore(tmp_path, networks, shapes), FeatureConfig(2, proposer=True)
    labels = {image: ImageLabels(tuple(shapes.objects[image])) for image in (1, 2)}
    settings = Settings(mirror=False, segmenter="off")
    model = train(shapes.classes, labels, store, config, settings).model
    model.scaling.copy_(torch.tensor([1.3, 0.8]))
    save_model(model_files(model, list(enumerate(shapes.classes, 5)), networks), tmp_path)
    card = json.loads((tmp_path / "model.json").read_text())
    card = {name: card[name] for name in ("classes", "categories", "encoder", "proposer")}
    card |= {"format": 2, "recipe": {"zoom": 2, "proposer": True}, "channels": model.channels}
    (tmp_path / "model.json").write_text(json.dumps(card))

    picture = Image.open(shapes.files[1])
    pictures = picture, picture.crop((100, 0, 201, 252))  # 2 x 2 tiles, and 1 x 2
    assert_ships_the_same_detections(tmp_path, tmp_path / "out", pictures)
    shipped = json.loads((tmp_path / "out" / "model.json").read_text())
    assert (shipped["classes"], shipped["category_ids"]) == (shapes.classes, [5, 6, 7])
    assert shipped["thresholds"] == [LIKELY] * 3
    assert (shipped["accuracy"], shipped["high_byte"]) == (None, True)


def test_the_card_keeps_what_validation_measured(networks, tmp_path):
    files = model_files(Model(["a", "b"], FeatureConfig(), 384), [(1, "a"), (2, "b")], networks)
    save_model(with_measurements(files, {1: 0.25}, Estimate(70, 61, 78)), tmp_path)
    assert load_model(tmp_path)[1].accuracy == MeasuredAccuracy(map50=70, low=61, high=78)
    assert Detector.load(tmp_path).thresholds == [LIKELY, 0.25]


@given(LENGTHS, LENGTHS, st.sampled_from([0.6, 1.0, 1.5, 2.0, 3.0]))
def test_the_tiles_cover_a_map_of_the_size_that_cached_features_have(width, height, zoom):
    longest = max(width, height)
    long_side = max(min(max(longest / 14, 24), 46) * zoom, 24)
    expected = tuple(max(2, round(long_side * side / longest)) for side in (width, height))
    assert dinov2.Dinov2Encoder("").map_size((width, height), zoom) == expected
    for patches in expected:
        count = -(-patches // 46)
        cuts = [round(patches * i / count) for i in range(count + 1)]
        before, starts, ends, after = dinov2._spans(patches).T.tolist()
        assert (starts, ends, before[0], after[-1]) == (cuts[:-1], cuts[1:], 0, patches)
