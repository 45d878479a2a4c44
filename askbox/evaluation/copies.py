"""Recognising a picture that was saved again: re-encoded, resized, made grey, turned or mirrored.

Two shots of one scene are not copies, however alike. So small thumbnails only pick candidates,
and a candidate is a copy if no spot of it differs much from the picture.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from askbox.core.boxes import Floats

THUMBNAIL_SIDE = 16  # pixels
MIN_CORRELATION = 0.95  # between the thumbnails of copies
MAX_MISSES = 4  # of the closest candidates; the others are then no copies either
COMPARED_SIDE = 512  # pixels at most, so that a small object can tell two shots apart
RESIZED_SIDE = 96  # the same for pictures of two sizes, since resizing may drop thin lines
MIN_CONTRAST = 24  # grey levels; below this, the noise of JPEG no longer shrinks with the contrast
MAX_DIFFERENCE = 0.6  # at any spot, in standard deviations of the picture's grey levels
TURNS = (None, *Image.Transpose)


def thumbnail(picture: Image.Image) -> bytes:
    return picture.convert("L").resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR).tobytes()


class CopyFinder:
    """Finds the copies of a picture among known ones, which `open_known` opens by their places."""

    def __init__(self, thumbnails: list[bytes], open_known: Callable[[int], Image.Image]) -> None:
        self._vectors, self._open = np.stack(list(map(_vector, thumbnails))), open_known

    def copies_of(self, picture: Image.Image) -> list[int]:
        grey = picture.convert("L")
        small = Image.frombytes("L", (THUMBNAIL_SIDE,) * 2, thumbnail(grey))
        turned = np.stack([_vector(_turned(small, turn).tobytes()) for turn in TURNS])
        alike = self._vectors @ turned.T  # (known, turns)
        candidates = np.argwhere(alike >= MIN_CORRELATION).tolist()
        copies, misses = set[int](), 0
        for known, turn in sorted(candidates, key=lambda pair: -alike[pair[0], pair[1]]):
            if difference(self._open(known), _turned(grey, TURNS[turn])) <= MAX_DIFFERENCE:
                copies.add(known)
            elif (misses := misses + 1) == MAX_MISSES:
                break
        return sorted(copies)


def difference(a: Image.Image, b: Image.Image) -> float:
    """How much the most different spot differs, once size, brightness and contrast are equal."""
    most = COMPARED_SIDE if a.size == b.size else RESIZED_SIDE
    width, height = (
        max(min(one // 2, other // 2, most), 1) for one, other in zip(a.size, b.size, strict=True)
    )
    low, high = sorted((_softened(each, (width, height)) for each in (a, b)), key=np.std)
    gain = high.std() / max(float(low.std()), 1e-6)
    return float(np.abs(gain * low - high).max()) / max(float(high.std()), MIN_CONTRAST)


def _softened(picture: Image.Image, size_wh: tuple[int, int]) -> Floats:
    """Grey levels about their mean, blurred enough to hide how the picture was resampled."""
    small = picture.convert("L").resize(size_wh, Image.Resampling.BILINEAR)
    levels = np.asarray(small.filter(ImageFilter.GaussianBlur(1)), dtype=np.float32)
    return levels - levels.mean()


def _turned(picture: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return picture if turn is None else picture.transpose(turn)


def _vector(thumbnail: bytes) -> Floats:
    """A unit vector. Its last part makes blank pictures alike, which have nothing else."""
    levels = np.frombuffer(thumbnail, dtype=np.uint8).astype(np.float32)
    vector = np.append(levels - levels.mean(), np.float64(2 * THUMBNAIL_SIDE))
    return vector / np.linalg.norm(vector)
