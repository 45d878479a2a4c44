"""What askbox asks people, and what they answer.

Every coordinate in askbox is a fraction of the upright image, from 0 to 1. A label is an index
into the project's classes, and an image is an integer id.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

Xyxy = tuple[float, float, float, float]


class Kind(StrEnum):
    BOXES = "boxes"
    CLICKS = "clicks"
    YES_NO = "yes_no"  # the papers' type 1
    CLASS = "class"  # the papers' type 2

    @property
    def is_question(self) -> bool:
        return self in (Kind.YES_NO, Kind.CLASS)


class Provenance(StrEnum):
    """Where a box came from."""

    DRAWN = "drawn"
    CLICK = "click"
    CONFIRMED = "confirmed"


@dataclass(frozen=True)
class Box:
    xyxy: Xyxy
    label: int | None  # None: an object whose class nobody gave
    score: float = 1.0


@dataclass(frozen=True)
class Click:
    xy: tuple[float, float]
    label: int | None


@dataclass(frozen=True)
class Ask:
    """One task. `boxes` holds a question's single box, or a box task's pre-drawn ones."""

    kind: Kind
    image: int
    boxes: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Answer:
    """A submitted task. A box or click answer covers every object in its image."""

    kind: Kind
    image: int
    boxes: tuple[Box, ...] = ()  # drawn or confirmed
    clicks: tuple[Click, ...] = ()
    denied: tuple[Box, ...] = ()  # not this class; with no label, not any class
    predrawn: int = 0  # boxes that the model offered
    accepted: int = 0  # how many of those were kept untouched


@dataclass
class Knowledge:
    """All that people have said about one image."""

    drawn: tuple[Box, ...] | None = None
    clicks: tuple[Click, ...] | None = None
    confirmed: list[Box] = field(default_factory=list)
    denied: list[Box] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        return self.drawn is not None or self.clicks is not None


def gather(answers: Iterable[Answer]) -> dict[int, Knowledge]:
    """Merges answers, oldest first, by image. Drawn boxes overrule everything else on it."""
    known: dict[int, Knowledge] = defaultdict(Knowledge)
    for answer in answers:
        image = known[answer.image]
        if answer.kind is Kind.BOXES:
            known[answer.image] = Knowledge(drawn=answer.boxes)
        elif image.drawn is not None:
            continue
        elif answer.kind is Kind.CLICKS:
            image.clicks = answer.clicks
        else:
            image.confirmed += answer.boxes
            image.denied += answer.denied
    return dict(known)
