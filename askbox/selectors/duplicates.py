"""Keeping near-copies of one image from filling a batch."""

from collections.abc import Sequence

import numpy as np

from askbox.core.boxes import Detections
from askbox.detector.learner import NEAR_COPY
from askbox.detector.placement import Placed, share_objects
from askbox.selectors.observation import Observation

LIKELY_SHARE = 0.5  # of the image's own best score, since all scores are low in a hard scene
MAX_COMPARED = 30  # objects; in a larger crowd, every place has one


def copies_ahead(ranking: Sequence[int], observed: Observation) -> dict[int, int]:
    """For each observed image, how many near-copies of it rank higher.

    Near-copies look alike, and the model finds objects in the same places in them, or none at all.
    """
    if not ranking:
        return {}
    objects = [_likely_objects(observed.found[image]) for image in ranking]
    is_empty = np.array([not each for each in objects])
    vectors = np.stack([observed.signatures[image] for image in ranking])
    same_objects = share_objects(objects) | np.outer(is_empty, is_empty)
    counts = np.tril((vectors @ vectors.T >= NEAR_COPY) & same_objects, k=-1).sum(1)
    return dict(zip(ranking, counts.tolist(), strict=True))


def _likely_objects(found: Detections) -> list[Placed]:
    """Without their classes, which a young model guesses differently on each copy."""
    scores = found.scores.sum(1)
    likely = found.xyxy[scores >= LIKELY_SHARE * scores.max(initial=0)][:MAX_COMPARED]
    return [(None, centre) for centre in likely.reshape(-1, 2, 2).mean(1).tolist()]
