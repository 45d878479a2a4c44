"""Which of the boxes that a search has found are worth a question."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from askbox.core.answers import Box, Kind
from askbox.core.boxes import corners, iou
from askbox.core.labels import SAME_OBJECT_IOU
from askbox.selectors.state import LoopState

REPEAT_IOU, REPEAT_SCORE = 0.8, 0.9  # see `repeats_last`


def settled_boxes(state: LoopState, label: int) -> dict[int, list[Box]]:
    """By image, the boxes that need no question about this class.

    A box that was refused as another class is not among them: it may well be this one.
    """
    settled: dict[int, list[Box]] = defaultdict(list)
    for answer in state.answers:
        if answer.kind.is_question:
            settled[answer.image] += answer.boxes
            settled[answer.image] += [box for box in answer.denied if box.label in (label, None)]
    for ask in (*state.pending, *state.skipped):
        if ask.kind is Kind.CLASS or (ask.kind is Kind.YES_NO and ask.boxes[0].label == label):
            settled[ask.image] += ask.boxes
    return settled


def is_unsettled(image: int, box: Box, settled: Mapping[int, Sequence[Box]]) -> bool:
    return bool((iou(corners([box]), corners(settled.get(image, ()))) < SAME_OBJECT_IOU).all())


def repeats_last(boxes: Sequence[Box]) -> list[int]:
    """The indices of boxes from many images, best first, except that repeats follow all others.

    A fixed camera shows one object in frame after frame. So a box is taken for a repeat if a
    better one has the same place in its image, and nearly the same score.
    """
    xyxy, scores = corners(boxes), np.array([box.score for box in boxes])
    firsts: list[int] = []
    repeats: list[int] = []
    for i in np.argsort(-scores, kind="stable").tolist():
        is_there = iou(xyxy[i : i + 1], xyxy[firsts])[0] >= REPEAT_IOU
        is_repeat = (is_there & (scores[i] >= REPEAT_SCORE * scores[firsts])).any()
        (repeats if is_repeat else firsts).append(i)
    return firsts + repeats
