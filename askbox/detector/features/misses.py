"""How many of a project's boxed objects the pretrained proposer misses, and what follows."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from statistics import fmean

import torch
from torch import Tensor

from askbox.core.answers import Box
from askbox.core.boxes import RIGHT_IOU, corners, iou
from askbox.core.errors import UnreadableImage
from askbox.core.progress import Track, silently
from askbox.core.sampling import Drawn
from askbox.detector.features.store import FeatureConfig, FeatureStore

MIN_OBJECTNESS = 0.1
MAX_MISSES = 0.5  # beyond this share, the proposer does not earn its compute
PRIOR_BOXES = 5  # of the classes' mean miss rate, added to each class's own
FEW_MISSES = 0.2  # a class with no more than this share missed is found
FOUND_CLASSES, FOUND_OBJECTS = 0.25, 10  # enough found classes, as a share, and their objects
MISSED_LEAD = 5  # a class with this many more missed objects than found ones is missed

Misses = dict[int | None, list[bool]]  # by class, whether each object is missed


def count_misses(drawn: Drawn, store: FeatureStore, track: Track) -> Misses:
    """Leaves out the images that cannot be read."""
    misses: Misses = defaultdict(list)
    for image in track(list(drawn), "Trying the pretrained detector"):
        with suppress(UnreadableImage):
            boxes = drawn[image]
            for box, is_missed in zip(boxes, _missed(boxes, image, store), strict=True):
                misses[box.label].append(is_missed)
    return misses


def finds_most_objects(misses: Misses) -> bool:
    objects = [is_missed for own in misses.values() for is_missed in own]
    return bool(objects) and fmean(objects) <= MAX_MISSES


def finds_some_classes(misses: Misses) -> bool:
    found = [len(own) for own in misses.values() if fmean(own) <= FEW_MISSES]
    return sum(found) >= FOUND_OBJECTS and len(found) >= FOUND_CLASSES * len(misses)


def misses_a_class(misses: Misses) -> bool:
    """Whether that was ever so. A borderline class must not swap the features to and fro."""
    leads = (accumulate(1 if is_missed else -1 for is_missed in own) for own in misses.values())
    return any(MISSED_LEAD in each for each in leads)


def learned_proposal_weights(
    drawn: Drawn, classes: int, store: FeatureStore, config: FeatureConfig
) -> Tensor:
    """(classes,) from 0, where the pretrained proposer has every box, to 1, where it is no help.

    Its boxes are far tighter than any that a few examples can teach. So the more boxed objects of a
    class it misses, the more weight whatever learns from the project's own boxes gets.
    """
    if not config.proposer:
        return torch.ones(classes)
    misses = count_misses(drawn, store, silently)
    overall = fmean(map(fmean, misses.values()))  # or one crowded class would speak for all
    rates = [
        (sum(misses[label]) + PRIOR_BOXES * overall) / (len(misses[label]) + PRIOR_BOXES)
        for label in range(classes)
    ]
    return (torch.tensor(rates) / MAX_MISSES).clamp(max=1) ** 2


def _missed(boxes: Sequence[Box], image: int, store: FeatureStore) -> list[bool]:
    proposed, objectness = store.boxes(image)
    overlaps = iou(corners(boxes), proposed[objectness > MIN_OBJECTNESS].numpy())
    return (overlaps.max(1, initial=0) < RIGHT_IOU).tolist()
