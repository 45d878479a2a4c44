"""Which clicked images should come back for boxes."""

from collections.abc import Mapping, Sequence

import numpy as np

from askbox.answers import Box
from askbox.boxes import Floats
from askbox.selectors.switches import soft_switch

BOXES_PER_CLASS = 4  # drawn ones, before clicks alone can teach a class


def rejected(click_boxes: Mapping[int, Sequence[Box]], delta: float) -> list[int]:
    """The images that the soft switch rejects, the least confident first."""
    confidences = {image: [box.score for box in boxes] for image, boxes in click_boxes.items()}
    images = [image for image, each in confidences.items() if soft_switch(each, delta)]
    return sorted(images, key=lambda image: sum(confidences[image]) / len(confidences[image]))


def showing_new_classes(click_boxes: Mapping[int, Sequence[Box]], wanted: Floats) -> list[int]:
    """A few images that hold `wanted` objects of each class, among as few others as can be.

    A click says nothing of size, so a class that was only clicked never gets right boxes.
    """
    counts = {
        image: np.bincount([b.label for b in boxes if b.label is not None], minlength=len(wanted))
        for image, boxes in click_boxes.items()
    }
    chosen: list[int] = []
    while useful := {
        image: np.minimum(each, wanted).sum() / each.sum()
        for image, each in counts.items()
        if each[wanted >= 1].any()
    }:
        chosen.append(max(useful, key=useful.__getitem__))
        wanted = (wanted - counts.pop(chosen[-1])).clip(min=0)
    return chosen
