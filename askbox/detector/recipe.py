"""Choosing what to compute for a project, from its first boxed images."""

from collections.abc import Mapping

import numpy as np

from askbox.answers import Knowledge
from askbox.boxes import RIGHT_IOU, corners, iou
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.pretrained import grid_size

SAMPLE_OBJECTS = 50  # only the earliest count, so that the choice settles and the cache stays valid
ZOOMS = (1.0, 1.5, 2.0, 3.0)
MIN_OBJECT_PATCHES = 1.5  # the side that three objects in four must reach
MIN_OBJECTNESS = 0.1
MIN_PROPOSER_RECALL = 0.5  # under this, the pretrained proposer does not earn its compute


def choose_recipe(known: Mapping[int, Knowledge], store: FeatureStore) -> Recipe:
    sides: list[float] = []
    covered: list[bool] = []
    for image, knowledge in known.items():
        if not knowledge.drawn or len(sides) >= SAMPLE_OBJECTS:
            continue
        xyxy = corners(knowledge.drawn)
        extent = grid_size(store.get(image, Recipe()).size_wh, zoom=1)
        sides.extend(np.sqrt(((xyxy[:, 2:] - xyxy[:, :2]) * extent).prod(1)))
        proposed, objectness = store.boxes(image)
        overlaps = iou(xyxy, proposed[objectness > MIN_OBJECTNESS].numpy())
        covered.extend(overlaps.max(1, initial=0) >= RIGHT_IOU)
    small = np.quantile(sides, 0.25)
    zoom = next((z for z in ZOOMS if small * z >= MIN_OBJECT_PATCHES), ZOOMS[-1])
    return Recipe(zoom, proposer=bool(np.mean(covered) >= MIN_PROPOSER_RECALL))
