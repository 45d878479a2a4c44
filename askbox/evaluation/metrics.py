"""Average precision by COCO's rules, and the miss rate by Caltech's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean

import numpy as np

from askbox.core.answers import Box
from askbox.core.boxes import Ints, corners, iou, match
from askbox.evaluation.by_class import Ranking, average_precision, by_class
from askbox.evaluation.stats import Z90, Estimate

INTERVAL_RESAMPLES = 200


@dataclass(frozen=True)
class Accuracy:
    """Mean average precision in points, over the classes that have objects."""

    map50: float
    map: float  # over IoU 0.5 to 0.95
    ap50: dict[int, float]


def accuracy(
    guesses: Mapping[int, Sequence[Box]],
    truth: Mapping[int, Sequence[Box]],
    ignored: Mapping[int, Sequence[Box]] | None = None,
) -> Accuracy | None:
    """COCO's mAP; None if `truth` has no labelled object. `ignored` boxes are not scored."""
    classes = by_class(guesses, truth, ignored)
    if not classes:
        return None
    return Accuracy(
        fmean(each.ap50 for each in classes.values()),
        fmean(each.ap for each in classes.values()),
        {label: each.ap50 for label, each in classes.items()},
    )


def map50_estimate(classes: Sequence[Ranking]) -> Estimate:
    """The mAP at IoU 0.5 of these classes, with a 90% interval from resampling the images.

    A handful of images can agree by luck, so the interval is at least Wilson's for their objects.
    """
    images, random = len(classes[0].objects), np.random.default_rng(0)

    def map50(times: Ints) -> float | None:
        """With each image counted this many times."""
        ap = [
            average_precision(each.hits[0] * counts, each.false_alarms[0] * counts, objects)
            for each in classes
            if (objects := int(times @ each.objects))
            for counts in [times[each.images]]
        ]
        return fmean(ap) if ap else None

    measured = map50(np.ones(images, dtype=int)) or 0.0
    draws = random.multinomial(images, np.full(images, 1 / images), INTERVAL_RESAMPLES)
    margin = Z90 * float(np.std([each for each in map(map50, draws) if each is not None]))
    share, pull = measured / 100, Z90**2 / sum(int(each.objects.sum()) for each in classes)
    centre = 100 * (share + pull / 2) / (1 + pull)
    reach = 100 * sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = min(measured - margin, centre - reach), max(measured + margin, centre + reach)
    return Estimate(measured, max(low, 0.0), min(high, 100.0))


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
