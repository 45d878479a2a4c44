"""Average precision by COCO's rules, and the miss rate by Caltech's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from askbox.core.answers import Box
from askbox.core.boxes import corners, iou, match

RESAMPLES = 100
CANVAS = 1000  # COCO wants pixels; IoU does not depend on the choice
MAX_DETECTIONS = 100  # of one class in one image, unless it holds more objects than that


@dataclass(frozen=True)
class Accuracy:
    """In percent, over the classes that have objects."""

    map50: float
    map: float  # over IoU 0.5 to 0.95
    ap50: dict[int, float]


def accuracy(
    guesses: Mapping[int, Sequence[Box]],
    truth: Mapping[int, Sequence[Box]],
    ignored: Mapping[int, Sequence[Box]] | None = None,
) -> Accuracy | None:
    """COCO's mAP; None if `truth` has no labelled object. `ignored` boxes are not scored."""
    labels = sorted(
        {box.label for boxes in truth.values() for box in boxes if box.label is not None}
    )
    if not labels:
        return None
    objects = _records(truth, iscrowd=0) + _records(ignored or {}, iscrowd=1)
    detections = _records(guesses)
    if not detections:
        return Accuracy(0.0, 0.0, dict.fromkeys(labels, 0.0))
    reference = COCO(
        {
            "images": [{"id": image} for image in truth],
            "categories": [{"id": label} for label in labels],
            "annotations": [{"id": i, **record} for i, record in enumerate(objects, start=1)],
        }
    )
    evaluation = COCOeval_faster(reference, reference.loadRes(detections), "bbox")
    evaluation.params.maxDets = [max(MAX_DETECTIONS, *map(len, truth.values()))]
    evaluation.evaluate()
    evaluation.accumulate()
    ap = 100 * np.asarray(evaluation.eval["precision"])[..., 0, -1].mean(1)  # (IoU levels, classes)
    return Accuracy(
        float(ap[0].mean()), float(ap.mean()), dict(zip(labels, ap[0].tolist(), strict=True))
    )


def standard_error(
    guesses: Mapping[int, Sequence[Box]], truth: Mapping[int, Sequence[Box]]
) -> float:
    """The standard error of mAP at IoU 0.5, in points, by resampling the images.

    A handful of images can agree by luck, so it is at least that of a share of their objects.
    """
    times = np.random.default_rng(0).poisson(size=(RESAMPLES, len(truth)))  # that each one counts
    rows = []  # label, score, image, whether right
    for place, (image, objects) in enumerate(truth.items()):
        boxes = sorted(guesses[image], key=lambda box: -box.score)
        found = zip(boxes, match(boxes, objects, 0.5), strict=True)
        rows += [(box.label, -box.score, place, i is not None) for box, i in found]
    labels, _, places, right = np.reshape(sorted(rows), (-1, 4)).astype(int).T
    sums, present = np.zeros(RESAMPLES), np.zeros(RESAMPLES)
    for label in {box.label for boxes in truth.values() for box in boxes} - {None}:
        counts = times @ [sum(box.label == label for box in boxes) for boxes in truth.values()]
        shown = times[:, places[labels == label]]
        hits = shown * right[labels == label]
        sums += (hits * hits.cumsum(1) / shown.cumsum(1).clip(min=1)).sum(1) / counts.clip(min=1)
        present += counts > 0
    maps = sums[present > 0] / present[present > 0]
    count = sum(map(len, truth.values()))
    share = (maps.mean() * count + 1) / (count + 2)
    return 100 * float(max(maps.std(), np.sqrt(share * (1 - share) / count)))


def log_average_miss_rate(
    guesses: Mapping[int, Sequence[Box]],
    truth: Mapping[int, Sequence[Box]],
    ignored: Mapping[int, Sequence[Box]],
) -> float:
    """In percent, at IoU 0.5, over nine rates from 0.01 to 1 false positive an image."""
    ranked = []
    for image, objects in truth.items():
        boxes = sorted(guesses[image], key=lambda box: -box.score)
        excused = iou(corners(boxes), corners(ignored[image])).max(1, initial=0) >= 0.5
        for box, found, is_excused in zip(boxes, match(boxes, objects, 0.5), excused, strict=True):
            if found is not None or not is_excused:
                ranked.append((-box.score, found is not None))
    right = np.array([is_right for _, is_right in sorted(ranked)], dtype=bool)
    false_rates = np.cumsum([0, *~right]) / len(truth)
    misses = 1 - np.cumsum([0, *right]) / sum(map(len, truth.values()))
    sampled = misses[np.searchsorted(false_rates, np.logspace(-2, 0, 9), side="right") - 1]
    return 100 * float(np.exp(np.log(sampled.clip(min=1e-10)).mean()))


def _records(boxes: Mapping[int, Sequence[Box]], **extra: int) -> list[dict[str, Any]]:
    records = []
    for image, each in boxes.items():
        for box in each:
            if box.label is not None:
                x0, y0, x1, y1 = (CANVAS * value for value in box.xyxy)
                geometry = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
                records.append(
                    {
                        "image_id": image,
                        "category_id": box.label,
                        "score": box.score,
                        **geometry,
                        **extra,
                    }
                )
    return records
