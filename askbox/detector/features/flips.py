"""Flip augmentation. A flipped copy of a boxed image teaches almost as much as a new image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntFlag
from itertools import accumulate

from PIL import Image, ImageOps

from askbox.core.answers import Box, Xyxy

# Each copy costs a pass of the encoder.
ALL_MIRRORS_FOR, ONE_MIRROR_FOR = 16, 64  # images
MIRRORED_OBJECTS = 1400  # more images get one, up to this many objects, if no proposer helps
PLENTY = 1000  # images; from here on the training sample rotates, and would need ever new copies
AMPLE_IMAGES, AMPLE_OBJECTS = 128, 3000  # with both, copies would only crowd out real examples


class Flip(IntFlag):
    NONE = 0
    ACROSS = 1
    DOWN = 2
    BOTH = 3

    def picture(self, picture: Image.Image) -> Image.Image:
        picture = ImageOps.mirror(picture) if self & Flip.ACROSS else picture
        return ImageOps.flip(picture) if self & Flip.DOWN else picture

    def xyxy(self, xyxy: Xyxy) -> Xyxy:
        x0, y0, x1, y1 = xyxy
        x0, x1 = (1 - x1, 1 - x0) if self & Flip.ACROSS else (x0, x1)
        y0, y1 = (1 - y1, 1 - y0) if self & Flip.DOWN else (y0, y1)
        return x0, y0, x1, y1

    def box(self, box: Box) -> Box:
        return replace(box, xyxy=self.xyxy(box.xyxy))


def flips_for(objects: Sequence[int], has_proposer: bool) -> Iterator[tuple[Flip, ...]]:
    """The copies that each image gets, from the number of objects in each, oldest first."""
    needs_more = not has_proposer and len(objects) < PLENTY
    is_ample = len(objects) >= AMPLE_IMAGES and sum(objects) >= AMPLE_OBJECTS
    for place, so_far in enumerate(accumulate(objects)):
        if is_ample:
            yield ()
        elif place < ALL_MIRRORS_FOR:
            yield Flip.ACROSS, Flip.DOWN, Flip.BOTH
        elif place < ONE_MIRROR_FOR or (needs_more and so_far <= MIRRORED_OBJECTS):
            yield (Flip.ACROSS,)
        else:
            yield ()
