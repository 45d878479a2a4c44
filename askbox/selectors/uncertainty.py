"""The classic image samplers. Each maps an image's class scores (N, classes) to its uncertainty."""

import numpy as np
from scipy.special import entr

from askbox.core.boxes import Floats

MIN_OBJECT_SCORE = 0.1  # fainter detections would drown the mean in confident background


def entropy(scores: Floats) -> float:
    """The detections' average entropy."""
    return _mean(entr(_distributions(scores)).sum(1))


def margin(scores: Floats) -> float:
    """One minus the average lead of the likeliest outcome over the next."""
    ordered = np.sort(_distributions(scores), axis=1)
    return _mean(1 - (ordered[:, -1] - ordered[:, -2]))


def least_confident(scores: Floats) -> float:
    """One minus the best class score in the image."""
    return 1 - float(scores.max(initial=0))


def _distributions(scores: Floats) -> Floats:
    """With background as one more outcome, so that a single class has an uncertainty too."""
    scores = scores[scores.max(1) >= MIN_OBJECT_SCORE]
    return np.column_stack([scores, (1 - scores.sum(1)).clip(min=0)])


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else 0.0
