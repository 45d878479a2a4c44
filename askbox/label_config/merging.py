"""Choosing among several people's answers to one task."""

import math
from collections.abc import Sequence

import numpy as np

from askbox.core.answers import Answer, Kind
from askbox.core.boxes import match

SAME_IOU = 0.5
SAME_CLICK = 0.1  # of the image's sides


def winner(answers: Sequence[Answer], is_ground_truth: Sequence[bool]) -> int:
    """The index of the ground truth, or else of the answer that agrees best with the rest.

    Ties go to the last. An image stays empty only if nobody has marked an object in it.
    """
    support = [round(sum(agreement(a, b) for b in answers), 6) for a in answers]

    def rank(i: int) -> tuple[bool, bool, float, int]:
        answer, is_truth = answers[i], is_ground_truth[i]
        is_empty = not (answer.kind.is_question or answer.boxes or answer.clicks)
        return is_truth, not is_empty, 0 if is_truth else support[i], i

    return max(range(len(answers)), key=rank)


def agreement(a: Answer, b: Answer) -> float:
    """From 0 to 1: the same verdict, or the share of all their objects that both marked alike."""
    if a is b or a.kind.is_question:
        return float((a.boxes, a.denied) == (b.boxes, b.denied))
    if a.kind is not b.kind:
        return 0.0
    if a.kind is Kind.BOXES:
        marked = len(a.boxes) + len(b.boxes)
        shared = sum(i is not None for i in match(a.boxes, b.boxes, SAME_IOU))
    else:
        marked, shared, free = len(a.clicks) + len(b.clicks), 0, list(b.clicks)
        for click in a.clicks:
            gaps = [math.dist(click.xy, c.xy) if c.label == click.label else 1 for c in free]
            if min(gaps, default=1) < SAME_CLICK:
                shared += 1
                free.pop(int(np.argmin(gaps)))
    return 2 * shared / marked if marked else 1.0
