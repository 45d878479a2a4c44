"""Sorting one image's detections into right ones, misses, false alarms and confused classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from askbox.core.answers import Box
from askbox.core.boxes import LIKELY, corners, distinct, iou
from askbox.evaluation.stats import match_predrawn

MATCH_IOU = 0.5
NEAR_IOU = 0.2  # a box that overlaps an object less than this has nothing to do with it


class Verdict(StrEnum):
    RIGHT = "right"
    MISS = "miss"
    FALSE_ALARM = "false_alarm"
    CONFUSED = "confused"


@dataclass(frozen=True)
class Comparison:
    """A labelled object, a detection, or both.

    A miss may have a `found` box: the model's nearest try, which is too faint or badly placed.
    Likewise, a false alarm may have a `truth`: the object that it overlaps but does not count for.
    """

    verdict: Verdict
    truth: Box | None
    found: Box | None

    @property
    def cell(self) -> tuple[int | None, int | None]:
        """Its place in a confusion matrix: the true label and the detected one, or None."""
        truth = None if self.verdict is Verdict.FALSE_ALARM else self.truth
        found = None if self.verdict is Verdict.MISS else self.found
        return truth.label if truth else None, found.label if found else None

    @property
    def overlap(self) -> float:
        """The IoU of the two boxes; 0 unless there are two."""
        if self.truth is None or self.found is None:
            return 0.0
        return float(iou(corners([self.truth]), corners([self.found]))[0, 0])


def kept_detections(detections: Sequence[Box], thresholds: Mapping[int, float]) -> list[Box]:
    """Those that a user of the model would see, the most confident first."""
    passed = [box for box in detections if box.score >= thresholds.get(box.label or 0, LIKELY)]
    return sorted(distinct(passed), key=lambda box: -box.score)


def compare(
    detections: Sequence[Box], truth: Sequence[Box], thresholds: Mapping[int, float]
) -> list[Comparison]:
    """Each object and each kept detection counts once. `thresholds` are scores, by label.

    An object without a class is left out, together with the detection that fits it.
    """
    kept = kept_detections(detections, thresholds)
    matches = match_predrawn(kept, truth, MATCH_IOU)
    named = [box for box in truth if box.label is not None]
    comparisons = []
    for box, place in zip(kept, matches, strict=True):
        if place is None:
            comparisons.append(Comparison(Verdict.FALSE_ALARM, _nearest(box, named), box))
        elif truth[place].label is not None:
            verdict = Verdict.RIGHT if truth[place].label == box.label else Verdict.CONFUSED
            comparisons.append(Comparison(verdict, truth[place], box))
    used = {box for box, place in zip(kept, matches, strict=True) if place is not None}
    spare = [box for box in detections if box not in used]
    for place in sorted(set(range(len(truth))) - set(matches)):
        if truth[place].label is not None:
            comparisons.append(
                Comparison(Verdict.MISS, truth[place], _best_try(truth[place], spare))
            )
    return comparisons


def _nearest(box: Box, others: Sequence[Box]) -> Box | None:
    overlaps = iou(corners([box]), corners(others))[0]
    return others[int(overlaps.argmax())] if overlaps.max(initial=0) >= NEAR_IOU else None


def _best_try(missed: Box, detections: Sequence[Box]) -> Box | None:
    """The most confident detection that fits the object, or else the nearest of its class."""
    overlaps = iou(corners([missed]), corners(detections))[0]
    fitting = [box for box, each in zip(detections, overlaps, strict=True) if each >= MATCH_IOU]
    if fitting:
        return max(fitting, key=lambda box: box.score)
    return _nearest(missed, [box for box in detections if box.label == missed.label])
