"""One image's answers, in the form that the heads learn from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from askbox.core.answers import Box, Provenance
from askbox.detector.backbones.hub import device
from askbox.detector.features.flips import Flip
from askbox.detector.heads.ensemble import NO_FOLD

UNKNOWN_SHARE = 0.25  # in a class map; from here on, a place may hold an unlabelled object
MODEL_MADE = 0.3  # the weight of a box's sides, unless a person drew them


@dataclass(frozen=True)
class Example:
    image: int
    provenance: Provenance  # CONFIRMED means that the image is only partly labelled
    objects: tuple[Box, ...]
    denied: tuple[Box, ...] = ()
    fold: int = NO_FOLD
    flip: Flip = Flip.NONE  # of the image; the boxes are flipped already
    unknown: tuple[int, ...] = ()  # classes that nobody looked for in this image
    by_hand: tuple[bool, ...] = ()  # whether a person drew each object; empty if nobody drew any

    @property
    def is_complete(self) -> bool:
        return self.provenance is not Provenance.CONFIRMED

    @property
    def box_weights(self) -> Tensor:
        """(objects,) how far to trust each box's sides."""
        by_hand = self.by_hand or (False,) * len(self.objects)
        return torch.tensor([1 if each else MODEL_MADE for each in by_hand], device=device())

    def may_be_unlabelled(self, class_shares: Tensor) -> Tensor:
        """(N,) from (N, classes): where it looks like a class that nobody looked for."""
        return class_shares[:, list(self.unknown)].sum(1) > UNKNOWN_SHARE
