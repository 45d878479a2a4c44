"""Merging all the answers about an image."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from askbox.answers import Answer, Box, Click, Kind, Purpose
from askbox.boxes import corners, iou

CLICK_ZONE = 0.25  # in box sides from its centre; beyond this, a box is not the clicked object's
SAME_OBJECT_IOU = 0.5


@dataclass
class Knowledge:
    """All that people have said about one image."""

    drawn: tuple[Box, ...] | None = None
    clicks: tuple[Click, ...] | None = None
    confirmed: list[Box] = field(default_factory=list)
    denied: list[Box] = field(default_factory=list)
    reviewed: list[Box] = field(default_factory=list)  # shown for a second look
    corrections: int = 0  # second looks that changed something
    is_ground_truth: bool = False  # the drawn boxes

    @property
    def is_complete(self) -> bool:
        return self.drawn is not None or self.clicks is not None


def gather(answers: Iterable[Answer]) -> dict[int, Knowledge]:
    """Merges answers, oldest first. A second look can correct drawn boxes, but no ground truth."""
    known: dict[int, Knowledge] = defaultdict(Knowledge)
    for answer in answers:
        image = known[answer.image]
        if image.is_ground_truth and not (answer.kind is Kind.BOXES and answer.is_ground_truth):
            continue
        if answer.kind is Kind.BOXES:
            known[answer.image] = Knowledge(answer.boxes, is_ground_truth=answer.is_ground_truth)
        elif answer.purpose is Purpose.SECOND_LOOK and image.is_complete:
            _correct(image, answer)
        elif image.drawn is not None:
            continue
        elif answer.kind is Kind.CLICKS:
            image.clicks = answer.clicks
        else:
            image.confirmed += answer.boxes
            image.denied += answer.denied
    return dict(known)


def click_of(box: Box, clicks: Sequence[Click]) -> int | None:
    """The click that marks this box's object, if one does."""
    low, high = np.reshape(box.xyxy, (2, 2))
    points = np.reshape([click.xy for click in clicks], (-1, 2))
    strays = np.linalg.norm((points - (low + high) / 2) / (high - low), axis=1)
    return int(strays.argmin()) if strays.min(initial=1) < CLICK_ZONE else None


def _correct(image: Knowledge, answer: Answer) -> None:
    """A class question relabels or removes an object. A yes adds one that was missed."""
    (box,) = answer.boxes + answer.denied
    before = image.drawn, image.clicks
    image.reviewed.append(box)
    if image.drawn is not None:
        overlaps = iou(corners([box]), corners(image.drawn))[0]
        is_there = overlaps.max(initial=0) >= SAME_OBJECT_IOU
        if is_there and answer.kind is Kind.CLASS:
            index = int(overlaps.argmax())
            kept = [replace(image.drawn[index], label=box.label)] if answer.boxes else []
            image.drawn = (*image.drawn[:index], *kept, *image.drawn[index + 1 :])
        elif answer.boxes and not is_there and answer.kind is Kind.YES_NO:
            image.drawn += (box,)
            image.confirmed.append(box)
    elif answer.denied:  # the click stays, since it may be the box that was wrong
        image.denied.append(box)
    else:
        clicks = list(image.clicks or ())
        clicked = click_of(box, clicks)
        if clicked is not None and answer.kind is Kind.CLASS:
            clicks[clicked] = replace(clicks[clicked], label=box.label)
        elif clicked is None and answer.kind is Kind.YES_NO:
            x0, y0, x1, y1 = box.xyxy
            clicks.append(Click(((x0 + x1) / 2, (y0 + y1) / 2), box.label))
        image.clicks = tuple(clicks)
        image.confirmed.append(box)
    image.corrections += (image.drawn, image.clicks) != before
