"""The labels of an image and of a project, merged from all the answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from askbox.core.answers import Answer, Ask, Box, Click, Kind, Purpose
from askbox.core.boxes import corners, iou
from askbox.core.groups import cut, cuts_of
from askbox.core.settings import Settings

CLICK_ZONE = 0.25  # in box sides from its centre; beyond this, a box is not the clicked object's
SAME_OBJECT_IOU = 0.5
SAME_BOX_IOU = 0.98  # allows for rounding on the way through Label Studio


class ImageState(StrEnum):
    BOXED = "boxed"
    CLICKED = "clicked"
    EMPTY = "empty"  # someone confirmed that it holds no object
    PARTIAL = "partial"
    SKIPPED = "skipped"
    UNTOUCHED = "untouched"


@dataclass
class ImageLabels:
    """All that people have said about one image."""

    drawn: tuple[Box, ...] | None = None
    clicks: tuple[Click, ...] | None = None
    confirmed: list[Box] = field(default_factory=list)  # a model's; `drawn` holds them too, if set
    denied: list[Box] = field(default_factory=list)
    reviewed: list[Box] = field(default_factory=list)  # shown for a second look
    corrections: int = 0  # second looks that changed something
    is_ground_truth: bool = False  # the drawn boxes
    unknown: tuple[int, ...] = ()  # classes that nobody looked for when boxing or clicking it
    group: str | None = None  # see ProjectLabels.groups

    @property
    def is_complete(self) -> bool:
        return self.drawn is not None or self.clicks is not None

    @property
    def objects(self) -> Sequence[Box] | Sequence[Click]:
        """The objects that people have marked, in the best form that there is."""
        return self.drawn if self.drawn is not None else self.clicks or self.confirmed

    @property
    def by_hand(self) -> list[Box]:
        """The drawn boxes, less the model's that a person only accepted."""
        return [box for box in self.drawn or () if box not in self.confirmed]

    @property
    def has_unnamed(self) -> bool:
        """Whether one of its boxes or clicks lacks a class."""
        objects = self.drawn if self.drawn is not None else self.clicks or ()
        return any(each.label is None for each in objects)


def merge_answers(answers: Iterable[Answer]) -> dict[int, ImageLabels]:
    """Merges answers, oldest first. A second look can correct drawn boxes, but no ground truth."""
    known: dict[int, ImageLabels] = defaultdict(ImageLabels)
    for answer in answers:
        image = known[answer.image]
        is_fuller = answer.is_ground_truth or len(answer.unknown) < len(image.unknown)
        if image.is_ground_truth and not (answer.kind is Kind.BOXES and is_fuller):
            continue
        if answer.kind is Kind.BOXES:
            known[answer.image] = ImageLabels(
                answer.boxes,
                confirmed=_drawn_by_nobody(answer, image),
                is_ground_truth=answer.is_ground_truth,
                unknown=answer.unknown,
            )
        elif answer.purpose is Purpose.SECOND_LOOK and image.is_complete:
            _correct(image, answer)
        elif image.drawn is not None:
            continue
        elif answer.kind is Kind.CLICKS:
            image.clicks, image.unknown = answer.clicks, answer.unknown
        else:
            image.confirmed += answer.boxes
            image.denied += answer.denied
    return dict(known)


@dataclass(frozen=True)
class ProjectLabels:
    """A project's images, and all that people have said about them."""

    classes: list[str]
    images: Sequence[int]
    answers: Sequence[Answer]  # oldest first
    settings: Settings
    skipped: Sequence[Ask] = field(default=(), kw_only=True)  # never asked again
    # The group of each image that has one, such as a video's frames. A split keeps it on one side.
    groups: Mapping[int, str] = field(default_factory=dict, kw_only=True)

    @cached_property
    def labels(self) -> dict[int, ImageLabels]:
        known = merge_answers(self.answers)
        groups = cut(self.groups, cuts_of(self.groups, self.images))
        for image, each in known.items():
            each.group = groups.get(image)
        return known

    @cached_property
    def incomplete(self) -> list[int]:
        """The images that have not been boxed or clicked."""
        return [i for i in self.images if i not in self.labels or not self.labels[i].is_complete]

    @cached_property
    def skipped_images(self) -> set[int]:
        """The images whose box or click task was skipped."""
        return {ask.image for ask in self.skipped if not ask.kind.is_question}

    @property
    def can_train(self) -> bool:
        return any(each.drawn for each in self.labels.values())

    def state_of(self, image: int) -> ImageState:
        labels = self.labels.get(image)
        if labels is None:
            return ImageState.SKIPPED if image in self.skipped_images else ImageState.UNTOUCHED
        if not labels.is_complete or labels.unknown or labels.has_unnamed:
            return ImageState.PARTIAL
        if labels.drawn:
            return ImageState.BOXED
        return ImageState.CLICKED if labels.clicks else ImageState.EMPTY


def click_of(box: Box, clicks: Sequence[Click]) -> int | None:
    """The click that marks this box's object, if one does."""
    low, high = np.reshape(box.xyxy, (2, 2))
    points = np.reshape([click.xy for click in clicks], (-1, 2))
    strays = np.linalg.norm((points - (low + high) / 2) / (high - low), axis=1)
    return int(strays.argmin()) if strays.min(initial=1) < CLICK_ZONE else None


def _drawn_by_nobody(answer: Answer, earlier: ImageLabels) -> list[Box]:
    """The accepted boxes. An audit or a new class also offers boxes that a person drew earlier."""
    if not (answer.undrawn and earlier.drawn):
        return list(answer.undrawn)
    overlaps = iou(corners(answer.undrawn), corners(earlier.by_hand)).max(1, initial=0)
    return [box for box, each in zip(answer.undrawn, overlaps, strict=True) if each < SAME_BOX_IOU]


def _correct(image: ImageLabels, answer: Answer) -> None:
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
            if image.drawn[index] in image.confirmed:
                image.confirmed.remove(image.drawn[index])
                image.confirmed += kept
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
