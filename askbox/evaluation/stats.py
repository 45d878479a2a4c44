"""The statistics that cross-validation over the boxed images gives."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from askbox.core.answers import Box
from askbox.core.boxes import RIGHT_IOU, Detections, distinct, match
from askbox.core.costs import Costs

MIN_PREDRAWN_PRECISION = 1 / 3  # whatever the arithmetic, deleting box after box wears people out
MIN_PREDRAWN_SAVING = 0.1  # of the time to draw everything
PRIOR_MISSES = 2  # a handful of objects, all found, does not promise a perfect recall
Z90 = 1.645  # standard errors from the middle of a 90% interval to its ends


@dataclass(frozen=True)
class Predrawing:
    """What to expect from drawing the model's boxes into a box task."""

    min_score: float  # the raw score from which a detection is worth showing
    shown: float  # boxes per image at that score
    accepted: float  # how many of those are right
    relabelled: float = 0  # how many fit an object of another class
    left_out: frozenset[int] = frozenset()  # classes whose boxes are not shown

    def without(self, labels: Iterable[int], share_left: float) -> Predrawing:
        """Leaves these classes out. The others hold `share_left` of the objects."""
        return Predrawing(
            self.min_score,
            share_left * self.shown,
            share_left * self.accepted,
            share_left * self.relabelled,
            frozenset(labels),
        )


@dataclass(frozen=True)
class Estimate:
    """The mAP at IoU 0.5 to expect on new images, with its 90% interval, in points."""

    map50: float
    low: float
    high: float
    drift: float = 0.0  # the part of `error` that allows for new images unlike the pool

    @property
    def error(self) -> float:
        """The standard error."""
        return (self.high - self.low) / (2 * Z90)

    @property
    def noise(self) -> float:
        """The standard error for comparing rounds, which all drift alike."""
        return math.sqrt(max(self.error**2 - self.drift**2, 0))

    def __str__(self) -> str:
        return f"{self.map50:.1f} (90% interval: {self.low:.1f} to {self.high:.1f})"


@dataclass(frozen=True)
class ValidationStats:
    objects_per_image: float
    classes_per_image: float
    predrawing: Predrawing | None = None  # None where pre-drawn boxes would save no time
    click_iou: float = 0.0  # the mean IoU of click-made boxes; 0 until measured
    click_right: float = 0.0  # the share of them that a person would accept
    ap50: Mapping[int, float] = field(default_factory=dict)  # by label; estimated as `estimate` is
    scaling: tuple[float, float] = (1.0, 0.0)  # the slope and offset that calibrate the scores
    estimate: Estimate | None = None  # the figure that people see; None until the data can say
    # By label: the calibrated score with the best F1. A class that is absent uses LIKELY.
    thresholds: Mapping[int, float] = field(default_factory=dict)


def match_predrawn(
    shown: Sequence[Box], truth: Sequence[Box], threshold: float = RIGHT_IOU
) -> list[int | None]:
    """The object that each pre-drawn box is kept for, or None. Boxes of its class go first."""
    matches = match(shown, truth, threshold)
    spare = [place for place, found in enumerate(matches) if found is None]
    missed = sorted(set(range(len(truth))) - set(matches))
    whatever_the_class = match(
        [Box(shown[place].xyxy, None) for place in spare],
        [Box(truth[place].xyxy, None) for place in missed],
        threshold,
    )
    for place, found in zip(spare, whatever_the_class, strict=True):
        matches[place] = None if found is None else missed[found]
    return matches


def predrawing(
    found: Mapping[int, Detections], truth: Mapping[int, Sequence[Box]], costs: Costs
) -> Predrawing | None:
    """At the score that saves most time; None if no score saves enough."""
    ranked = []  # each box's score, whether it is kept, and whether its class is right too
    for image, detections in found.items():
        guesses = distinct(detections.confident(0))
        for box, i in zip(guesses, match_predrawn(guesses, truth[image]), strict=True):
            is_right = i is not None and truth[image][i].label == box.label
            ranked.append((box.score, i is not None, is_right))
    ranked.sort(reverse=True)
    kept, right = np.reshape(ranked, (-1, 3))[:, 1:].cumsum(0).T
    shown = np.arange(1, len(ranked) + 1)
    saving = kept * costs.draw - (kept - right) * costs.pick - shown * costs.check
    saving *= kept >= MIN_PREDRAWN_PRECISION * shown
    objects = sum(map(len, truth.values()))
    if saving.max(initial=0) <= MIN_PREDRAWN_SAVING * costs.draw * objects:
        return None
    best = int(saving.argmax())
    per_image = objects / (objects + PRIOR_MISSES) / len(found)
    return Predrawing(
        min_score=ranked[best][0],
        shown=float(shown[best] / len(found)),
        accepted=float(right[best] * per_image),
        relabelled=float((kept - right)[best] * per_image),
    )
