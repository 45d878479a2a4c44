"""Whether images have their objects in the same places.

All images of a fixed camera have nearly the same signature, so only this tells which are copies.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

PLACES = 40  # cells along each side of an image; objects in neighbouring cells are in one place

Placed = tuple[int | None, Sequence[float]]  # an object's class and centre


def share_objects(images: Sequence[Sequence[Placed]]) -> NDArray[np.bool_]:
    """(images, images) whether over half of each one's objects have their like in the other."""
    objects = [
        (place, label or 0, int(x * PLACES), int(y * PLACES))
        for place, each in enumerate(images)
        for label, (x, y) in each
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
