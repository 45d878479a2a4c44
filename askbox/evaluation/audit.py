"""How right a set of labels is, from an audit of random images."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from askbox.core.answers import Answer, Box, Purpose
from askbox.core.boxes import match
from askbox.core.labels import ProjectLabels

AUDITED_IMAGES, MAX_AUDITED_SHARE = 40, 0.1
AUDIT_IOU = 0.5
Z = 1.96  # for 95% intervals


@dataclass(frozen=True)
class Share:
    hits: int
    total: int

    @property
    def value(self) -> float | None:
        return self.hits / self.total if self.total else None

    def __str__(self) -> str:
        """The share in percent, with its Wilson interval."""
        if self.value is None:
            return "unknown"
        middle = (self.hits + Z**2 / 2) / (self.total + Z**2)
        half = Z * math.sqrt(self.hits * (1 - self.value) + Z**2 / 4) / (self.total + Z**2)
        return f"{self.value:.0%} ({max(middle - half, 0):.0%} to {middle + half:.0%})"


@dataclass(frozen=True)
class Quality:
    images: int
    precision: Share
    recall: Share

    def __str__(self) -> str:
        return f"precision {self.precision} and recall {self.recall}, from {self.images} images"

    @classmethod
    def of(cls, images: Iterable[tuple[Sequence[Box], Sequence[Box]]]) -> Quality:
        """Compares each image's boxes with its true ones."""
        pairs = list(images)
        hits = sum(i is not None for boxes, truth in pairs for i in match(boxes, truth, AUDIT_IOU))
        given, true = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
        return cls(len(pairs), Share(hits, given), Share(hits, true))


def audit(answers: Iterable[Answer]) -> Quality:
    return Quality.of((a.audited, a.boxes) for a in answers if a.purpose is Purpose.AUDIT)


def awaiting_audit(state: ProjectLabels, images: Iterable[int]) -> list[int]:
    """Those of these images that are in a fixed random sample, and not yet audited or skipped."""
    share = min(AUDITED_IMAGES / len(state.images), MAX_AUDITED_SHARE)
    over = {answer.image for answer in state.answers if answer.purpose is Purpose.AUDIT}
    over |= {ask.image for ask in state.skipped if ask.purpose is Purpose.AUDIT}
    seed = state.settings.seed
    return [
        image
        for image in images
        if image not in over and random.Random(f"audit {seed} {image}").random() < share
    ]


def describe_audit(state: ProjectLabels) -> str | None:
    """The audit's result, in words.

    Easy images are audited first, so until the sample is complete it speaks only for those.
    """
    found = audit(state.answers)
    if not found.images:
        return None
    left = len(awaiting_audit(state, set(state.images) - state.skipped_images))
    if not left:
        return f"The export has {found}."
    return (
        f"The images with no box in doubt have {found}. The whole export is not measured yet, and "
        f"may be worse: the sample has {left} more to go."
    )
