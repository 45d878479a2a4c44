"""Dealing images into folds for cross-validation, with each group and its near-copies in one."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional

from askbox.core.boxes import Floats, corners
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track
from askbox.detector.features.feature_map import REDUCED, Projection
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.heads.ensemble import FOLDS
from askbox.detector.learner import NEAR_COPY
from askbox.detector.parallel import in_parallel

MIN_FOLDS = 2
CELLS = 6  # along each side of a signature
PLACES = 40  # cells along each side of an image; objects in neighbouring cells are in one place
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


def cluster(known: Mapping[int, ImageLabels], signatures: Floats) -> dict[int, int]:
    """A number for each image. Images share it if a chain of groups and near-copies links them.

    `signatures` holds a unit vector for each image. All images of a fixed camera look alike, so
    near-copies must also have most of their objects in the same places.
    """
    linked = (signatures @ signatures.T >= NEAR_COPY) & _share_objects(list(known.values()))
    first: dict[str, int] = {}
    for place, each in enumerate(known.values()):
        if each.group is not None:
            linked[place, first.setdefault(each.group, place)] = True
    return dict(zip(known, connected_components(linked, directed=False)[1].tolist(), strict=True))


def _share_objects(images: Sequence[ImageLabels]) -> NDArray[np.bool_]:
    """(images, images) whether over half of each one's objects have their like in the other."""
    objects = [
        (place, label or 0, int(x * PLACES), int(y * PLACES))
        for place, each in enumerate(images)
        for label, (x, y) in _centres(each)
    ]
    owners, labels, xs, ys = np.reshape(objects, (-1, 4)).astype(int).T
    side = PLACES + 3  # with a border for the neighbouring cells
    cells = (labels * side + xs.clip(0, PLACES) + 1) * side + ys.clip(0, PLACES) + 1
    shape = len(images), (labels.max(initial=0) + 1) * side**2

    def counts(shift: int) -> csr_array:
        return csr_array((np.ones(len(cells)), (owners, cells + shift)), shape)

    nearby: csr_array = sum(counts(x * side + y) for x in (-1, 0, 1) for y in (-1, 0, 1))
    matched = (counts(0) @ (nearby > 0).T).toarray()
    is_most = 2 * matched > np.bincount(owners, minlength=len(images))[:, None]
    return is_most & is_most.T


def _centres(labels: ImageLabels) -> list[tuple[int | None, Sequence[float]]]:
    """Each object's class and centre."""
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
    """(images, D) as FeatureMap.signature gives them, but before there is a model."""

    def layout(image: int) -> Tensor:
        patches = store.get(image, config).patches[None].permute(0, 3, 1, 2)  # quick to pool
        cells = functional.adaptive_avg_pool2d(patches, CELLS)[0].flatten(1).T
        return ((cells - projection.centre) @ projection.basis[:, :REDUCED]).flatten()

    found = in_parallel(layout, images, track, "Finding near-copies")
    return functional.normalize(torch.stack(found)).cpu().numpy()
