"""What the boxed images say of the model, each judged by a member that never saw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from askbox.answers import Box
from askbox.boxes import Detections, match
from askbox.selectors.costs import Costs

MIN_PREDRAWN_PRECISION = 1 / 3  # whatever the arithmetic, deleting box after box wears people out
MIN_PREDRAWN_SAVING = 0.1  # of the time to draw everything
IMAGINED_MISSES = 2  # a handful of objects, all found, does not promise a perfect recall


@dataclass(frozen=True)
class Evidence:
    map50: float | None  # None while too few images are boxed to hold any out
    objects_per_image: float
    classes_per_image: float
    sure: float = 0.5  # the score from which a detection is worth pre-drawing
    predrawn: float = 0.0  # boxes per image at that score; 0 when pre-drawing does not help
    accepted: float = 0.0  # how many of those are right
    click_iou: float = 0.0  # the mean IoU of click-made boxes; 0 until measured
    click_right: float = 0.0  # the share of them that a person would accept
    error: float = 0.0  # the standard error of map50
    ap50: Mapping[int, float] = field(default_factory=dict)  # by label


def predrawing(
    found: Mapping[int, Detections], truth: Mapping[int, Sequence[Box]], costs: Costs
) -> tuple[float, float, float] | None:
    """The score that saves most time, with boxes shown and right per image; None if none helps."""
    ranked = []
    for image, detections in found.items():
        guesses = detections.confident(0)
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
    accepted = right[best] * objects / (objects + IMAGINED_MISSES)
    return ranked[best][0], float(shown[best] / len(found)), float(accepted / len(found))
