"""Dealing images into folds for cross-validation, with each group and its near-copies in one."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import compress

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from askbox.core.boxes import Floats, corners
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track
from askbox.detector.features.feature_map import REDUCED, Projection, signature
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.heads.ensemble import FOLDS
from askbox.detector.learner import NEAR_COPY
from askbox.detector.parallel import in_parallel
from askbox.detector.placement import Placed, share_objects

MIN_FOLDS = 2
LARGEST_FOLD = 0.6  # of the images in folds; a member that misses more would weaken the model


def assign_folds(known: Mapping[int, ImageLabels], clusters: Mapping[int, int]) -> dict[int, int]:
    """The fold of each boxed image, and of the other images of its cluster.

    Each cluster goes to the fold that has the fewest boxed images so far. There are no folds until
    two clusters hold a drawn box.
    """
    boxed = [clusters[image] for image, each in known.items() if each.drawn]
    if len(set(boxed)) < MIN_FOLDS:
        return {}
    empty = [clusters[image] for image, each in known.items() if each.drawn == ()]
    sizes, fold_of = [0] * FOLDS, dict[int, int]()
    for cluster, size in [*Counter(boxed).most_common(), *Counter(empty).most_common()]:
        sizes[fold_of.setdefault(cluster, sizes.index(min(sizes)))] += size
    return {image: fold_of[clusters[image]] for image in known if clusters[image] in fold_of}


def is_lopsided(folds: Mapping[int, int]) -> bool:
    """Whether one fold holds most of the images."""
    return max(Counter(folds.values()).values(), default=0) > LARGEST_FOLD * len(folds)


def cluster(
    known: Mapping[int, ImageLabels], signatures_of: Callable[[list[int]], Floats]
) -> dict[int, int]:
    """A number for each image. Images share it if a chain of groups and near-copies links them.

    `signatures_of` gives a unit vector for each image. All images of a fixed camera look alike, so
    near-copies must also have most of their objects in the same places.
    """
    linked = share_objects([_centres(each) for each in known.values()])
    if (is_paired := linked.sum(1) > 1).any():  # only these images need to be read
        vectors = signatures_of(list(compress(known, is_paired)))
        linked[np.ix_(is_paired, is_paired)] &= vectors @ vectors.T >= NEAR_COPY
    first: dict[str, int] = {}
    for place, each in enumerate(known.values()):
        if each.group is not None:
            linked[place, first.setdefault(each.group, place)] = True
    return dict(zip(known, connected_components(linked, directed=False)[1].tolist(), strict=True))


def _centres(labels: ImageLabels) -> list[Placed]:
    if labels.drawn is None and labels.clicks:
        return [(click.label, click.xy) for click in labels.clicks]
    boxes = labels.drawn or labels.confirmed
    centres = corners(boxes).reshape(-1, 2, 2).mean(1).tolist()
    return [(box.label, xy) for box, xy in zip(boxes, centres, strict=True)]


def signatures(
    images: list[int],
    store: FeatureStore,
    config: FeatureConfig,
    projection: Projection,
    track: Track,
) -> Floats:
    """(images, D) from before there is a model."""

    def layout(image: int) -> Tensor:
        centred = store.get(image, config).patches - projection.centre
        return signature(centred @ projection.basis[:, :REDUCED])

    return torch.stack(in_parallel(layout, images, track, "Finding near-copies")).cpu().numpy()
