"""Choosing what to compute for a project, and which proposals to trust, from its drawn boxes."""

from collections.abc import Mapping, Sequence
from itertools import islice
from math import prod
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from askbox.core.answers import Box
from askbox.core.boxes import RIGHT_IOU, corners, iou
from askbox.core.labels import ImageLabels
from askbox.core.sampling import ALWAYS_TRAINED, Drawn, first_objects
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.features.zoom import Sized, choose_zoom

# Only the earliest objects count, so that the choice settles and the cache stays valid.
SAMPLE_OBJECTS = 50  # whose images are read
SIZED_OBJECTS = 200  # fewer may all be in one image, or from one distance
CONTEXT_ZOOM = 0.6  # fine features show the details, so the encoder can read a smaller image
MIN_OBJECTNESS = 0.1
MAX_PROPOSER_MISSES = 0.5  # beyond this share, the pretrained proposer does not earn its compute
PRIOR_BOXES = 5  # of the overall miss rate, added to each class's own


def choose_feature_config(
    known: Mapping[int, ImageLabels],
    store: FeatureStore,
    try_proposer: bool = True,
    try_fine: bool = True,
) -> FeatureConfig:
    """The images of the first SAMPLE_OBJECTS must be readable, or have the plain features."""
    drawn = {image: each.drawn for image, each in known.items() if each.drawn}
    sample, sizes = first_objects(drawn, SAMPLE_OBJECTS), _first_sizes(drawn, store)
    zoom = choose_zoom(sizes, is_fine=False)
    if try_proposer:
        missed = [each for image, boxes in sample.items() for each in _missed(boxes, image, store)]
        if np.mean(missed) <= MAX_PROPOSER_MISSES:
            return FeatureConfig(zoom, proposer=True)
    # What the proposer cannot find is seldom an everyday object, which the last layer knows best.
    fine_zoom = choose_zoom(sizes, is_fine=True)
    fine = FeatureConfig(fine_zoom, textures=True, fine=True, context_zoom=CONTEXT_ZOOM)
    first = next(iter(sample))
    if try_fine and (store.has(first, fine) or store.networks.fine_encoder.is_available):
        return fine
    return FeatureConfig(zoom, textures=True)


def _first_sizes(drawn: Drawn, store: FeatureStore) -> list[Sized]:
    """The later images are not read, and count as being of the first ones' mean size."""
    encoder = store.networks.encoder
    patches = {
        image: prod(encoder.map_size(store.get(image, FeatureConfig()).size_wh, zoom=1))
        for image in first_objects(drawn, SAMPLE_OBJECTS)
    }
    usual, sizes = fmean(patches.values()), list[Sized]()
    for image, boxes in islice(first_objects(drawn, SIZED_OBJECTS).items(), ALWAYS_TRAINED):
        xyxy = corners(boxes)
        areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(1) * patches.get(image, usual)
        sizes += zip([box.label for box in boxes], np.sqrt(areas), strict=True)
    return sizes


def learned_proposal_weights(
    drawn: Mapping[int, Sequence[Box]],
    classes: int,
    store: FeatureStore,
    config: FeatureConfig,
) -> Tensor:
    """(classes,) from 0, where the pretrained proposer has every box, to 1, where it is no help.

    Its boxes are far tighter than any that a few examples can teach. So the more boxed objects of a
    class it misses, the more weight the learned proposals and the box refinement get.
    """
    if not config.proposer:
        return torch.ones(classes)
    missed = np.array([each for i, boxes in drawn.items() for each in _missed(boxes, i, store)])
    labels = np.array([box.label for boxes in drawn.values() for box in boxes])
    overall = (missed.sum() + 0.5) / (len(missed) + 1)
    rates = [
        (missed[own].sum() + PRIOR_BOXES * overall) / (own.sum() + PRIOR_BOXES)
        for own in (labels == label for label in range(classes))
    ]
    return (torch.tensor(rates).float() / MAX_PROPOSER_MISSES).clamp(max=1) ** 2


def _missed(boxes: Sequence[Box], image: int, store: FeatureStore) -> list[bool]:
    proposed, objectness = store.boxes(image)
    overlaps = iou(corners(boxes), proposed[objectness > MIN_OBJECTNESS].numpy())
    return (overlaps.max(1, initial=0) < RIGHT_IOU).tolist()
