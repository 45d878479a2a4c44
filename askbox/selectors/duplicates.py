"""Keeping near-copies of one image from filling a batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from askbox.core.boxes import Detections
from askbox.detector.learner import NEAR_COPY
from askbox.detector.placement import Placed, share_objects
from askbox.selectors.context import SelectionContext
from askbox.selectors.coverage import object_chances

LIKELY_OBJECT = 0.5


def copies_ahead(ranking: Sequence[int], context: SelectionContext) -> dict[int, int]:
    """For each observed image, how many near-copies of it rank higher.

    Near-copies look alike, and the model finds objects in the same places in them, or none at all.
    """
    if not ranking:
        return {}
    likely = _likely_objects(context.observed.found, context.allocation.stats.objects_per_image)
    objects = [likely[image] for image in ranking]
    is_empty = np.array([not each for each in objects])
    vectors = np.stack([context.observed.signatures[image] for image in ranking])
    same_objects = share_objects(objects) | np.outer(is_empty, is_empty)
    counts = np.tril((vectors @ vectors.T >= NEAR_COPY) & same_objects, k=-1).sum(1)
    return dict(zip(ranking, counts.tolist(), strict=True))


def _likely_objects(found: Mapping[int, Detections], per_image: float) -> dict[int, list[Placed]]:
    """Without their classes, which a young model guesses differently on each copy."""
    likely: dict[int, list[Placed]] = {image: [] for image in found}
    if any(found.values()):
        scores = np.concatenate([each.scores.sum(1) for each in found.values()])
        owners = np.repeat(list(found), [len(each) for each in found.values()])
        xyxy = np.concatenate([each.xyxy for each in found.values()])
        kept = object_chances(scores, per_image * len(found)) >= LIKELY_OBJECT
        for image, centre in zip(owners[kept], xyxy[kept].reshape(-1, 2, 2).mean(1), strict=True):
            likely[image].append((None, centre))
    return likely
