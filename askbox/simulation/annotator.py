"""A simulated annotator: answers from ground truth, with the noise of a person."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from askbox.core.answers import Answer, Ask, Box, Click, Kind, Purpose
from askbox.core.boxes import click_near_centre, corners, iou
from askbox.evaluation.stats import match_predrawn

RIGHT_IOU_RANGE = (0.5, 0.7)  # where a person draws the line, anew for each question
CLICK_NOISE = 0.07  # standard deviation, in box sides


class Annotator:
    def __init__(self, objects: Mapping[int, Sequence[Box]], seed: int | Sequence[int]) -> None:
        self.objects = objects
        self.random = np.random.default_rng(seed)

    def answer(self, ask: Ask) -> Answer:
        truth = self.objects[ask.image]
        if ask.kind is Kind.CLICKS:
            return Answer(ask.kind, ask.image, clicks=tuple(self.click(box) for box in truth))
        threshold = self.random.uniform(*RIGHT_IOU_RANGE)
        if ask.kind is Kind.BOXES:
            matches = match_predrawn(ask.boxes, truth, threshold)
            kept = {i: box for box, i in zip(ask.boxes, matches, strict=True) if i is not None}
            accepted = sum(box.label == truth[i].label for i, box in kept.items())
            boxes = tuple(Box(kept.get(i, box).xyxy, box.label) for i, box in enumerate(truth))
            answer = Answer(
                ask.kind,
                ask.image,
                boxes,
                predrawn=len(ask.boxes),
                accepted=accepted,
                relabelled=len(kept) - accepted,
                undrawn=tuple(boxes[i] for i, box in kept.items() if box.label == truth[i].label),
            )
            if ask.purpose in (Purpose.AUDIT, Purpose.VALIDATE):
                return replace(answer, purpose=ask.purpose, audited=ask.boxes)
            return answer

        (shown,) = ask.boxes
        asked = shown.label if ask.kind is Kind.YES_NO else None
        eligible = [box for box in truth if asked in (box.label, None)]
        overlaps = iou(corners([shown]), corners(eligible))[0]
        found = overlaps.max(initial=0) >= threshold
        return _verdict(ask, eligible[overlaps.argmax()].label if found else None)

    def click(self, box: Box) -> Click:
        return click_near_centre(box, CLICK_NOISE, self.random)


class CarelessAnnotator(Annotator):
    """Gets a share of all decisions wrong: a yes or no, a class, or one object of an image.

    A wrong object has another class or, as often as any one class, is left out.
    """

    def __init__(
        self,
        objects: Mapping[int, Sequence[Box]],
        seed: int | Sequence[int],
        classes: int,
        wrong: float,
    ) -> None:
        super().__init__(objects, seed)
        self.classes, self.wrong = classes, wrong

    def answer(self, ask: Ask) -> Answer:
        right = super().answer(ask)
        if ask.kind.is_question:
            choices = [ask.boxes[0].label] if ask.kind is Kind.YES_NO else range(self.classes)
            return _verdict(
                ask, self._decide(right.boxes[0].label if right.boxes else None, choices)
            )
        boxes = [replace(b, label=self._decide(b.label, range(self.classes))) for b in right.boxes]
        clicks = [
            replace(c, label=self._decide(c.label, range(self.classes))) for c in right.clicks
        ]
        boxes = [box for box in boxes if box.label is not None]
        accepted = min(right.accepted, len(boxes))
        return replace(
            right,
            boxes=tuple(boxes),
            clicks=tuple(click for click in clicks if click.label is not None),
            accepted=accepted,
            undrawn=tuple(box for box in right.undrawn if box in boxes),
            relabelled=min(right.relabelled, len(boxes) - accepted),
        )

    def _decide(self, right: int | None, choices: Sequence[int | None]) -> int | None:
        if self.random.random() >= self.wrong:
            return right
        others = [choice for choice in (*choices, None) if choice != right]
        return others[self.random.integers(len(others))]


def _verdict(ask: Ask, label: int | None) -> Answer:
    """The answer to a question that names this class, or none."""
    if label is None:
        return ask.answered(ask.boxes[0].label if ask.kind is Kind.YES_NO else None, False)
    return ask.answered(label, True)
