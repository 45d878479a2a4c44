"""Telling near-copies by their pixels and their boxes, which needs no network's weights.

Two pictures look alike if no part of them differs much. An average over the whole picture would
not do: it hides an object on a still background. The smallest objects show only in the boxes.
"""

import io
from collections.abc import Sequence
from itertools import chain

import numpy as np
from PIL import Image

from askbox.core.answers import Xyxy
from askbox.core.boxes import DUPLICATE_IOU, iou

SIDE = 32  # cells of a thumbnail, across and down
CONTRAST = 32  # every thumbnail's standard deviation, in grey levels
LOW_CONTRAST = 8  # a picture with less is stretched no further, since that would stretch its noise
BLANK = 1  # below this standard deviation, a picture shows nothing to compare
SAME_CELL = 24  # grey levels


def thumbnail(content: bytes) -> bytes:
    """A tiny grey copy of a plain image file, at a standard exposure. Empty for a blank picture."""
    picture = Image.open(io.BytesIO(content))
    picture.draft("L", (8 * SIDE, 8 * SIDE))
    cells = np.asarray(picture.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR), float)
    if cells.std() < BLANK:
        return b""
    levels = 128 + CONTRAST * (cells - cells.mean()) / max(cells.std(), LOW_CONTRAST)
    return levels.round().clip(0, 255).astype(np.uint8).tobytes()


def shared_objects(boxes: Sequence[Xyxy], others: Sequence[Sequence[Xyxy]]) -> list[int]:
    """For each of the other images, how many of its boxes lie where one of these does."""
    theirs = np.fromiter(chain.from_iterable(chain.from_iterable(others)), float).reshape(-1, 4)
    is_shared = np.zeros(len(theirs), bool)
    for box in boxes:  # one at a time, since crowded images would fill the memory
        is_shared |= iou(np.array([box]), theirs)[0] >= DUPLICATE_IOU
    owners = np.repeat(np.arange(len(others)), np.fromiter(map(len, others), int))
    return np.bincount(owners[is_shared], minlength=len(others)).tolist()


class ThumbnailIndex:
    """Finds the pictures that look like a given one."""

    def __init__(self, thumbnails: Sequence[bytes]) -> None:
        from scipy.spatial import KDTree  # slow to import, and few commands need it

        self._places = [place for place, each in enumerate(thumbnails) if each]
        self._tree = KDTree(np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE * SIDE))

    def near(self, thumbnail: bytes) -> list[int]:
        """Their places in the list that was indexed."""
        if not thumbnail:
            return []
        rows = self._tree.query_ball_point(np.frombuffer(thumbnail, np.uint8), SAME_CELL, p=np.inf)
        return [self._places[row] for row in rows]
