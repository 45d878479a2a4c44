"""The dataset goal: taking every image to a complete, checked state."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from askbox.core.answers import Ask, Box, Kind, Purpose
from askbox.core.boxes import corners, iou
from askbox.core.labels import SAME_OBJECT_IOU
from askbox.evaluation.audit import awaiting_audit
from askbox.questions import boxes as box_question
from askbox.questions.pricing import within
from askbox.selectors.allocation import ROUNDS_QUEUED, TaskAllocation
from askbox.selectors.context import SelectionContext, TaskSource
from askbox.selectors.questions import run_of
from askbox.selectors.state import LoopState

DOUBTFUL = 0.6  # a click-made box under this score is checked before any new image
TRIES = 3  # refused boxes for one click, before its image is drawn
RELATED_IOU, REPEAT_IOU = 0.2, 0.8  # with a refused box


@dataclass(frozen=True)
class Finishing:
    """Another source's new images, among the checks and audits of the images that were clicked."""

    new_images: TaskSource

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        state = replace(context.state, pending=[*context.state.pending, *queued])
        finisher = DatasetFinisher(state, context.allocation, context.click_boxes(queued))
        return finisher.plan(self.new_images.select(context, queued))


@dataclass(frozen=True)
class DatasetFinisher:
    state: LoopState
    allocation: TaskAllocation
    click_boxes: Mapping[int, Sequence[Box]]  # of the images that have not been sent back

    def plan(self, images: list[Ask]) -> list[Ask]:
        """The surest gains first: doubtful boxes, new images, drawings, and then the other boxes.

        Our own tasks stay until they are answered, so only those within reach are made.
        """
        allocation, costs = self.allocation, self.allocation.costs
        asked = [ask for ask in self.state.pending if ask.kind.is_question]
        waiting = {(ask.image, ask.boxes[0].label) for ask in asked}
        unchecked = [(i, b) for i, b in self.unchecked if (i, b.label) not in waiting]
        doubtful, likely = (
            [Ask(Kind.YES_NO, i, (b,)) for i, b in unchecked if self._is_doubtful(i, b) is wanted]
            for wanted in (True, False)
        )
        seconds = ROUNDS_QUEUED * allocation.seconds - costs.yes_no * len(asked)
        seconds -= self._drawing_seconds * (len(self.state.pending) - len(asked))
        first = within(doubtful, seconds, costs)
        seconds -= costs.yes_no * len(first) + len(images) * allocation.image_seconds(
            allocation.image_kind
        )
        drawings = [Ask(Kind.BOXES, i, tuple(self.click_boxes[i])) for i in self.stubborn]
        drawings = drawings[: max(math.ceil(seconds / self._drawing_seconds), 0)]
        last = within(likely, seconds - len(drawings) * self._drawing_seconds, costs)
        return [
            *self._audits(),
            *sorted(first, key=run_of),
            *images,
            *drawings,
            *sorted(last, key=run_of),
        ]

    @property
    def hours_left(self) -> float:
        allocation = self.allocation
        untouched = len(set(self.state.incomplete) - self.state.skipped_images)
        sent_back = [ask.image for ask in self.state.pending if ask.kind is Kind.BOXES]
        seen = {*self.click_boxes, *sent_back, *self.state.skipped_images}
        unsampled = sum(
            max(len(each.clicks or ()) - len(each.confirmed), 0)
            for image, each in self.state.labels.items()
            if image not in seen
        )
        return (
            untouched * allocation.finishing_seconds(allocation.image_kind)
            + (len(self.unchecked) + unsampled) * allocation.checking_seconds
            + (len(self.stubborn) + len(sent_back)) * self._drawing_seconds
        ) / 3600

    @cached_property
    def stubborn(self) -> list[int]:
        """Images with a click for which the model has no other box to offer."""
        return [
            image
            for image in self.click_boxes
            for overlaps in [[self._refusals(image, box) for box in self._open(image)]]
            if any(len(each) >= TRIES or max(each, default=0) >= REPEAT_IOU for each in overlaps)
        ]

    @cached_property
    def unchecked(self) -> list[tuple[int, Box]]:
        """The click-made boxes that nobody has confirmed, the least certain first."""
        images = self.click_boxes.keys() - set(self.stubborn)
        boxes = [(image, box) for image in sorted(images) for box in self._open(image)]
        return sorted(boxes, key=lambda pair: pair[1].score)

    @property
    def _drawing_seconds(self) -> float:
        objects = max(self.allocation.stats.objects_per_image, 1)
        return box_question.seconds(self.allocation.costs, objects, objects, objects - 1)

    def _open(self, image: int) -> list[Box]:
        confirmed = corners(self.state.labels[image].confirmed)
        boxes = self.click_boxes[image]
        settled = iou(corners(boxes), confirmed).max(1, initial=0) >= REPEAT_IOU
        return [box for box, is_settled in zip(boxes, settled, strict=True) if not is_settled]

    @cached_property
    def _skipped(self) -> dict[int, list[Box]]:
        skipped: dict[int, list[Box]] = {}
        for ask in self.state.skipped:
            skipped.setdefault(ask.image, []).extend(ask.boxes if ask.kind.is_question else ())
        return skipped

    def _refusals(self, image: int, box: Box) -> list[float]:
        """A box's IoU with each earlier box on its object that got a no or was skipped."""
        known = self.state.labels[image]
        refused = [*known.denied, *self._skipped.get(image, ())]
        refused = [each for each in refused if each.label in (box.label, None)]
        overlaps = iou(corners([box]), corners(refused))[0]
        # A refused box that lies better on a neighbour was that neighbour's.
        best = iou(corners(self.click_boxes[image]), corners(refused)).max(0, initial=0)
        return overlaps[
            (overlaps >= RELATED_IOU) & (overlaps >= best.clip(max=SAME_OBJECT_IOU))
        ].tolist()

    def _is_doubtful(self, image: int, box: Box) -> bool:
        return box.score < DOUBTFUL or bool(self._refusals(image, box))

    def _audits(self) -> list[Ask]:
        """An audit for each image of the sample that has no box in doubt."""
        now = self.state
        busy = {*self.stubborn, *(i for i, box in self.unchecked if self._is_doubtful(i, box))}
        busy |= {ask.image for ask in now.pending}
        drawn = {image: each.drawn for image, each in now.labels.items() if each.drawn is not None}
        exported = {**self.click_boxes, **drawn}
        return [
            Ask(Kind.BOXES, image, tuple(exported[image]), Purpose.AUDIT)
            for image in awaiting_audit(now, exported)
            if image not in busy and all(box.label is not None for box in exported[image])
        ]
