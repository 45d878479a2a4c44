"""Batches of small, augmented crops to train on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from askbox.core.boxes import Floats
from askbox.detector.backbones.hub import MEANS, SPREADS
from askbox.detector.features.flips import Flip
from askbox.detector.finetuned.pyramid import Pyramid
from askbox.detector.finetuned.targets import Targets

SIDE = 160  # pixels
ON_OBJECT = 0.7  # the share of crops that are cut around an object
BALANCE = 0.7  # 1 would give every class as many crops, and 0 every object
ZOOM, STRETCH = 0.25, 0.1  # the most that a crop's scale and aspect change, as logarithms
FLIP_CHANCES = (0.4, 0.3, 0.15, 0.15)  # in the order of Flip's values
GAMMA, CONTRAST, BRIGHTNESS, TINT = 0.3, 0.3, 0.1, 0.04
MIN_VISIBLE = 0.6  # of an object that a crop cuts, for it to be taught
MARGIN = 16  # pixels beyond the image that a crop may show, unless the image is smaller


@dataclass(frozen=True)
class TrainingImage:
    picture: Image.Image
    targets: Targets
    is_complete: bool  # people have marked every object


@dataclass(frozen=True)
class Batch:
    """Crops and their objects, which are padded with empty boxes to the same number M."""

    pixels: Tensor  # (batch, 3, SIDE, SIDE) normalised
    levels: Tensor  # (batch,)
    flips: Tensor  # (batch,)
    xyxy: Tensor  # (batch, M, 4) pixels
    classes: Tensor  # (batch, M, classes)
    chances: Tensor  # (batch, M)
    box_weights: Tensor  # (batch, M)


class CropSampler:
    """Cuts crops from some images, around objects of rare classes more often.

    With `only_answered`, it cuts around people's objects, and anywhere in complete images.
    """

    def __init__(
        self, images: Sequence[TrainingImage], pyramid: Pyramid, only_answered: bool
    ) -> None:
        self.pyramid = pyramid
        self.anywhere = [each for each in images if each.is_complete or not only_answered] or images
        self.objects = [(each, xyxy) for each in images for xyxy in each.targets.xyxy]
        shares = np.concatenate(
            [
                each.classes * (each.is_answered if only_answered else each.chances)[:, None]
                for each in (image.targets for image in images)
            ]
        )
        self.cumulative = (shares @ (shares.sum(0) + 1) ** -BALANCE).cumsum()

    def crop(self, random: np.random.Generator) -> list[Tensor]:
        """One crop's part of each field of a Batch."""
        if self.cumulative.any() and random.random() < ON_OBJECT:
            place = self.cumulative.searchsorted(random.random() * self.cumulative[-1])
            image, (low, high) = self.objects[place][0], self.objects[place][1].reshape(2, 2)
            size = (high - low) * image.picture.size / max(image.picture.size)
            level = int(random.choice(self.pyramid.levels_of(size.max())))
            return self._cut(image, level, (low + high) / 2, size, random)
        image = self.anywhere[int(random.integers(len(self.anywhere)))]
        sides = np.array([self.pyramid.long_side_at(i) for i in range(self.pyramid.levels)])
        level = int(random.choice(len(sides), p=sides / sides.sum()))
        return self._cut(image, level, random.random(2), np.zeros(2), random)

    def _cut(
        self,
        image: TrainingImage,
        level: int,
        centre: Floats,
        size: Floats,
        random: np.random.Generator,
    ) -> list[Tensor]:
        stretch = random.uniform(-STRETCH, STRETCH)
        zoom = np.exp(random.uniform(-ZOOM, ZOOM) + np.array([stretch, -stretch]))
        long_side = self.pyramid.long_side_at(level) * zoom
        extent = long_side * image.picture.size / max(image.picture.size)  # the image, in pixels
        slack = (SIDE - size * long_side).clip(min=0) / 2
        corner = centre * extent - SIDE / 2 + random.uniform(-slack, slack)
        limits = np.sort([np.full(2, -MARGIN), extent + MARGIN - SIDE], axis=0)
        corner = corner.clip(*limits).round()

        flip = Flip(int(random.choice(len(FLIP_CHANCES), p=FLIP_CHANCES)))
        pixels = _window(image.picture, extent, corner, random)
        xyxy = image.targets.xyxy * np.tile(extent, 2) - np.tile(corner, 2)
        for axis, is_flipped in enumerate((flip & Flip.ACROSS, flip & Flip.DOWN)):
            if is_flipped:
                pixels = pixels.flip(2 - axis)
                xyxy[:, [axis, axis + 2]] = SIDE - xyxy[:, [axis + 2, axis]]

        sides = xyxy[:, 2:] - xyxy[:, :2]
        inside = xyxy.clip(0, SIDE)
        visible = (inside[:, 2:] - inside[:, :2]).prod(1) / sides.prod(1).clip(min=1e-6)
        shortest, longest = self.pyramid.range_at(level)
        kept = (visible > 0) & (sides.max(1) >= shortest * math.exp(-ZOOM))
        kept &= sides.max(1) <= longest * math.exp(ZOOM)
        chances = image.targets.chances * (visible >= MIN_VISIBLE)
        objects = (xyxy, image.targets.classes, chances, image.targets.box_weights)
        return [
            pixels,
            torch.tensor(level),
            torch.tensor(flip.value),
            *(torch.from_numpy(each[kept]).float() for each in objects),
        ]


def collate(crops: Sequence[list[Tensor]], device: torch.device) -> Batch:
    fields = list(zip(*crops, strict=True))
    stacked = [torch.stack(each) for each in fields[:3]]
    # One more empty box each, so that no batch is without any.
    padded = [
        pad_sequence([torch.cat([t, t.new_zeros(1, *t.shape[1:])]) for t in each], batch_first=True)
        for each in fields[3:]
    ]
    return Batch(*(each.to(device) for each in stacked + padded))


def _window(
    picture: Image.Image, extent: Floats, corner: Floats, random: np.random.Generator
) -> Tensor:
    """(3, SIDE, SIDE) of the picture at `extent` pixels, in another light, and grey beyond it."""
    low = corner.clip(min=0)
    high = np.maximum(np.minimum(corner + SIDE, np.floor(extent)), low + 1)
    box = np.concatenate([low / extent, (high / extent).clip(max=1)]) * np.tile(picture.size, 2)
    (width, height), (x, y) = (high - low).astype(int), (low - corner).astype(int)
    part = picture.resize((width, height), Image.Resampling.BICUBIC, tuple(box), reducing_gap=3)
    values = torch.from_numpy(np.array(part)).permute(2, 0, 1) / 255
    values = values ** math.exp(random.uniform(-GAMMA, GAMMA))
    values = values.mean() + (values - values.mean()) * math.exp(
        random.uniform(-CONTRAST, CONTRAST)
    )
    values *= torch.tensor(1 + random.uniform(-TINT, TINT, (3, 1, 1)), dtype=torch.float)
    values += random.uniform(-BRIGHTNESS, BRIGHTNESS)
    means, spreads = torch.tensor([MEANS, SPREADS])[..., None, None]
    window = torch.zeros(3, SIDE, SIDE)
    window[:, y : y + height, x : x + width] = (values.clamp(0, 1) - means) / spreads
    return window
