"""What askbox asks people, and what they answer.

Every coordinate in askbox is a fraction of the upright image, from 0 to 1. A label is an index
into the project's classes, and an image is an integer id.
"""

from dataclasses import dataclass, replace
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


class Purpose(StrEnum):
    LEARN = "learn"
    SECOND_LOOK = "second_look"  # a question that may correct a completely labelled image
    AUDIT = "audit"  # a box task that shows what would be exported
    NEW_CLASS = "new_class"  # a box task on an image that was labelled before a class was added
    VALIDATE = "validate"  # an empty box task on an image that was drawn at random


class Provenance(StrEnum):
    """Where a box came from."""

    DRAWN = "drawn"
    CLICK = "click"
    CONFIRMED = "confirmed"
    PREDICTED = "predicted"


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
    purpose: Purpose = Purpose.LEARN
    shortlist: tuple[int, ...] = ()  # the likeliest answers to a class question
    tiles: tuple[Ask, ...] = ()  # yes/no questions about one class that share a page

    @property
    def parts(self) -> tuple[Ask, ...]:
        return self.tiles or (self,)

    def answered(self, label: int | None, is_confirmed: bool) -> Answer:
        """The answer to a question about one box, which confirms or denies this class for it."""
        judged = (Box(self.boxes[0].xyxy, label),)
        answer = Answer(self.kind, self.image, purpose=self.purpose)
        if not is_confirmed:
            return replace(answer, denied=judged)
        return replace(
            answer, boxes=judged, relabelled=int(self.boxes[0].label not in (label, None))
        )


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
    relabelled: int = 0  # the model's boxes that needed only another class, where that is known
    purpose: Purpose = Purpose.LEARN
    audited: tuple[Box, ...] = ()  # what an audit showed
    seconds: float | None = None  # by the annotator's own clock
    is_ground_truth: bool = False
    unknown: tuple[int, ...] = ()  # classes that were added later, so that nobody looked for them
    is_imported: bool = False  # it came with a dataset, and took the team no time
    undrawn: tuple[Box, ...] = ()  # those of `boxes` whose sides are as they were offered
