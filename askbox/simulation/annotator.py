"""A simulated annotator: answers from ground truth, with the noise of a person."""

from collections.abc import Mapping, Sequence

import numpy as np

from askbox.answers import Answer, Ask, Box, Click, Kind
from askbox.boxes import corners, iou, match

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
            matches = match(ask.boxes, truth, threshold)
            kept = {
                i: Box(box.xyxy, box.label)
                for box, i in zip(ask.boxes, matches, strict=True)
                if i is not None
            }
            boxes = tuple(kept.get(i, box) for i, box in enumerate(truth))
            return Answer(ask.kind, ask.image, boxes, predrawn=len(ask.boxes), accepted=len(kept))

        (shown,) = ask.boxes
        asked = shown.label if ask.kind is Kind.YES_NO else None
        eligible = [box for box in truth if asked in (box.label, None)]
        overlaps = iou(corners([shown]), corners(eligible))[0]
        if overlaps.max(initial=0) < threshold:
            return Answer(ask.kind, ask.image, denied=(Box(shown.xyxy, asked),))
        return Answer(
            ask.kind, ask.image, boxes=(Box(shown.xyxy, eligible[overlaps.argmax()].label),)
        )

    def click(self, box: Box) -> Click:
        low, high = np.reshape(box.xyxy, (2, 2))
        x, y = self.random.normal((low + high) / 2, CLICK_NOISE * (high - low)).clip(0, 1).tolist()
        return Click((x, y), box.label)
