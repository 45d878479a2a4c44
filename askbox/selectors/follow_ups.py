"""The task sources that send clicked images back for boxes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from askbox.core.answers import Ask, Box, Kind
from askbox.core.boxes import Floats
from askbox.selectors.context import SelectionContext, TaskSource
from askbox.selectors.switches import soft_switch

BOXES_PER_CLASS = 4  # drawn ones, before clicks alone can teach a class
FOLLOW_UP_SHARE = 0.5  # of a round's time


class SoftSwitch:
    """The published rule: every image that the soft switch rejects is drawn anew."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        images = rejected(context.click_boxes(queued), context.state.settings.delta)
        return [Ask(Kind.BOXES, image) for image in images]


class NewClasses:
    """Images that show a class which has been clicked but seldom boxed."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        drawn, click_boxes = context.allocation.counts.drawn, context.click_boxes(queued)
        wanted = (BOXES_PER_CLASS * context.model.reliance - drawn).clip(min=0)
        return [Ask(Kind.BOXES, image) for image in showing_new_classes(click_boxes, wanted)]


@dataclass(frozen=True)
class Corrections:
    """The images that other sources send back, with their click-made boxes pre-drawn.

    They take a share of the round at most.
    """

    sources: tuple[TaskSource, ...]

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        allocation, click_boxes = context.allocation, context.click_boxes(queued)
        images = [ask.image for source in self.sources for ask in source.select(context, queued)]
        asks = [Ask(Kind.BOXES, i, tuple(click_boxes[i])) for i in dict.fromkeys(images)]
        room = FOLLOW_UP_SHARE * allocation.seconds / allocation.image_seconds(Kind.BOXES)
        waiting = sum(ask.kind is Kind.BOXES for ask in context.state.pending)
        return asks[: max(math.ceil(room) - waiting, 0)]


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
