"""What the heads learn from, and a round's last training."""

import pytest
import torch

from askbox.core.answers import Box, Provenance
from askbox.detector.features.flips import flips_for
from askbox.detector.features.store import FeatureConfig, Features
from askbox.detector.fitting import Fitted
from askbox.detector.heads import regions
from askbox.detector.heads.ensemble import FOLDS, Rows
from askbox.detector.heads.examples import Example
from askbox.detector.model import Model

CHANNELS = 6


def rows_of(looks, fit, fold):
    targets = torch.zeros(len(looks), 8)
    targets[:, regions.FIT] = fit
    return Rows(looks, targets, torch.ones(len(looks)), fold)


def test_every_member_of_the_final_model_learns_every_fold_and_the_negatives():
    generator = torch.Generator().manual_seed(0)
    looks = torch.randn(2, CHANNELS + regions.LAYOUT_INPUTS, generator=generator)
    model = Model(["a"], FeatureConfig(), CHANNELS)
    fitted = Fitted(model, [], [rows_of(looks[:1], 1, fold=0)], seed=0)
    final = fitted.final([rows_of(looks[1:], 0, fold=1)], unfold=False)
    for member in range(FOLDS):
        found, background = final.region_head.ensemble.predict(looks, member)[:, 0].sigmoid()
        assert found > 0.9 and background < 0.1
    assert not model.region_head.ensemble.last.weight.any()  # validation still needs that one


@pytest.mark.parametrize("unfold", [True, False])
def test_without_negatives_only_unfolding_trains_the_members_again(unfold):
    looks = torch.ones(1, CHANNELS + regions.LAYOUT_INPUTS)
    fitted = Fitted(Model(["a"], FeatureConfig(), CHANNELS), [], [rows_of(looks, 1, fold=0)], 0)
    found = fitted.final([], unfold).region_head.ensemble.predict(looks, 0)[0, 0].sigmoid()
    assert (found > 0.6) == unfold


def test_background_is_what_lies_beside_a_confirmed_box_and_passes_nops_test():
    proposed = torch.tensor([[left, 0, left + 0.4, 1] for left in (0, 0.3, 0.6)])
    features = Features(torch.ones(4, 4, CHANNELS), (56, 56), proposed, torch.ones(3))
    feature_map = Model(["a"], FeatureConfig(), CHANNELS).feature_map_of(features)
    example = Example(1, Provenance.CONFIRMED, (Box((0.3, 0, 0.7, 1), 0),))

    def passes(xyxy):  # the first two proposals, of which one is the object itself
        return (xyxy[:, None] == proposed[:2]).all(2).any(1)

    rows = regions.sample_background(feature_map, example, passes, torch.Generator())
    assert torch.equal(rows.inputs, regions.describe(feature_map, proposed[:1]))
    assert rows.targets[:, regions.FIT].tolist() == [0]


def test_the_sides_of_an_accepted_box_count_less_than_drawn_ones():
    objects = Box((0, 0, 0.4, 1), 0), Box((0.6, 0, 1, 1), 0)
    example = Example(1, Provenance.DRAWN, objects, by_hand=(True, False))
    targets, _ = regions.assign(torch.tensor([box.xyxy for box in objects]), example)
    drawn, accepted = targets[:, regions.BOX_WEIGHT].tolist()
    assert drawn == 1 > accepted > 0


@pytest.mark.parametrize(
    ("images", "objects", "is_mirrored"), [(300, 13, False), (300, 2, True), (10, 400, True)]
)
def test_images_are_mirrored_until_both_they_and_their_objects_are_many(
    images, objects, is_mirrored
):
    assert any(flips_for([objects] * images, has_proposer=False)) == is_mirrored
