"""The dataset goal: taking every image to a complete, checked state."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from askbox.answers import Ask, Box, Kind, Purpose
from askbox.audit import awaiting_audit
from askbox.boxes import corners, iou
from askbox.knowledge import SAME_OBJECT_IOU
from askbox.selectors.mix import ROUNDS_QUEUED, Mix
from askbox.selectors.planner import run_of
from askbox.situation import Situation

DOUBTFUL = 0.6  # a click-made box under this score is checked before any new image
TRIES = 3  # refused boxes for one click, before its image is drawn
RELATED_IOU, REPEAT_IOU = 0.2, 0.8  # with a refused box


@dataclass(frozen=True)
class Finisher:
    situation: Situation
    mix: Mix
    click_boxes: Mapping[int, Sequence[Box]]  # of the images that have not been sent back

    def plan(self, images: list[Ask]) -> list[Ask]:
        """The surest gains first: doubtful boxes, new images, drawings, and then the other boxes.

        Our own tasks stay until they are answered, so only those within reach are made.
        """
        mix, costs = self.mix, self.mix.costs
        asked = [ask for ask in self.situation.pending if ask.kind.is_question]
        waiting = {(ask.image, ask.boxes[0].label) for ask in asked}
        unchecked = [(i, b) for i, b in self.unchecked if (i, b.label) not in waiting]
        doubtful, likely = (
            [Ask(Kind.YES_NO, i, (b,)) for i, b in unchecked if self._is_doubtful(i, b) is wanted]
            for wanted in (True, False)
        )
        seconds = ROUNDS_QUEUED * mix.seconds - costs.yes_no * len(asked)
        seconds -= self._drawing_seconds * (len(self.situation.pending) - len(asked))
        first = costs.within(doubtful, seconds)
        seconds -= costs.yes_no * len(first) + len(images) * mix.image_seconds(mix.image_kind)
        drawings = [Ask(Kind.BOXES, i, tuple(self.click_boxes[i])) for i in self.stubborn]
        drawings = drawings[: max(math.ceil(seconds / self._drawing_seconds), 0)]
        last = costs.within(likely, seconds - len(drawings) * self._drawing_seconds)
        return [
            *self._audits(),
            *sorted(first, key=run_of),
            *images,
            *drawings,
            *sorted(last, key=run_of),
        ]

    @property
    def hours_left(self) -> float:
        mix = self.mix
        untouched = len(set(self.situation.incomplete) - self.situation.skipped_images)
        sent_back = [ask.image for ask in self.situation.pending if ask.kind is Kind.BOXES]
        seen = {*self.click_boxes, *sent_back, *self.situation.skipped_images}
        unsampled = sum(
            max(len(each.clicks or ()) - len(each.confirmed), 0)
            for image, each in self.situation.known.items()
            if image not in seen
        )
        return (
            untouched * mix.finishing_seconds(mix.image_kind)
            + (len(self.unchecked) + unsampled) * mix.checking_seconds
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
        """On the other clicked images, the least certain first."""
        images = self.click_boxes.keys() - set(self.stubborn)
        boxes = [(image, box) for image in sorted(images) for box in self._open(image)]
        return sorted(boxes, key=lambda pair: pair[1].score)

    @property
    def _drawing_seconds(self) -> float:
        objects = max(self.mix.evidence.objects_per_image, 1)
        return self.mix.costs.boxing(objects, objects, objects - 1)

    def _open(self, image: int) -> list[Box]:
        confirmed = corners(self.situation.known[image].confirmed)
        boxes = self.click_boxes[image]
        settled = iou(corners(boxes), confirmed).max(1, initial=0) >= REPEAT_IOU
        return [box for box, is_settled in zip(boxes, settled, strict=True) if not is_settled]

    @cached_property
    def _skipped(self) -> dict[int, list[Box]]:
        skipped: dict[int, list[Box]] = {}
        for ask in self.situation.skipped:
            skipped.setdefault(ask.image, []).extend(ask.boxes if ask.kind.is_question else ())
        return skipped

    def _refusals(self, image: int, box: Box) -> list[float]:
        """Its overlaps with the boxes on its object that got a no, or that nobody could judge."""
        known = self.situation.known[image]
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
        """Each image of the sample, once nothing about it is in doubt."""
        now = self.situation
        busy = {*self.stubborn, *(i for i, box in self.unchecked if self._is_doubtful(i, box))}
        busy |= {ask.image for ask in now.pending}
        drawn = {image: each.drawn for image, each in now.known.items() if each.drawn is not None}
        exported = {**self.click_boxes, **drawn}
        return [
            Ask(Kind.BOXES, image, tuple(exported[image]), Purpose.AUDIT)
            for image in awaiting_audit(now, exported)
            if image not in busy and all(box.label is not None for box in exported[image])
        ]
