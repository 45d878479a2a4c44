"""The estimate of mAP, for made-up detectors whose true accuracy is known."""

import numpy as np
import pytest

from askbox.core.answers import Box, Click
from askbox.core.boxes import LIKELY
from askbox.core.labels import ImageLabels
from askbox.evaluation.by_class import by_class, rankings
from askbox.evaluation.learning_curve import Sample, estimate_accuracy
from askbox.evaluation.validation import thresholds


def box(place, label, score=1.0):
    return Box((place / 10, 0, (place + 1) / 10, 1), label, score)


def estimated(guesses, truth, classes, pool_size=1000, random=None, others=()):
    labels = {image: ImageLabels(tuple(boxes)) for image, boxes in truth.items()} | dict(others)
    folds = {image: image % 3 for image in truth}
    sample = Sample(labels, folds, truth, truth if random is None else random, pool_size, classes)
    return estimate_accuracy(rankings(guesses, truth), sample)


def project(random, images, classes=8):
    """Out-of-fold guesses, their truth, and the final model's mAP.

    A class is found the more often the more examples it has. The curve is not the estimator's.
    """
    shares, halfway = random.dirichlet([2] * classes), random.lognormal(1, 0.7, classes)
    truth = {
        image: [box(*each) for each in enumerate(random.choice(classes, 3, p=shares).tolist())]
        for image in range(images)
    }

    def recall(taught):
        counts = np.bincount([b.label for i in taught for b in truth[i]], minlength=classes)
        return 0.95 * counts / (counts + halfway)

    by_fold = [recall([i for i in truth if i % 3 != fold]) for fold in range(3)]
    guesses = {
        image: [each for each in boxes if random.random() < by_fold[image % 3][each.label]]
        for image, boxes in truth.items()
    }
    return guesses, truth, 100 * recall(truth).mean()


@pytest.mark.parametrize("images", [8, 60])
def test_the_interval_holds_the_truth_and_the_figure_beats_plain_cross_validation(images):
    random, errors, plain_errors, inside = np.random.default_rng(0), [], [], []
    for _ in range(40):
        guesses, truth, true_map = project(random, images)
        estimate, _ = estimated(guesses, truth, 8)
        plain = np.mean([each.ap50 for each in by_class(guesses, truth).values()])
        errors.append(abs(estimate.map50 - true_map))
        plain_errors.append(abs(plain - true_map))
        inside.append(estimate.low <= true_map <= estimate.high)
    assert np.mean(inside) >= 0.8
    assert np.mean(errors) < 0.75 * np.mean(plain_errors)


def test_more_images_narrow_the_interval_down_to_a_floor():
    few, many = (
        estimated(*project(np.random.default_rng(1), images)[:2], 8)[0] for images in (9, 900)
    )
    assert many.noise < few.noise / 2
    assert many.error > many.drift * 0.95 > 1


def test_there_is_no_figure_from_one_image_or_from_classes_that_no_model_saw():
    alone = {0: [box(place, 0) for place in range(9)]}
    assert estimated(alone, alone, 1) is None
    unshared = {image: [box(place, image) for place in range(9)] for image in range(3)}
    assert estimated({}, unshared, 3) is None


def test_a_class_without_examples_counts_as_missed_until_the_whole_pool_is_labelled():
    truth = {image: [box(0, 0), box(1, 0)] for image in range(12)}
    alone, by_label = estimated(truth, truth, 1)
    assert estimated(truth, truth, 2)[0].map50 == pytest.approx(alone.map50 / 2, abs=2)
    assert estimated(truth, truth, 2, pool_size=12)[0].map50 == pytest.approx(alone.map50, abs=2)
    assert list(estimated(truth, truth, 2)[1]) == list(by_label) == [0]
    clicked = {99: ImageLabels(clicks=(Click((0.5, 0.5), 1),))}
    assert list(estimated(truth, truth, 2, others=clicked)[1]) == [0, 1]


def test_images_that_were_chosen_for_being_hard_count_by_their_share_of_the_pool():
    truth = {image: [box(place, 0) for place in range(5)] for image in range(200)}
    guesses = {image: boxes[: 4 if image < 60 else 1] for image, boxes in truth.items()}
    large, whole = (estimated(guesses, truth, 1, size, range(60))[0] for size in (100_000, 200))
    assert large.map50 > 70 > 50 > whole.map50


@pytest.mark.parametrize(("images", "expected"), [(1, LIKELY), (400, 0.8)])
def test_a_threshold_leaves_the_default_as_objects_add_up(images, expected):
    truth = {image: [box(0, 0), box(2, 1)] for image in range(images)}
    guesses = {image: [box(0, 0, 0.8), box(1, 0, 0.7)] for image in truth}
    found = thresholds(rankings(guesses, truth), (1, 0))
    assert found == pytest.approx({0: expected}, abs=0.03)
    assert thresholds(rankings(guesses, truth), (1, -1))[0] < found[0]
