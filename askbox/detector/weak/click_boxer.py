"""Boxing clicks with a segmenter, for the classes where it beats their usual size.

It needs no examples, so it serves objects that vary in size and that the pretrained proposer does
not know. It costs more than an image's features, so it sees only images that need it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np
from torch import Tensor

from askbox.core.answers import Box, Click
from askbox.core.boxes import corners, iou
from askbox.core.errors import UnreadableImage
from askbox.core.labels import ImageLabels
from askbox.core.sampling import first_objects
from askbox.detector.features.choice import SAMPLE_OBJECTS
from askbox.detector.features.store import FeatureStore
from askbox.detector.geometry import around, centres, labels_of, sizes, strays
from askbox.detector.heads.ensemble import NO_FOLD
from askbox.detector.model import Model
from askbox.detector.weak.clicks import boxes_for_clicks
from askbox.detector.weak.sizes import SizePrior, size_prior
from askbox.detector.weak.synthetic_clicks import (
    PRIOR_SPREAD,
    overlaps_by_size,
    synthetic_clicks,
)

MASK_STRAY = 0.12  # how far a click strays from a right mask's centre, in its sides
SIZE_WEIGHT, MAX_STRANGENESS = 0.7, 6.0
MIN_SCORE = 0.02  # a mask under this is empty, or far off the click
MIN_IOU = 0.55  # the mean that the segmenter must reach on the first drawn boxes
MIN_LEAD = 0.05  # in IoU over the usual size, on which the model improves by about as much
PRIOR_BOXES = 3  # of the overall mean, added to each class's own

Outlines = dict[Click, list[tuple[Tensor, float]]]


@dataclass(frozen=True)
class ClickBoxer:
    store: FeatureStore
    prior: SizePrior
    outlined: frozenset[int]  # the classes whose clicks go to the segmenter
    spread: float  # of the project's clicks, in box sides

    @classmethod
    def of(
        cls,
        known: Mapping[int, ImageLabels],
        reliance: Tensor,
        store: FeatureStore,
        segment: bool,
        spread: float = PRIOR_SPREAD,
    ) -> Self:
        prior = size_prior(known, len(reliance))
        unproposed = {label for label, each in enumerate(reliance.tolist()) if each >= 1}
        outlined = _helped(unproposed if segment else set(), known, store, prior, spread)
        return cls(store, prior, outlined, spread)

    def boxes(
        self, model: Model, image: int, known: ImageLabels, fold: int = NO_FOLD
    ) -> tuple[Box, ...]:
        clicks, outlines = known.clicks or (), {}
        if any(click.label in self.outlined for click in clicks):
            outlines = ranked_outlines(self.store, image, clicks, self.prior)
            outlines = {c: each for c, each in outlines.items() if c.label in self.outlined}
        feature_map = model.feature_map(self.store, image, fold)
        return boxes_for_clicks(model, feature_map, known, self.prior, outlines)


def ranked_outlines(
    store: FeatureStore, image: int, clicks: Sequence[Click], prior: SizePrior
) -> Outlines:
    """Each click's boxes and scores, the best first. Empty without the segmenter or the image."""
    ranked, labels = {}, labels_of(clicks)
    try:
        masks = store.outlines(image, [click.xy for click in clicks])
    except UnreadableImage:  # its cached features still give boxes
        return {}
    for click, label, xyxy, quality in zip(clicks, labels, *masks, strict=False):
        point = xyxy.new_tensor(click.xy)
        central = -((strays(point[None], xyxy)[0] / MASK_STRAY) ** 2) / 2
        usual = -SIZE_WEIGHT * prior.strangeness(xyxy, label).clamp(max=MAX_STRANGENESS)
        order = ((quality + 0.01).log() + central + usual).argsort(descending=True)
        # A mask is more often a part of the object than too much, so it grows towards the click.
        shift = (point - centres(xyxy)) / 2
        grown = around(centres(xyxy) + shift, sizes(xyxy) + 2 * shift.abs())
        scores = (quality * central.exp()).sqrt()
        ranked[click] = [(grown[i], float(scores[i])) for i in order if scores[i] >= MIN_SCORE]
    return ranked


def _helped(
    labels: set[int],
    known: Mapping[int, ImageLabels],
    store: FeatureStore,
    prior: SizePrior,
    spread: float,
) -> frozenset[int]:
    """The classes where the segmenter did better on the first drawn boxes, or that have none."""
    drawn = {
        i: k.drawn for i, k in known.items() if k.drawn and labels & {b.label for b in k.drawn}
    }
    drawn_first = first_objects(drawn, SAMPLE_OBJECTS)
    by_size = iter(overlaps_by_size(drawn_first, spread))
    reached: list[tuple[int | None, float]] = []
    leads: list[tuple[int | None, float]] = []
    for image, boxes in drawn_first.items():
        clicks = synthetic_clicks(image, boxes, spread)
        outlines = ranked_outlines(store, image, clicks, prior)
        for box, click, rival in zip(boxes, clicks, by_size, strict=False):
            if click in outlines and box.label in labels:
                best = [xyxy.tolist() for xyxy, _ in outlines[click][:1]]
                overlap = float(iou(np.reshape(best, (-1, 4)), corners([box])).sum())
                reached.append((box.label, overlap))
                leads += [] if rival is None else [(box.label, overlap - rival)]
    if not reached:
        return frozenset()
    seen = {box.label for boxes in drawn.values() for box in boxes}
    return frozenset(
        label
        for label in labels
        if max(_mean(reached, label), _mean(reached)) >= MIN_IOU
        and (label not in seen or not leads or _mean(leads, label) > MIN_LEAD)
    )


def _mean(values: Sequence[tuple[int | None, float]], label: int | None = None) -> float:
    """Of a class's values, drawn towards the mean of all."""
    own = [value for each, value in values if each == label]
    return fmean([*own, *[fmean(value for _, value in values)] * PRIOR_BOXES])
