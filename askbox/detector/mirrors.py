"""Mirrored copies of the first boxed images, which are worth almost as much as new ones."""

from dataclasses import replace
from enum import IntFlag

from PIL import Image, ImageOps

from askbox.answers import Box, Xyxy

ALL_MIRRORS_FOR, ONE_MIRROR_FOR = 16, 64  # images; each copy costs a pass of the encoder


class Mirror(IntFlag):
    NONE = 0
    ACROSS = 1
    DOWN = 2
    BOTH = 3

    def picture(self, picture: Image.Image) -> Image.Image:
        picture = ImageOps.mirror(picture) if self & Mirror.ACROSS else picture
        return ImageOps.flip(picture) if self & Mirror.DOWN else picture

    def xyxy(self, xyxy: Xyxy) -> Xyxy:
        x0, y0, x1, y1 = xyxy
        x0, x1 = (1 - x1, 1 - x0) if self & Mirror.ACROSS else (x0, x1)
        y0, y1 = (1 - y1, 1 - y0) if self & Mirror.DOWN else (y0, y1)
        return x0, y0, x1, y1

    def box(self, box: Box) -> Box:
        return replace(box, xyxy=self.xyxy(box.xyxy))


def mirrors_for(place: int) -> tuple[Mirror, ...]:
    """The copies that an image gets, from how many were boxed before it."""
    if place < ALL_MIRRORS_FOR:
        return Mirror.ACROSS, Mirror.DOWN, Mirror.BOTH
    return (Mirror.ACROSS,) if place < ONE_MIRROR_FOR else ()
