"""The rules that choose which of the model's boxes a box task starts with."""

from dataclasses import replace

import numpy as np

from askbox.core.answers import Kind
from askbox.evaluation.stats import Predrawing
from askbox.selectors.allocation import TaskAllocation
from askbox.selectors.gain import worth


def never_predraw(allocation: TaskAllocation) -> Predrawing | None:
    return None


def predraw_to_save_time(allocation: TaskAllocation) -> Predrawing | None:
    return allocation.stats.predrawing


def predraw_to_teach_most(allocation: TaskAllocation) -> Predrawing | None:
    """Leaves out the classes whose drawn boxes are worth the time. They teach tighter edges."""
    counts, full = allocation.counts, allocation.stats.predrawing
    if full is None:
        return None
    order = np.argsort(worth(counts.examples) * (counts.accepted_worth - 1), kind="stable")
    shares = counts.per_image[order] / counts.per_image.sum()
    return max(
        (full.without(order[:n].tolist(), float(shares[n:].sum())) for n in range(len(order) + 1)),
        key=lambda each: replace(allocation, predrawing=each).gain_per_second(Kind.BOXES),
    )
