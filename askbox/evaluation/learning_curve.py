"""Estimating the final model's mAP from cross-validation, by a learning curve for each class.

Plain cross-validation falls far short while labels are few: it scores a model that lacks a third of
the boxed images, and a rare class may then have no example at all. So a Bayesian logistic
regression relates each held-out object's precision to the examples that its model had:

    logit AP = level + own[class] + slope * log(examples) + chosen * [the image is not random]

It is then read at the examples that the final model has. docs/accuracy.md explains each part.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from askbox.core.boxes import Floats
from askbox.core.labels import ImageLabels
from askbox.evaluation.by_class import Ranking
from askbox.evaluation.stats import Estimate

# Gaussian priors on the logit of AP: a mean and a standard deviation.
LEVEL = 0.0, 1.5  # of a class with TYPICAL_EXAMPLES
SLOPE = 0.5, 0.7  # between classes. Rare ones may also be harder, so the data set this.
CHOSEN = 0.0, 0.3  # how much easier the images outside the random sample are
OWN = 0.0, 1.0  # of each class
TYPICAL_EXAMPLES = 8

LEARNING_SLOPE = 0.5  # within a class: its error falls as one over the root of its examples
ENSEMBLE_GAIN = 0.1  # of the three networks together over one of them
DRIFT = 0.045  # the standard deviation of mAP between the pool and new images, at an mAP of 0.5
CORRELATION = 0.3  # between the objects of one class in one image
WEAK_EXAMPLE = 0.5  # a click or a confirmed box, in drawn boxes
LISTED_CLASS_EXISTS = 0.9  # the chance before any image is seen

MIN_IMAGES, MIN_OBJECTS = 2, 5  # held out, and of a class that their model had seen
DRAWS, NEWTON_STEPS = 2000, 12


@dataclass(frozen=True)
class Sample:
    """What cross-validation looked at, within a project."""

    labels: Mapping[int, ImageLabels]  # all that the final model learned from
    folds: Mapping[int, int]  # of its boxed images
    held_out: Collection[int]  # those of them that were scored
    random: Collection[int]  # the images that chance chose and the model did not lead
    pool_size: int
    classes: int


def estimate_accuracy(
    rankings: Mapping[int, Ranking], sample: Sample
) -> tuple[Estimate, dict[int, float]] | None:
    """The mAP, and the AP of each class that has an example. None while the data cannot say.

    `rankings` are those of the out-of-fold detections on `sample.held_out`.
    """
    by_image = {image: _examples(each, sample.classes) for image, each in sample.labels.items()}
    examples = np.sum(list(by_image.values()), axis=0)
    seen = {fold: examples.copy() for fold in set(sample.folds.values())}
    for image, fold in sample.folds.items():
        seen[fold] -= by_image[image]

    images, rows = sorted(sample.held_out), []
    for label, ranking in rankings.items():
        precisions = _precision_sums(ranking)
        for place in np.flatnonzero(ranking.objects):
            image, objects = images[place], ranking.objects[place]
            share = seen[sample.folds[image]][label] / examples[label]
            if share > 1e-6:  # a model that never saw the class says nothing about one that has
                is_chosen = image not in sample.random
                rows.append((image, label, is_chosen, share, objects, precisions[place] / objects))
    scored, labels, chosen, shares, counts, outcomes = np.reshape(rows, (-1, 6)).T
    if len(set(scored)) < MIN_IMAGES or counts.sum() < MIN_OBJECTS:
        return None

    # The chosen images belong to the pool too. Once they are all of it, so is their difficulty.
    chosen_share = len(sample.folds.keys() - set(sample.random)) / sample.pool_size
    size = np.log(np.where(examples > 0, examples, 1) / TYPICAL_EXAMPLES)
    final = np.column_stack([size**0, size, chosen_share * size**0, np.eye(sample.classes)])
    held_out = final[labels.astype(int)]
    held_out[:, 2] = chosen
    random = np.random.default_rng(0)
    weights = _posterior(
        held_out,
        LEARNING_SLOPE * np.log(shares) - ENSEMBLE_GAIN,
        outcomes,
        _independent(counts),
        np.array([LEVEL, SLOPE, CHOSEN, *[OWN] * sample.classes]),
        random,
    )
    ap = expit(weights @ final.T) * (examples > 0)  # (draws, classes)
    exists = (examples > 0) | (random.random(ap.shape) < _chance_that_unseen_class_exists(sample))
    maps = ap.sum(1) / exists.sum(1)
    # Like any share, mAP varies less towards 0 and 1. As an angle, it varies alike everywhere.
    angles = np.arcsin(np.sqrt(maps)) + DRIFT * random.normal(size=DRAWS)
    drifted = np.sin(angles.clip(0, np.pi / 2)) ** 2
    low, middle, high = (100 * np.quantile(drifted, [0.05, 0.5, 0.95])).tolist()
    by_label = {int(label): 100 * float(ap[:, label].mean()) for label in np.flatnonzero(examples)}
    return Estimate(middle, low, high, 2 * DRIFT * math.sqrt(middle * (100 - middle))), by_label


def _examples(labels: ImageLabels, classes: int) -> Floats:
    """(classes,) what one image teaches, in independent drawn boxes."""
    named = np.array([each.label for each in labels.objects if each.label is not None], dtype=int)
    worth = WEAK_EXAMPLE if labels.drawn is None else 1
    return worth * _independent(np.bincount(named, minlength=classes).astype(float))


def _independent(objects: Floats) -> Floats:
    """How many independent objects these counts are worth, each being from one image."""
    return objects / (1 + CORRELATION * (objects - 1))


def _precision_sums(ranking: Ranking) -> Floats:
    """(images,) the precision at which each object is found, summed. AP is its mean by object.

    COCO takes the best precision at any higher recall, which would flatter a small sample.
    """
    hits = ranking.hits[0]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return np.bincount(ranking.images, hits * precision, len(ranking.objects)).astype(float)


def _posterior(
    inputs: Floats,
    offsets: Floats,
    outcomes: Floats,
    counts: Floats,
    priors: Floats,
    random: np.random.Generator,
) -> Floats:
    """(DRAWS, weights) of a logistic regression, by Laplace's approximation."""
    means, precisions = priors[:, 0], priors[:, 1] ** -2
    weights = means.copy()
    for _ in range(NEWTON_STEPS):
        expected = expit(inputs @ weights + offsets)
        gradient = inputs.T @ (counts * (outcomes - expected)) - precisions * (weights - means)
        hessian = (inputs.T * (counts * expected * (1 - expected))) @ inputs + np.diag(precisions)
        step = np.linalg.solve(hessian, gradient)
        weights += step / max(np.abs(step).max(), 1)
    return random.multivariate_normal(weights, np.linalg.inv(hessian), DRAWS, method="cholesky")


def _chance_that_unseen_class_exists(sample: Sample) -> float:
    """For a class without an example. It falls to 0 as the last images are labelled.

    Any order of magnitude is as likely for the number of images that show a class. The class has
    been missed if that is under one in the number of complete images.
    """
    complete = sum(each.is_complete for each in sample.labels.values())
    missed = LISTED_CLASS_EXISTS * max(1 - np.log(complete) / np.log(sample.pool_size), 0)
    return float(missed / (missed + 1 - LISTED_CLASS_EXISTS))
