"""Box geometry and detections, as NumPy arrays. Boxes are (N, 4) xyxy; N may be 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from askbox.core.answers import Box, Click, Xyxy

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]

RIGHT_IOU = 0.6  # a box is right when it overlaps its object this much
SHORTLIST = 6  # classes
LIKELY = 0.4  # the score from which a detection goes into a dataset, by default
MIN_SCORE = 0.01  # a detection needs a class score this high
DUPLICATE_IOU = 0.5  # two boxes of one class that overlap this much show one object
RIVAL_IOU = 0.8  # likewise for two classes, which overlap more: a rider and a bicycle
CONTAINED = 0.85  # the share of a box inside another that makes it a part of that one
MIN_PART = 0.1  # of the other's area: a smaller box is an object of its own, seen in front of it


def in_pixels(xyxy: Xyxy, size_wh: tuple[float, float]) -> Xyxy:
    (x0, y0, x1, y1), (width, height) = xyxy, size_wh
    return x0 * width, y0 * height, x1 * width, y1 * height


def in_fractions(xyxy: Xyxy, size_wh: tuple[float, float]) -> Xyxy | None:
    """A box in pixels as fractions, cut to the image; None if nothing is left of it."""
    x0, y0, x1, y1 = (min(max(v / side, 0), 1) for v, side in zip(xyxy, size_wh * 2, strict=True))
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def corners(boxes: Sequence[Box]) -> Floats:
    return np.array([box.xyxy for box in boxes], dtype=np.float64).reshape(-1, 4)


def iou(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)). Stretching an axis leaves IoU unchanged, so fractions serve as pixels."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(min=0).prod(-1)
    union = (a[:, 2:] - a[:, :2]).prod(-1)[:, None] + (b[:, 2:] - b[:, :2]).prod(-1) - shared
    return shared / union.clip(min=1e-12)


def match(
    guesses: Sequence[Box], truth: Sequence[Box], threshold: float = RIGHT_IOU
) -> list[int | None]:
    """For each guess in turn, the best still unmatched object of its class, or None."""
    overlaps = iou(corners(guesses), corners(truth))
    matches: list[int | None] = []
    for guess, row in zip(guesses, overlaps, strict=True):
        row = row * [guess.label == box.label for box in truth]
        best = int(row.argmax()) if row.max(initial=0) >= threshold else None
        if best is not None:
            overlaps[:, best] = 0
        matches.append(best)
    return matches


def distinct(boxes: Sequence[Box]) -> tuple[Box, ...]:
    """The boxes, in their order, less those that repeat a better-scored one that is kept.

    A box repeats one of its class that it overlaps or is a large part of. It repeats one of
    another class only if they nearly coincide, since a tie does lie inside a person.
    """
    xyxy, labels = corners(boxes), np.array([box.label for box in boxes])
    areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(-1)
    kept = np.zeros(len(boxes), dtype=bool)
    for i in sorted(range(len(boxes)), key=lambda i: -boxes[i].score):
        overlap = iou(xyxy[i : i + 1], xyxy[kept])[0]
        shared = overlap * (areas[i] + areas[kept]) / (1 + overlap)
        is_part = (shared >= CONTAINED * areas[i]) & (areas[i] >= MIN_PART * areas[kept])
        is_duplicate = (labels[kept] == labels[i]) & ((overlap >= DUPLICATE_IOU) | is_part)
        kept[i] = not (is_duplicate | (overlap >= RIVAL_IOU)).any()
    return tuple(box for box, is_kept in zip(boxes, kept, strict=True) if is_kept)


def click_near_centre(box: Box, spread: float, random: np.random.Generator) -> Click:
    """A click that misses the box's centre by a Gaussian of `spread` times its sides."""
    low, high = np.reshape(box.xyxy, (2, 2))
    x, y = random.normal((low + high) / 2, spread * (high - low)).clip(0, 1).tolist()
    return Click((x, y), box.label)


def shortlist(scores: Floats) -> tuple[int, ...]:
    """The likeliest classes, in the project's order, so that the list does not hint at one."""
    return tuple(sorted(np.argsort(-scores)[:SHORTLIST].tolist()))


@dataclass(frozen=True)
class Detections:
    """One image's detections after NMS, the most confident first."""

    xyxy: Floats  # (N, 4)
    scores: Floats  # (N, classes), without background: the papers' dt
    embeddings: Floats  # (N, D)

    def __len__(self) -> int:
        return len(self.xyxy)

    def without(self, boxes: Sequence[Box], threshold: float) -> Detections:
        """The detections that overlap none of the boxes by this IoU."""
        kept = (iou(self.xyxy, corners(boxes)) < threshold).all(1)
        return Detections(self.xyxy[kept], self.scores[kept], self.embeddings[kept])

    def box(self, index: int, label: int | None = None) -> Box:
        """A detection as the given class; by default, as its top class."""
        label = int(self.scores[index].argmax()) if label is None else label
        return Box(tuple(self.xyxy[index].tolist()), label, float(self.scores[index, label]))

    def shortlist(self, index: int) -> tuple[int, ...]:
        return shortlist(self.scores[index])

    def confident(self, threshold: float) -> tuple[Box, ...]:
        return tuple(self.box(int(i)) for i in np.flatnonzero(self.scores.max(1) >= threshold))

    def guesses(self) -> list[Box]:
        """Each box once for every class it may be, as average precision expects."""
        return [self.box(i, label) for i, label in np.argwhere(self.scores >= MIN_SCORE).tolist()]
