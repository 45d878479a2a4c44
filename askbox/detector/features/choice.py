"""Choosing what to compute for a project, from its drawn boxes."""

from collections.abc import Iterable, Mapping
from itertools import islice
from math import prod
from statistics import fmean

import numpy as np

from askbox.core.boxes import corners
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track, silently
from askbox.core.sampling import ALWAYS_TRAINED, Drawn, first_objects, first_of_each_class
from askbox.detector.features.misses import (
    Misses,
    count_misses,
    finds_most_objects,
    finds_some_classes,
    misses_a_class,
)
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.features.zoom import ZOOMS, Sized, choose_zoom

# Only the earliest objects count, so that the choice settles and the cache stays valid.
SAMPLE_OBJECTS = 50  # whose images are read
LARGER_SAMPLE = 200  # fewer may all be in one image, or from one distance
CONTEXT_ZOOM = 0.6  # fine features show the details, so the encoder can read a smaller image


def choose_feature_config(
    known: Mapping[int, ImageLabels],
    store: FeatureStore,
    try_proposer: bool = True,
    try_fine: bool = True,
    track: Track = silently,
) -> FeatureConfig:
    """The images of the first SAMPLE_OBJECTS must be readable, or have the plain features."""
    drawn = {image: each.drawn for image, each in known.items() if each.drawn}
    sample = first_objects(drawn, SAMPLE_OBJECTS)
    larger = dict(islice(first_objects(drawn, LARGER_SAMPLE).items(), ALWAYS_TRAINED))

    def misses_in(boxes: Drawn) -> Misses:
        return count_misses(boxes if try_proposer else {}, store, track)

    sizes, misses = _sizes(larger, sample, store), misses_in(sample)
    is_everyday = finds_most_objects(misses)
    # What the proposer cannot find is seldom an everyday object, which the last layer knows best.
    coarse = FeatureConfig(choose_zoom(sizes, is_fine=False), is_everyday, textures=not is_everyday)
    if is_everyday and not misses_a_class(misses_in(first_of_each_class(drawn))):
        return coarse
    proposer = is_everyday or (finds_some_classes(misses) and finds_some_classes(misses_in(larger)))
    fine, first = _fine(choose_zoom(sizes, is_fine=True), proposer), next(iter(sample))
    if try_fine and (store.has(first, fine) or store.networks.fine_encoder.is_available):
        return fine
    return coarse


def possible_configs(try_proposer: bool) -> list[FeatureConfig]:
    """Those that a project may have had. Each comes before any whose features it includes."""
    fine = [_fine(zoom, proposer) for proposer in (True, False) for zoom in ZOOMS]
    kinds = (True, False), (False, True), (False, False)
    coarse = [FeatureConfig(zoom, *kind) for kind in kinds for zoom in ZOOMS]
    return [config for config in fine + coarse if try_proposer or not config.proposer]


def _fine(zoom: float, proposer: bool) -> FeatureConfig:
    context_zoom = 1.0 if proposer else CONTEXT_ZOOM  # everyday classes need the encoder's detail
    return FeatureConfig(zoom, proposer, textures=True, fine=True, context_zoom=context_zoom)


def _sizes(drawn: Drawn, readable: Iterable[int], store: FeatureStore) -> list[Sized]:
    """The other images are not read, and count as being of the readable ones' mean size."""
    encoder = store.networks.encoder
    patches = {
        image: prod(encoder.map_size(store.get(image, FeatureConfig()).size_wh, zoom=1))
        for image in readable
    }
    usual, sizes = fmean(patches.values()), list[Sized]()
    for image, boxes in drawn.items():
        xyxy = corners(boxes)
        areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(1) * patches.get(image, usual)
        sizes += zip([box.label for box in boxes], np.sqrt(areas), strict=True)
    return sizes
