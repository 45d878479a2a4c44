"""Measuring how far a project's clicks stray from the centres of their objects.

A clicked object has no drawn box, so its detection stands in for one. Detections stray too, by as
much as they do from the drawn boxes of held-out images, and that variance is subtracted.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from askbox.core.answers import Box
from askbox.core.boxes import Floats, corners
from askbox.core.labels import ImageLabels
from askbox.detector.features.store import FeatureStore
from askbox.detector.heads.ensemble import NO_FOLD
from askbox.detector.model import Model
from askbox.detector.weak.synthetic_clicks import PRIOR_SPREAD

PRIOR_CLICKS = 8  # that PRIOR_SPREAD counts for
LATEST_IMAGES = 20  # of each kind
MIN_SCORE = 0.2  # of a detection that stands in for an object
MEDIAN_DEVIATION = 0.6745  # of a standard Gaussian
STEP = math.sqrt(2)  # between two spreads; each new one makes the segmenter run again


def measure_click_spread(
    model: Model, known: Mapping[int, ImageLabels], folds: Mapping[int, int], store: FeatureStore
) -> float:
    """The standard deviation, in box sides. `model` has learned from no click, and has folds."""
    clicked = [image for image, each in known.items() if each.clicks][-LATEST_IMAGES:]
    if not clicked:
        return PRIOR_SPREAD

    def found(image: int, fold: int) -> Sequence[Box]:
        return model.detect(model.feature_map(store, image, fold)).confident(MIN_SCORE)

    members = sorted(set(folds.values())) or [NO_FOLD]
    of_clicks = [
        offsets([click.xy for click in known[image].clicks or ()], found(image, fold))
        for image, fold in zip(clicked, members * len(clicked), strict=False)
    ]
    of_centres = [
        offsets(_centres(known[image].drawn or ()), found(image, folds[image]))
        for image in [image for image in folds if known[image].drawn][-LATEST_IMAGES:]
    ]
    return spread_of(np.concatenate(of_clicks), np.concatenate([np.zeros((0, 2)), *of_centres]))


def offsets(points: Iterable[Sequence[float]], boxes: Sequence[Box]) -> Floats:
    """(N, 2) from the first box that holds each point, in its sides. Others are left out."""
    xyxy = corners(boxes)
    sides = (xyxy[:, 2:] - xyxy[:, :2]).clip(min=1e-6)
    strays = (np.reshape(list(points), (-1, 1, 2)) - xyxy[:, :2]) / sides - 0.5
    is_inside = (np.abs(strays) < 0.5).all(-1)  # (points, boxes)
    return strays[is_inside & (is_inside.cumsum(1) == 1)]


def spread_of(of_clicks: Floats, of_centres: Floats) -> float:
    """From the offsets (N, 2) of clicks, and of drawn boxes' centres, from their detections."""
    noise = _variance(of_centres)
    measured = max(_variance(of_clicks) - noise, 0)
    # The further the detections stray, the less a click says.
    weight = len(of_clicks) * (PRIOR_SPREAD**2 / (PRIOR_SPREAD**2 + noise)) ** 2
    variance = (weight * measured + PRIOR_CLICKS * PRIOR_SPREAD**2) / (weight + PRIOR_CLICKS)
    return PRIOR_SPREAD * STEP ** round(math.log(math.sqrt(variance) / PRIOR_SPREAD, STEP))


def _variance(strays: Floats) -> float:
    return float(np.median(np.abs(strays)) / MEDIAN_DEVIATION) ** 2 if len(strays) else 0


def _centres(boxes: Sequence[Box]) -> Floats:
    return corners(boxes).reshape(-1, 2, 2).mean(1)
