"""Taking frames from a video as JPEG files, and leaving out those that show nothing new."""

import io
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from askbox.core.files import write_atomically
from askbox.core.images import content_digest

CELLS = 480  # along a frame's long side, at most
SMALLEST_CELL = 4  # pixels across; the average over a cell quiets a sensor's noise
NOISE_MEDIANS = 12  # a change counts from this many times the median change of a cell,
LEAST_CHANGE, SURE_CHANGE = 14, 28  # within these bounds, in levels of one colour
COARSE = 8  # cells across and down, for finding the kept frames that a new one may repeat
COMPARED = 3  # of the most similar kept frames, beside the latest

Cells = NDArray[np.int16]


class KeptFrames:
    """The frames that have been kept from one video, as files."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._files: list[Path] = []
        self._coarse: NDArray[np.float32] = np.empty((1, 3 * COARSE**2), np.float32)  # it doubles
        self._cells_of = lru_cache(2 * COMPARED)(_stored_cells)
        for file in files:
            self._remember(file)

    def repeats(self, frame: Image.Image) -> bool:
        """Whether it is a near-copy of a kept frame: no cell of it differs by more than noise."""
        cells, count = _cells(frame), len(self._files)
        distances = np.abs(self._coarse[:count] - _coarse(cells)).sum(1)
        closest = [self._files[place] for place in distances.argsort()[:COMPARED]]
        compared = dict.fromkeys([*self._files[-1:], *closest])
        return any(_are_alike(cells, self._cells_of(file)) for file in compared)

    def keep(self, frame: Image.Image, file: Path) -> str:
        """Writes the frame, and returns its file's digest."""
        frame.save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        write_atomically(file, jpeg.getvalue())
        self._remember(file)
        return content_digest(jpeg.getvalue())

    def _remember(self, file: Path) -> None:
        if len(self._files) == len(self._coarse):
            self._coarse = np.concatenate([self._coarse, self._coarse])
        self._coarse[len(self._files)] = _coarse(self._cells_of(file))
        self._files.append(file)


def _cells(frame: Image.Image) -> Cells:
    side = max(-(-max(frame.size) // CELLS), SMALLEST_CELL)
    size = max(frame.width // side, 1), max(frame.height // side, 1)
    return np.asarray(frame.resize(size, Image.Resampling.BOX), np.int16)


def _stored_cells(file: Path) -> Cells:
    with Image.open(file) as frame:
        return _cells(frame)


def _coarse(cells: Cells) -> NDArray[np.float32]:
    small = Image.fromarray(cells.astype(np.uint8)).resize((COARSE, COARSE), Image.Resampling.BOX)
    return np.asarray(small, np.float32).ravel()


def _are_alike(a: Cells, b: Cells) -> bool:
    """It goes by the largest change, so that one small object is enough to tell them apart."""
    if a.shape != b.shape:
        return False
    changes = np.abs(a - b)
    largest = changes.max()
    if not LEAST_CHANGE <= largest < SURE_CHANGE:
        return bool(largest < LEAST_CHANGE)
    return bool(largest < NOISE_MEDIANS * np.median(changes))
