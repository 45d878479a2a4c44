"""Choosing the view of an object that tells its class."""

import pytest
import torch

from askbox.detector.features.fine import FINE_CHANNELS
from askbox.detector.heads.appearance import SHAPE_INPUTS, cross_validate, emphasis
from askbox.detector.heads.classifier import ClassSamples

LAYER = 16  # channels of each of the encoder's two layers
CHANNELS = 2 * LAYER + FINE_CHANNELS
KIND, SHAPE = slice(LAYER), slice(CHANNELS + 2, None)
LABELS, IMAGES = torch.arange(48) % 4, torch.arange(48) // 4


def boxes_whose_class_shows_in(view, seed=0):
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randn(len(LABELS), CHANNELS + 2 + SHAPE_INPUTS, generator=generator)
    inputs[:, view] += torch.randn(4, inputs[:, view].shape[1], generator=generator)[LABELS]
    return inputs


def shape_share(inputs, images=IMAGES):
    samples = ClassSamples(inputs, LABELS, torch.ones(len(LABELS)), images)
    spread = (inputs * emphasis(samples, images, CHANNELS)).var(0)
    return float(spread[SHAPE].sum() / (spread[SHAPE].sum() + spread[KIND].sum()))


@pytest.mark.parametrize("seed", range(3))
def test_the_view_that_tells_the_classes_gets_the_weight(seed):
    assert shape_share(boxes_whose_class_shows_in(SHAPE, seed)) > 0.8
    assert shape_share(boxes_whose_class_shows_in(KIND, seed)) < 0.4


def test_one_image_cannot_choose_a_view():
    one = torch.zeros_like(IMAGES)
    shares = [shape_share(boxes_whose_class_shows_in(view), one) for view in (KIND, SHAPE)]
    assert shares[0] == pytest.approx(shares[1]) and 0.3 < shares[0] < 0.7


@pytest.mark.parametrize("view", [KIND, SHAPE])
def test_the_classifier_learns_from_either_view(view):
    inputs = boxes_whose_class_shows_in(view)
    chances = cross_validate(inputs.split(4), LABELS.split(4), CHANNELS, 4)
    assert (chances.argmax(1) == LABELS).float().mean() > 0.9


def test_boxes_that_all_look_the_same_get_finite_factors():
    inputs = torch.ones(len(LABELS), CHANNELS + 2 + SHAPE_INPUTS)
    samples = ClassSamples(inputs, LABELS, torch.ones(len(LABELS)), IMAGES)
    assert emphasis(samples, IMAGES, CHANNELS).isfinite().all()
