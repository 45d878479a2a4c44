"""Each class's average precision by COCO's rules, and its best score threshold, in NumPy alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from askbox.core.answers import Box
from askbox.core.boxes import Floats, Ints, corners, iou

IOU_LEVELS = np.linspace(0.5, 0.95, 10) - 1e-9  # so that rounding cannot spoil an exact 0.5
RECALL_LEVELS = np.linspace(0, 1, 101)
MAX_DETECTIONS = 100  # of one class in one image, unless some image holds more objects than that

BoxesByImage = Mapping[int, Sequence[Box]]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class ClassAccuracy:
    """How well one class is detected. AP is in points; precision and recall are from 0 to 1."""

    objects: int
    ap50: float
    ap: float  # over IoU 0.5 to 0.95
    threshold: float | None  # the lowest score to keep for the best F1; None if nothing is found
    precision: float  # at that threshold and IoU 0.5
    recall: float


@dataclass(frozen=True)
class Ranking:
    """One class's detections in all images, the most confident first, and what each one found.

    A detection that is neither a hit nor a false alarm lies in an ignored region.
    """

    scores: Floats  # (N,)
    images: Ints  # (N,) places among the sorted image ids
    hits: Flags  # (IoU levels, N)
    false_alarms: Flags  # (IoU levels, N)
    objects: Ints  # (images,)

    def accuracy(self) -> ClassAccuracy:
        objects = int(self.objects.sum())
        levels = zip(self.hits, self.false_alarms, strict=True)
        ap = [average_precision(hits, false_alarms, objects) for hits, false_alarms in levels]
        if not self.hits[0].any():
            return ClassAccuracy(objects, 0.0, 0.0, None, 0.0, 0.0)
        found, shown = self.hits[0].cumsum(), (self.hits[0] | self.false_alarms[0]).cumsum()
        can_cut = np.append(np.diff(self.scores) < 0, True)  # no threshold parts equal scores
        best = (can_cut * found / (shown + objects)).argmax()
        return ClassAccuracy(
            objects,
            ap50=ap[0],
            ap=float(np.mean(ap)),
            threshold=float(self.scores[best]),
            precision=float(found[best] / shown[best]),
            recall=float(found[best] / objects),
        )


def by_class(
    guesses: BoxesByImage, truth: BoxesByImage, ignored: BoxesByImage | None = None
) -> dict[int, ClassAccuracy]:
    """The accuracy of each label that has an object, over the images of `truth`.

    `ignored` holds crowd regions, in which a detection of their class is neither right nor wrong.
    """
    return {label: each.accuracy() for label, each in rankings(guesses, truth, ignored).items()}


def rankings(
    guesses: BoxesByImage, truth: BoxesByImage, ignored: BoxesByImage | None = None
) -> dict[int, Ranking]:
    """The ranking of each label that has an object, in the order of the labels."""
    limit = max([MAX_DETECTIONS, *map(len, truth.values())])
    places = {image: place for place, image in enumerate(sorted(truth))}
    found, objects, regions = (_grouped(each, places) for each in (guesses, truth, ignored or {}))
    return {
        label: _ranking(found[label], objects[label], regions[label], len(places), limit)
        for label in sorted(objects)
    }


def average_precision(hits: Flags | Ints, false_alarms: Flags | Ints, objects: int) -> float:
    """In points, from how often each ranked detection counts as a hit and as a false alarm."""
    found = hits.cumsum()
    precision = found / (found + false_alarms.cumsum()).clip(min=1)
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    return 100 * float(envelope[np.searchsorted(found / objects, RECALL_LEVELS)].mean())


def _grouped(boxes: BoxesByImage, places: Mapping[int, int]) -> dict[int, dict[int, list[Box]]]:
    """The labelled boxes by label, and then by their image's place."""
    groups: dict[int, dict[int, list[Box]]] = defaultdict(lambda: defaultdict(list))
    for image, place in places.items():
        for box in boxes.get(image, ()):
            if box.label is not None:
                groups[box.label][place].append(box)
    return groups


def _ranking(
    guesses: BoxesByImage, truth: BoxesByImage, ignored: BoxesByImage, images: int, limit: int
) -> Ranking:
    kept = {i: sorted(boxes, key=lambda box: -box.score)[:limit] for i, boxes in guesses.items()}
    scores = np.array([box.score for boxes in kept.values() for box in boxes], dtype=float)
    places = np.array([place for place, boxes in kept.items() for _ in boxes], dtype=int)
    hits, excused = np.zeros((2, len(IOU_LEVELS), len(scores)), dtype=bool)
    end = 0
    for place, boxes in kept.items():
        start, end = end, end + len(boxes)
        if place in truth:
            hits[:, start:end] = _hits(corners(boxes), corners(truth[place]))
        if place in ignored:
            inside = _share_inside(corners(boxes), corners(ignored[place])).max(1)
            excused[:, start:end] = inside >= IOU_LEVELS[:, None]
    order = np.argsort(-scores, kind="stable")
    objects = np.array([len(truth.get(place, ())) for place in range(images)])
    false_alarms = ~(hits | excused)
    return Ranking(scores[order], places[order], hits[:, order], false_alarms[:, order], objects)


def _hits(guesses: Floats, objects: Floats) -> Flags:
    """(IoU levels, guesses). Each guess in turn takes the free object that it overlaps most."""
    overlaps = iou(guesses, objects[::-1])  # of two equal overlaps, COCO takes the later object
    hits = np.zeros((len(IOU_LEVELS), len(guesses)), dtype=bool)
    is_free = np.ones((len(IOU_LEVELS), len(objects)), dtype=bool)
    for guess in np.flatnonzero(overlaps.max(1) >= IOU_LEVELS[0]):
        offered = overlaps[guess] * is_free
        hits[:, guess] = is_hit = offered.max(1) >= IOU_LEVELS
        is_free[is_hit, offered.argmax(1)[is_hit]] = False
    return hits


def _share_inside(boxes: Floats, regions: Floats) -> Floats:
    """(boxes, regions): how much of each box's area lies in each region."""
    low = np.maximum(boxes[:, None, :2], regions[:, :2])
    high = np.minimum(boxes[:, None, 2:], regions[:, 2:])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(-1)
    return (high - low).clip(min=0).prod(-1) / areas.clip(min=1e-12)[:, None]
