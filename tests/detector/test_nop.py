import pytest
import torch

from askbox.core.answers import Box, Provenance
from askbox.detector.heads import regions
from askbox.detector.heads.ensemble import NO_FOLD
from askbox.detector.heads.examples import Example
from askbox.detector.model import Scored, soft_nms
from askbox.detector.weak import nop


def spans(*pairs):
    """Full-height boxes, so that an IoU is a ratio of widths."""
    return torch.tensor([[left, 0, right, 1.0] for left, right in pairs]).reshape(-1, 4)


def test_inverse_set():
    proposals = spans((0, 0.4), (0.2, 0.6), (0.3, 0.7), (0.8, 1))  # IoU 1, 1/3, 1/7 and 0
    assert nop.inverse_set(proposals, proposals[:1], 0.3).tolist() == [False, False, True, True]
    assert nop.inverse_set(proposals, spans(), 0.3).all()


def test_a_second_opinion_on_an_object_stays_with_a_lower_score():
    xyxy = spans((0, 0.4), (0, 0.36), (0, 0.2), (0.3, 0.7), (0.8, 1))  # IoU 1, 0.9, 1/2, 1/7, 0
    kept, shares = soft_nms(xyxy, torch.tensor([0.9, 0.8, 0.7, 0.3, 0.001]))
    assert kept.tolist() == [0, 3, 2]
    assert shares.tolist() == pytest.approx([1, 1, 0.23], abs=0.01)
    assert len(soft_nms(spans(), torch.zeros(0))[0]) == 0


def test_the_aspect_form_measures_shape_in_pixels():
    proposals = spans((0, 0.2), (0, 0.5), (0.3, 0.9))  # in 200 x 100 pixels: 0.4, 1 and 1.2
    assert nop.by_aspect(proposals, (200, 100), (0.3, 0.5), 0.3).tolist() == [False, False, True]
    assert nop.by_aspect(proposals, (100, 100), (0.3, 0.5), 0.3).tolist() == [False, False, True]
    assert nop.by_aspect(proposals, (400, 100), (0.3, 0.5), 0.3).all()


@pytest.mark.parametrize(("missed_object", "expected"), [(0.003, 0.002), (0.9, 0.005), (1e-4, 0)])
def test_epsilon_stays_under_the_score_of_an_object_that_the_model_missed(missed_object, expected):
    xyxy = spans((0, 0.2), (0.3, 0.5), (0.6, 0.7), (0.8, 1))
    fit = torch.tensor([missed_object, 0.001, 0.002, 0.005])
    scored = Scored(xyxy, torch.ones(4), fit, classes=torch.full((4, 20), 0.05))
    assert nop.calibrate([(scored, xyxy[:1])], tau=0.3) == pytest.approx(expected)


def test_a_partly_labelled_image_may_have_background_beside_its_objects_and_ignores_the_rest():
    confirmed = Box((0.3, 0, 0.7, 1), 1)
    proposals = spans(
        (0.3, 0.65), (0.3, 0.5), (0.6, 1), (0, 0.4), (0.8, 1)
    )  # 7/8, 1/2, 1/7, 1/7, 0
    targets, usable = regions.assign(proposals, Example(1, Provenance.CONFIRMED, (confirmed,)))
    assert usable.tolist() == [True, False, False, False, False]
    assert targets[[0, 2], regions.FIT].tolist() == [1, 0]
    is_beside = regions.is_beside(proposals, spans((0.3, 0.7)))
    assert is_beside.tolist() == [False, False, True, True, False]
    assert regions.assign(proposals, Example(1, Provenance.DRAWN, (confirmed,)))[1].all()


def test_a_box_with_no_label_is_an_object_of_no_particular_class():
    targets, _ = regions.assign(
        spans((0, 0.5)), Example(1, Provenance.DRAWN, (Box((0, 0, 0.5, 1), None),))
    )
    assert targets[0, [regions.FIT, regions.LABEL]].tolist() == [1, -1]


IDENTITY = 8  # the inputs that the classifier reads: six channels, and a box's size


def rows_of(looks, targets):
    no_shapes = torch.zeros(int((targets[:, regions.LABEL] >= 0).sum()), 0)
    return regions.RegionRows(looks.clone(), targets, torch.ones(len(looks)), NO_FOLD, no_shapes)


def test_a_no_denies_one_class_without_making_the_box_background():
    generator = torch.Generator().manual_seed(0)
    head = regions.Head(channels=6, classes=2)
    looks = torch.randn(5, 6 + regions.LAYOUT_INPUTS, generator=generator)
    looks[2:4, :IDENTITY] = looks[1, :IDENTITY]  # both are of the second class
    samples = [(1, 0, 0), (1, 1, 0), (0, 0, 1), (0, -1, 1), (0, -1, 0)]  # fit, label, denied
    looks[2] = looks[1] + 0.1 * looks[2]
    targets = torch.zeros(5, 8)
    targets[:, [regions.FIT, regions.LABEL, regions.DENIED]] = torch.tensor(samples).float()
    head.fit([rows_of(looks, targets)], 2, generator)
    fit = head.ensemble.predict(looks, NO_FOLD)[:, 0].sigmoid()
    assert fit[2] > 0.9  # "not of the first class"
    assert fit[3] < 0.1  # "none of these"


def test_badly_fitting_boxes_that_were_refused_do_not_change_the_class():
    generator = torch.Generator().manual_seed(0)
    head = regions.Head(channels=6, classes=2)
    looks = torch.randn(42, 6 + regions.LAYOUT_INPUTS, generator=generator)
    looks[2:, :IDENTITY] = looks[0, :IDENTITY]
    targets = torch.zeros(42, 8)
    targets[:2, regions.FIT], targets[1, regions.LABEL], targets[2:, regions.DENIED] = 1, 1, 1
    head.fit([rows_of(looks, targets)], 2, generator)
    assert head.classifier(looks[:1, :IDENTITY], NO_FOLD)[0, 0] > 0.9
