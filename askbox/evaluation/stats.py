"""The statistics that cross-validation over the boxed images gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from askbox.core.answers import Box
from askbox.core.boxes import Detections, distinct, match
from askbox.core.costs import Costs

MIN_PREDRAWN_PRECISION = 1 / 3  # whatever the arithmetic, deleting box after box wears people out
MIN_PREDRAWN_SAVING = 0.1  # of the time to draw everything
PRIOR_MISSES = 2  # a handful of objects, all found, does not promise a perfect recall


@dataclass(frozen=True)
class Predrawing:
    """What to expect from drawing the model's boxes into a box task."""

    min_score: float  # the raw score from which a detection is worth showing
    shown: float  # boxes per image at that score
    accepted: float  # how many of those are right


@dataclass(frozen=True)
class ValidationStats:
    map50: float | None  # None while too few images are boxed to hold any out
    objects_per_image: float
    classes_per_image: float
    predrawing: Predrawing | None = None  # None where pre-drawn boxes would save no time
    click_iou: float = 0.0  # the mean IoU of click-made boxes; 0 until measured
    click_right: float = 0.0  # the share of them that a person would accept
    error: float = 0.0  # the standard error of map50
    ap50: Mapping[int, float] = field(default_factory=dict)  # by label
    scaling: tuple[float, float] = (1.0, 0.0)  # the slope and offset that calibrate the scores


def predrawing(
    found: Mapping[int, Detections], truth: Mapping[int, Sequence[Box]], costs: Costs
) -> Predrawing | None:
    """At the score that saves most time; None if no score saves enough."""
    ranked = []
    for image, detections in found.items():
        guesses = distinct(detections.confident(0))
        matches = match(guesses, truth[image])
        ranked += [(box.score, i is not None) for box, i in zip(guesses, matches, strict=True)]
    ranked.sort(reverse=True)
    right = np.cumsum([is_right for _, is_right in ranked])
    shown = np.arange(1, len(ranked) + 1)
    saving = (right * costs.draw - shown * costs.check) * (right >= MIN_PREDRAWN_PRECISION * shown)
    objects = sum(map(len, truth.values()))
    if saving.max(initial=0) <= MIN_PREDRAWN_SAVING * costs.draw * objects:
        return None
    best = int(saving.argmax())
    accepted = right[best] * objects / (objects + PRIOR_MISSES)
    return Predrawing(
        ranked[best][0], float(shown[best] / len(found)), float(accepted / len(found))
    )
