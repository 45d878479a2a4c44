"""The sizes at which the network sees an image.

The network knows objects of one range of sizes. It sees each image at a few levels, each smaller
than the last, so that every object falls into that range at some level (SNIP; Singh and Davis,
2018). Small training crops then serve objects of any size.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from askbox.core.boxes import Floats
from askbox.detector.finetuned.network import MAX_LEVELS

STEP = 2.0  # each level is this many times smaller than the last
LONGEST = 104.0  # pixels: the longest side of an object at its level
SHORTEST = LONGEST / (1.25 * STEP)  # likewise; neighbouring levels overlap
SMALL_SHARE, SMALL_SIDE = 0.15, 26.0  # at the first level, this share of objects is under this side
ENLARGED_SIDE = 18.0  # likewise, where that takes enlarging the image, which adds no detail
MIN_LONG_SIDE, MAX_LONG_SIDE = 128, 2048  # pixels of an image at the first level
HEADROOM = 1.3  # objects may be this much larger than any that is labelled


@dataclass(frozen=True)
class Pyramid:
    long_side: int  # pixels of an image at the first level
    levels: int

    def __post_init__(self) -> None:
        if not (0 < self.long_side <= MAX_LONG_SIDE and 0 < self.levels <= MAX_LEVELS):
            raise ValueError(f"{self} is out of range")

    @classmethod
    def for_objects(cls, sizes_wh: Floats, own_long_side: float) -> Self:
        """From (N, 2) sizes, in units of their image's long side, and that side in pixels."""
        small = np.quantile(np.sqrt(sizes_wh.prod(1)), SMALL_SHARE)
        wanted = np.clip(own_long_side, ENLARGED_SIDE / small, SMALL_SIDE / small)
        long_side = round(float(np.clip(wanted, MIN_LONG_SIDE, MAX_LONG_SIDE)))
        largest = long_side * min(HEADROOM * float(sizes_wh.max()), 1)
        return cls(
            long_side, min(max(math.ceil(math.log(largest / LONGEST, STEP)), 0) + 1, MAX_LEVELS)
        )

    def long_side_at(self, level: int) -> float:
        return self.long_side / STEP**level

    def range_at(self, level: int) -> tuple[float, float]:
        """The longest sides, in the level's pixels, of the objects that it is to find."""
        return SHORTEST if level else 0, LONGEST if level < self.levels - 1 else math.inf

    def levels_of(self, side: float) -> list[int]:
        """The levels that find an object whose longest side is this share of its image's."""
        ranges = enumerate(map(self.range_at, range(self.levels)))
        return [i for i, (low, high) in ranges if low <= side * self.long_side_at(i) <= high]
