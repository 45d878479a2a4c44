"""Choosing how much to enlarge a project's images, from the sizes of its first objects."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import numpy as np

ZOOMS = (1.0, 1.5, 2.0, 3.0)
SMALL_SHARE = 0.25  # of the objects, which may stay under the following sides
MIN_PATCHES = 1.5
# Fine features are cheap to zoom, so with them it aims for a longer side, up to this zoom.
GOOD_PATCHES, GOOD_ZOOM = 2.5, 2.0
CLASS_OBJECTS = 5  # from which the median side of a class counts

Sized = tuple[int | None, float]  # an object's class, and its side in patches


def choose_zoom(objects: Sequence[Sized], is_fine: bool) -> float:
    small = float(np.quantile([side for _, side in objects], SMALL_SHARE))
    zoom = _to_reach(MIN_PATCHES, small)
    if not is_fine:
        return zoom
    by_class = defaultdict(list)
    for label, side in objects:
        by_class[label].append(side)
    # A rare class counts as much in the mAP as a common one, but hardly moves the quantile.
    typical = [median(sides) for sides in by_class.values() if len(sides) >= CLASS_OBJECTS]
    wanted = [_to_reach(GOOD_PATCHES, small), *(_to_reach(MIN_PATCHES, side) for side in typical)]
    return max(zoom, min(max(wanted), GOOD_ZOOM))


def _to_reach(wanted: float, side: float) -> float:
    return next((zoom for zoom in ZOOMS if side * zoom >= wanted), ZOOMS[-1])
