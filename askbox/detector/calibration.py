"""Making a score read as the chance that its box is right, by Platt's scaling."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from askbox.core.answers import Box
from askbox.core.boxes import Floats, match

CALIBRATED_IOU = 0.5
UNCHANGED = (1.0, 0.0)  # a slope and an offset, on the scores' logits
PULL = 1.0  # towards those, so that a few boxes move them little
MIN_SLOPE = 0.3
BINS = (0.1, 0.3, 0.5, 0.7, 0.9)

Boxes = Mapping[int, Sequence[Box]]


def outcomes(guesses: Boxes, truth: Boxes) -> tuple[Floats, Floats]:
    """Every guess's score, and 1 where it is right."""
    pairs = []
    for image, objects in truth.items():
        ranked = sorted(guesses[image], key=lambda box: -box.score)
        matches = match(ranked, objects, CALIBRATED_IOU)
        pairs += [(box.score, i is not None) for box, i in zip(ranked, matches, strict=True)]
    scores, right = np.reshape(pairs, (-1, 2)).T
    return scores, right


def fit_scaling(guesses: Boxes, truth: Boxes) -> tuple[float, float]:
    scores, right = outcomes(guesses, truth)
    logits, signs = logit(scores.clip(1e-6, 1 - 1e-6)), 2 * right - 1

    def loss(scaling: Floats) -> float:
        misfit = -log_expit(signs * (scaling[0] * logits + scaling[1])).sum()
        return float(misfit + PULL * np.square(scaling - UNCHANGED).sum())

    slope, offset = minimize(loss, UNCHANGED, bounds=[(MIN_SLOPE, None), (None, None)]).x
    return float(slope), float(offset)


def scaled(score: float, slope: float, offset: float) -> float:
    return float(expit(slope * logit(score) + offset))


def calibration_error(guesses: Boxes, truth: Boxes) -> float | None:
    """The mean gap between score and precision, over bins of the scores from 0.1 up."""
    scores, right = outcomes(guesses, truth)
    bins = np.digitize(scores, BINS)
    gaps = np.abs(np.bincount(bins, scores - right)[1:])
    return float(gaps.sum() / (bins > 0).sum()) if bins.any() else None
