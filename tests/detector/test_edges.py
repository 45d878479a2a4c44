"""Fine features and the edge refiner, with the real networks, on generated images."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from askbox import Detector
from askbox.core.answers import Box, Provenance
from askbox.core.boxes import LIKELY, corners, iou
from askbox.core.labels import ImageLabels
from askbox.core.progress import silently
from askbox.core.settings import Settings
from askbox.detector.backbones.resnet import ResnetEncoder
from askbox.detector.features.choice import choose_feature_config
from askbox.detector.features.feature_map import summed_area_table
from askbox.detector.features.fine import Quantised
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.geometry import sizes, xyxy_of
from askbox.detector.head_learner import HeadLearner
from askbox.detector.heads import edges
from askbox.detector.heads.ensemble import NO_FOLD
from askbox.detector.heads.examples import Example
from askbox.detector.storage import save_model, usable_model
from askbox.detector.training import train
from askbox.detector.weak.synthetic_clicks import synthetic_clicks
from askbox.evaluation.metrics import accuracy

FINE = FeatureConfig(textures=True, fine=True, context_zoom=0.6)
BOXED, HELD_OUT = range(1, 7), range(37, 45)


@pytest.fixture(scope="module")
def store(home, networks, shapes):
    return FeatureStore(home / "features", networks, shapes)


@pytest.fixture(scope="module")
def trained(store, shapes):
    labels = {image: ImageLabels(tuple(shapes.objects[image])) for image in BOXED}
    settings = Settings(proposer="off", mirror=False)
    return HeadLearner(store).fit(shapes.classes, labels, settings, silently, False)


@given(st.integers(0, 1000), st.floats(0, 100))
def test_bytes_keep_each_value_within_a_share_of_its_channels_largest(seed, scale):
    values = scale * torch.randn(5, 4, 3, generator=torch.Generator().manual_seed(seed)).relu()
    errors = (Quantised.of(values).values().cpu() - values).abs()
    assert (errors <= values.amax((0, 1)) / 250 + 1e-9).all()


@given(st.tuples(*[st.integers(20, 40)] * 2, *[st.integers(55, 80)] * 2))
def test_every_strip_runs_from_inside_its_box_to_outside(xyxy):
    x0, y0, x1, y1 = xyxy
    mask = torch.zeros(100, 100, 1)
    mask[y0:y1, x0:x1] = 1
    cells = edges.strips(summed_area_table(mask), torch.tensor([xyxy]) / 100)
    inside, outside = cells.chunk(2, dim=2)
    assert torch.allclose(inside, torch.ones(()), atol=1e-3) and outside.abs().max() < 1e-3


def test_displaced_sides_return_to_their_objects(trained, store, shapes):
    refiner, generator = trained.model.edge_refiner, torch.Generator().manual_seed(0)
    before, after = [], []
    for image in HELD_OUT:
        truth, features = xyxy_of(shapes.objects[image]), store.get(image, FINE)
        noise = 0.1 * torch.randn(truth.shape, generator=generator).to(truth)
        rough = truth + noise * sizes(truth).repeat(1, 2)
        before += box_iou(rough, truth).diagonal().tolist()
        moved, _ = refiner.refine(features, rough, NO_FOLD, torch.ones(len(rough)))
        after += box_iou(moved, truth).diagonal().tolist()
        kept, sureness = refiner.refine(features, rough, NO_FOLD, torch.zeros(len(rough)))
        assert torch.allclose(kept, rough.clamp(0, 1), atol=1e-6) and (sureness == 1).all()
    assert np.mean(before) < 0.8 < 0.87 < np.mean(after)


@pytest.mark.parametrize("xyxy", [[], [[0, 0, 1, 1]], [[1, 1, 1, 1]], [[0.5, 0, 0.5001, 1]]])
def test_odd_boxes_stay_boxes_inside_the_image(trained, store, xyxy):
    boxes = xyxy_of([Box(each, 0) for each in xyxy])
    moved, sureness = trained.model.edge_refiner.refine(
        store.get(1, FINE), boxes, NO_FOLD, torch.ones(len(boxes))
    )
    assert len(moved) == len(xyxy) and (moved[:, :2] < moved[:, 2:]).all()
    assert all(((each >= 0) & (each <= 1)).all() for each in (moved, sureness))


def test_detections_and_clicks_get_tighter_boxes(trained, store, shapes):
    truth = shapes.part(HELD_OUT).objects

    def measure(model):
        overlaps = []
        for image, boxes in truth.items():
            clicked = ImageLabels(clicks=synthetic_clicks(image, boxes))
            made = trained.parts.boxer.boxes(model, image, clicked)
            overlaps += iou(corners(made), corners(boxes)).diagonal().tolist()
        found = {i: model.detect(model.feature_map(store, i)).guesses() for i in truth}
        return np.array([accuracy(found, truth).map, 100 * np.mean(overlaps)])

    plain = deepcopy(trained.model)
    plain.edge_refiner = None
    assert (measure(trained.model) > measure(plain) + 3).all()


def test_a_member_learns_nothing_from_its_own_fold(store, shapes, monkeypatch):
    monkeypatch.setattr(edges, "STEPS", 20)
    monkeypatch.setattr(edges, "TRAINING_BOXES", 20)
    example = Example(1, Provenance.DRAWN, tuple(shapes.objects[1]), fold=1)
    features = store.get(1, FINE)
    refiner = edges.EdgeRefiner(features.patches.shape[-1]).to(features.patches)
    refiner.fit([example], lambda _: features, torch.Generator().manual_seed(0), silently)
    assert refiner.by_side.flatten(1).any(1).tolist() == [True, False, True]


def test_accepted_boxes_do_not_teach_edges(store, shapes, brief_training):
    def refiner_with(shift):
        labels = {}
        for image in (1, 2, 3):
            *drawn, last = shapes.objects[image]
            offered = replace(last, xyxy=(last.xyxy[0] + shift, *last.xyxy[1:]))
            labels[image] = ImageLabels((*drawn, offered), confirmed=[offered])
        settings = Settings(mirror=False, segmenter="off")
        return train(shapes.classes, labels, store, FINE, settings).model.edge_refiner

    assert torch.equal(refiner_with(0).first, refiner_with(0.02).first)


def test_a_saved_model_gives_the_same_boxes_on_its_own(trained, store, shapes, tmp_path):
    save_model(trained.files(list(enumerate(shapes.classes))), tmp_path)
    expected = trained.model.likely(trained.model.detect_fused(store, 40), LIKELY)
    found = Detector.load(tmp_path).detect(shapes.files[40])
    assert len(found) == len(expected) > 0
    assert np.array([each.xyxy for each in found]) == pytest.approx(
        corners(expected) * [336, 252, 336, 252], abs=0.1
    )
    other = replace(store.networks, fine_encoder=ResnetEncoder("another"))
    assert usable_model(tmp_path, shapes.classes, store.networks).feature_config == FINE
    assert usable_model(tmp_path, shapes.classes, other) is None


def test_without_the_weights_it_warns_and_does_without(networks, shapes, home, tmp_path, caplog):
    offline = replace(networks, fine_encoder=ResnetEncoder(str(tmp_path)))
    store = FeatureStore(home / "features", offline, shapes)
    known = {1: ImageLabels(tuple(shapes.objects[1]))}
    assert choose_feature_config(known, store, try_proposer=False) == FeatureConfig(textures=True)
    assert "ASKBOX_FINE_ENCODER" in caplog.text
