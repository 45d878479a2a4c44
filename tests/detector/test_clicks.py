"""Boxing clicks, with the real segmenter and a model that has learned nothing."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from askbox.core.answers import Box, Click
from askbox.core.boxes import corners, iou
from askbox.core.errors import UnreadableImage
from askbox.core.labels import ImageLabels
from askbox.detector.backbones.networks import Networks
from askbox.detector.backbones.sam2 import bounds
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.model import Model
from askbox.detector.weak.click_boxer import ClickBoxer
from askbox.detector.weak.synthetic_clicks import overlaps_by_size, synthetic_clicks
from askbox.selectors.finishing import DOUBTFUL

CLASSES = ["varied", "uniform", "unseen"]


def square(x, y, side, label):
    return Box((x - side / 2, y - side / 2, x + side / 2, y + side / 2), label)


OBJECTS = {
    1: [
        *(square(x, 0.25, side, 0) for x, side in [(0.1, 0.08), (0.35, 0.2), (0.75, 0.42)]),
        *(square(x / 8, y, 0.11, 1) for x in (1, 3, 5, 7) for y in (0.65, 0.87)),
    ],
    2: [square(0.35, 0.35, 0.5, 0), square(0.8, 0.2, 0.11, 1), square(0.8, 0.8, 0.3, 2)],
}
CLICKED = ImageLabels(clicks=synthetic_clicks(2, OBJECTS[2], spread=0.07))


@pytest.fixture(scope="module")
def store(home, networks, shapes, tmp_path_factory):
    """The uniform class is boxed with a wide margin, which no mask shows."""
    files = {image: tmp_path_factory.mktemp("discs") / "discs.png" for image in OBJECTS}
    for image, boxes in OBJECTS.items():
        picture = Image.new("RGB", (336, 336), "white")
        for box in boxes:
            margin = np.array([1, 1, -1, -1]) * 0.015 * (box.label == 1)
            ImageDraw.Draw(picture).ellipse(list(336 * (box.xyxy + margin)), fill="navy")
        picture.save(files[image])
    return FeatureStore(home / "features", networks, replace(shapes, files=files))


def boxer_for(store, reliance=1.0, segment=True):
    known = {1: ImageLabels(drawn=tuple(OBJECTS[1]))}
    return ClickBoxer.of(known, torch.full((3,), reliance), store, segment)


def made(boxer, known=CLICKED):
    channels = boxer.store.get(2, FeatureConfig()).patches.shape[2]
    return boxer.boxes(Model(CLASSES, FeatureConfig(), channels), 2, known)


def overlaps(boxes):
    return iou(corners(boxes), corners(OBJECTS[2])).diagonal()


def test_the_segmenter_serves_the_classes_whose_size_is_varied_or_unknown(store):
    boxer = boxer_for(store)
    assert boxer.outlined == {0, 2}
    assert overlaps(made(boxer)).min() > 0.6
    assert overlaps(made(boxer_for(store, segment=False)))[0] < 0.5
    assert not boxer_for(store, reliance=0.1).outlined


@pytest.mark.parametrize("segment", [True, False])
def test_a_box_that_got_a_no_is_not_offered_again(store, segment):
    boxer = boxer_for(store, segment=segment)
    first = made(boxer)[0]
    second = made(boxer, replace(CLICKED, denied=[first]))[0]
    assert iou(corners([first]), corners([second])) < 0.7


def test_clicks_are_boxed_where_the_segmenter_cannot_be_loaded(store, networks, tmp_path, caplog):
    offline = Networks.named(*networks.names, segmenter=str(tmp_path))
    boxer = boxer_for(FeatureStore(store.folder.parent, offline, store.images))
    assert "ASKBOX_SEGMENTER" in caplog.text
    assert made(boxer) == made(boxer_for(store, segment=False))


def test_an_image_that_is_gone_still_gets_boxes_from_its_cached_features(store):
    boxer = boxer_for(store)
    made(boxer)
    gone = Mock(wraps=store.images)
    gone.read.side_effect = UnreadableImage("gone")
    boxer = replace(boxer, store=FeatureStore(store.folder.parent, store.networks, gone))
    assert len(made(boxer, ImageLabels(clicks=(Click((0.4, 0.4), 0),)))) == 1


def test_a_click_on_the_border_gives_no_sliver_and_size_alone_no_certainty(store):
    clicks = Click((0, 0.5), 1), Click((0.5, 0.9), 1)
    edge, inside = made(boxer_for(store, segment=False), ImageLabels(clicks=clicks))
    assert edge.xyxy[2] - edge.xyxy[0] > 0.02
    assert edge.score < inside.score < DOUBTFUL


def test_sizes_alone_are_measured_without_the_object_itself():
    varied = overlaps_by_size({1: OBJECTS[1][:3:2]})
    assert max(varied) < 0.05
    assert np.mean(overlaps_by_size({1: OBJECTS[1][3:]})) > 0.7
    assert overlaps_by_size({2: OBJECTS[2]}) == [None] * 3


def test_the_bounds_of_a_mask():
    masks = torch.zeros(2, 4, 8, dtype=torch.bool)
    masks[0, 1, 2] = masks[0, 2, 7] = True
    assert bounds(masks).tolist() == [[0.25, 0.25, 1, 0.75], [0, 0, 1, 1]]
