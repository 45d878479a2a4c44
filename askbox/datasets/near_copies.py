"""Telling near-copies from their pixels alone, which needs no network's weights.

Two pictures are near-copies if no part of them differs much. An average over the whole picture
would not do: it hides a small object on a still background.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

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


class ThumbnailIndex:
    """Finds the near-copies of a picture among many."""

    def __init__(self, thumbnails: Sequence[bytes]) -> None:
        from scipy.spatial import KDTree  # slow to import, and few commands need it

        self._places = [place for place, each in enumerate(thumbnails) if each]
        self._tree = KDTree(np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE * SIDE))

    def near(self, thumbnail: bytes) -> list[int]:
        """The places of its near-copies in the list that was indexed."""
        if not thumbnail:
            return []
        rows = self._tree.query_ball_point(np.frombuffer(thumbnail, np.uint8), SAME_CELL, p=np.inf)
        return [self._places[row] for row in rows]
