"""What the fine-tuned detector is to predict on an image: people's answers, or else a teacher's.

Each of the teacher's detections counts as an object as far as it is sure, and the rest of the image
as background.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from askbox.core.answers import Box
from askbox.core.boxes import Detections, Floats, corners
from askbox.core.labels import SAME_OBJECT_IOU, ImageLabels
from askbox.detector.heads.examples import MODEL_MADE

MIN_CHANCE = 0.05  # of being an object; a fainter detection counts as background
MIN_TYPICAL_SCORE = 0.4  # or a pool with few objects would have its best false alarms taught


@dataclass(frozen=True)
class Targets:
    xyxy: Floats  # (N, 4)
    classes: Floats  # (N, classes) each row sums to 1, or to 0 where nobody gave a class
    chances: Floats  # (N,) of being an object; 0 marks a place about which nothing is known
    box_weights: Floats  # (N,) how far to trust the sides
    is_answered: NDArray[np.bool_]  # (N,) a person, not the teacher, vouches for it

    @classmethod
    def answered(cls, boxes: Sequence[Box], by_hand: Sequence[Box], classes: int) -> Self:
        named = [[box.label == label for label in range(classes)] for box in boxes]
        return cls(
            corners(boxes),
            np.array(named, dtype=float).reshape(-1, classes),
            np.ones(len(boxes)),
            np.array([1 if box in by_hand else MODEL_MADE for box in boxes]),
            np.ones(len(boxes), dtype=bool),
        )

    @classmethod
    def taught(cls, found: Detections, typical_score: float) -> Self:
        total = found.scores.sum(1)
        chances = (total / typical_score).clip(max=1) ** 2
        kept = chances >= MIN_CHANCE
        return cls(
            found.xyxy[kept],
            found.scores[kept] / total[kept, None],
            chances[kept],
            np.full(kept.sum(), MODEL_MADE),
            np.zeros(kept.sum(), dtype=bool),
        )

    @classmethod
    def unknown(cls, boxes: Sequence[Box], classes: int) -> Self:
        nothing = np.zeros(len(boxes))
        return cls(corners(boxes), np.zeros((len(boxes), classes)), nothing, nothing, nothing > 0)

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))


def all_objects(labels: ImageLabels, click_boxes: Sequence[Box]) -> Sequence[Box] | None:
    """Every object of an image, or None if some may have no box."""
    if labels.unknown:
        return None
    if labels.drawn is not None:
        return labels.drawn
    is_boxed = labels.clicks is not None and len(click_boxes) == len(labels.clicks)
    return click_boxes if is_boxed else None


def corrected(
    found: Detections, typical_score: float, labels: ImageLabels, click_boxes: Sequence[Box]
) -> Targets:
    """The teacher's detections on a partly labelled image, overruled by the answers.

    A refused box may have been an object with bad sides, so it counts as unknown.
    """
    classes = found.scores.shape[1]
    objects = labels.drawn if labels.drawn is not None else click_boxes or labels.confirmed
    others = found.without([*objects, *labels.denied], SAME_OBJECT_IOU)
    return (
        Targets.answered(objects, labels.by_hand, classes)
        + Targets.unknown(labels.denied, classes)
        + Targets.taught(others, typical_score)
    )


def typical_score_of(found: Mapping[int, Detections], objects_per_image: float) -> float:
    """The teacher's score for a typical object."""
    scores = np.concatenate([[0.0], *(each.scores.sum(1) for each in found.values())])
    best = np.sort(scores)[::-1][: max(round(objects_per_image * len(found)), 1)]
    return max(float(best.mean()), MIN_TYPICAL_SCORE)
