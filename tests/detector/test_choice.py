"""Which networks a project gets, and that the choice settles."""

import shutil
from dataclasses import replace

import pytest

from askbox.core.answers import Box
from askbox.core.labels import ImageLabels
from askbox.core.progress import silently
from askbox.core.sampling import training_sample
from askbox.core.settings import Settings
from askbox.detector.features.choice import choose_feature_config
from askbox.detector.features.misses import learned_proposal_weights, misses_a_class
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.head_learner import HeadLearner
from askbox.detector.model import MIN_RELIANCE

FOUND, ALSO_FOUND, MISSED = 0, 1, 2  # and any later class


@pytest.fixture
def store(home, networks, shapes, monkeypatch):
    monkeypatch.setattr(
        "askbox.detector.features.misses._missed",
        lambda boxes, *_: [box.label >= MISSED for box in boxes],
    )
    return FeatureStore(home / "features", networks, shapes)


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
def test_classes_of_both_kinds_get_both_networks(store, images, has_proposer, is_fine):
    known = {
        image: ImageLabels(tuple(Box((0, 0, 0.3, 0.3), label) for label in labels))
        for image, labels in enumerate(images, 1)
    }
    config = choose_feature_config(known, store)
    assert (config.proposer, config.fine) == (has_proposer, is_fine)


def test_one_crowded_class_that_is_missed_does_not_make_rare_ones_look_missed(store):
    rare = [Box((0, 0, 0.3, 0.3), label) for label in (FOUND, ALSO_FOUND) for _ in range(3)]
    drawn = {1: rare + [Box((0, 0, 0.3, 0.3), MISSED)] * 200}
    reliance = learned_proposal_weights(drawn, 3, store, FeatureConfig(proposer=True))
    assert (reliance >= MIN_RELIANCE).tolist() == [False, False, True]


def test_a_class_that_was_missed_stays_missed():
    assert misses_a_class({0: [True] * 5 + [False] * 15})
    assert not misses_a_class({0: [True, False] * 10})


def test_every_round_of_a_large_project_sees_the_first_objects_of_a_late_class():
    known = {i: ImageLabels((Box((0, 0, 0.3, 0.3), int(i >= 3000)),)) for i in range(4000)}
    assert all({*range(3000, 3020)} <= training_sample(known, seed).keys() for seed in range(3))


def test_the_features_stay_as_they_were_if_most_boxed_images_are_lost(
    networks, shapes, tmp_path, brief_training
):
    files = {i: shutil.copy(shapes.files[i], tmp_path / f"{i}.jpg") for i in (1, 2, 3)}
    learner = HeadLearner(FeatureStore(tmp_path, networks, replace(shapes, files=files)))
    settings = Settings(proposer="off", mirror=False, segmenter="off")
    known = {image: ImageLabels((Box((0, 0, 0.3, 0.3), 0),) * 50) for image in (1, 2)}
    before = learner.fit(["a"], known, settings, silently, False).model.feature_config

    known[3] = ImageLabels((Box((0, 0, 0.05, 0.05), 0),) * 50)
    assert choose_feature_config(known, learner.store, try_proposer=False).zoom > before.zoom
    for image in (1, 2):
        files[image].unlink()
    after = learner.fit(["a"], known, settings, silently, False)
    assert (after.model.feature_config, after.labels.keys()) == (before, known.keys())
