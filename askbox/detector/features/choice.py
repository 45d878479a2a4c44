"""Choosing what to compute for a project, and which proposals to trust, from its drawn boxes."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from askbox.core.answers import Box
from askbox.core.boxes import RIGHT_IOU, corners, iou
from askbox.core.labels import ImageLabels
from askbox.detector.features.store import FeatureConfig, FeatureStore

SAMPLE_OBJECTS = 50  # only the earliest count, so that the choice settles and the cache stays valid
ZOOMS = (1.0, 1.5, 2.0, 3.0)
MIN_OBJECT_PATCHES = 1.5  # the side that three objects in four must reach
# Fine features are cheap to zoom, so with them it aims for a longer side, up to this zoom.
GOOD_OBJECT_PATCHES, GOOD_ZOOM = 2.5, 2.0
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
    sides: list[float] = []
    missed: list[bool] = []
    for image, knowledge in known.items():
        if not knowledge.drawn or len(sides) >= SAMPLE_OBJECTS:
            continue
        xyxy = corners(knowledge.drawn)
        extent = store.networks.encoder.map_size(store.get(image, FeatureConfig()).size_wh, zoom=1)
        sides.extend(np.sqrt(((xyxy[:, 2:] - xyxy[:, :2]) * extent).prod(1)))
        missed += _missed(knowledge.drawn, image, store) if try_proposer else [True]
    small = np.quantile(sides, 0.25)
    zoom = next((z for z in ZOOMS if small * z >= MIN_OBJECT_PATCHES), ZOOMS[-1])
    if np.mean(missed) <= MAX_PROPOSER_MISSES:
        return FeatureConfig(zoom, proposer=True)
    # What the proposer cannot find is seldom an everyday object, which the last layer knows best.
    good = next((z for z in ZOOMS if small * z >= GOOD_OBJECT_PATCHES), GOOD_ZOOM)
    fine_zoom = max(zoom, min(good, GOOD_ZOOM))
    fine = FeatureConfig(fine_zoom, textures=True, fine=True, context_zoom=CONTEXT_ZOOM)
    first = next(image for image, each in known.items() if each.drawn)
    if try_fine and (store.has(first, fine) or store.networks.fine_encoder.is_available):
        return fine
    return FeatureConfig(zoom, textures=True)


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
