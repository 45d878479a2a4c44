"""Average precision, by COCO's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from askbox.answers import Box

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
    """None when `truth` has no object with a class. Finding an `ignored` box costs nothing."""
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
