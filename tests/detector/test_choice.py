"""Which networks a project gets, by the classes that the proposer finds."""

import pytest

from askbox.core.answers import Box
from askbox.core.labels import ImageLabels
from askbox.detector.features.choice import choose_feature_config
from askbox.detector.features.store import FeatureStore

FOUND, ALSO_FOUND, MISSED = 0, 1, 2  # and any later class


@pytest.mark.parametrize(
    ("images", "has_proposer", "is_fine"),
    [
        ([[FOUND] * 60], True, False),
        ([[MISSED] * 60], False, True),
        ([[FOUND] * 60, [MISSED] * 4], True, False),
        ([[FOUND] * 300, [ALSO_FOUND] * 9, [MISSED] * 5], True, True),
        ([[FOUND] * 10 + [MISSED] * 20 + [3] * 20], True, True),
        ([[FOUND] * 5 + [ALSO_FOUND] * 5 + [MISSED] * 40], True, True),
        ([[FOUND] * 9 + [MISSED] * 41], False, True),
        ([[FOUND] * 10 + [MISSED] * 40, [3, 4, 5]], False, True),
    ],
)
def test_classes_of_both_kinds_get_both_networks(
    home, networks, shapes, monkeypatch, images, has_proposer, is_fine
):
    monkeypatch.setattr(
        "askbox.detector.features.misses._missed",
        lambda boxes, *_: [box.label >= MISSED for box in boxes],
    )
    known = {
        image: ImageLabels(tuple(Box((0, 0, 0.3, 0.3), label) for label in labels))
        for image, labels in enumerate(images, 1)
    }
    config = choose_feature_config(known, FeatureStore(home / "features", networks, shapes))
    assert (config.proposer, config.fine) == (has_proposer, is_fine)
