"""One image's answers, in the form that the heads learn from."""

from dataclasses import dataclass

from torch import Tensor

from askbox.core.answers import Box, Provenance
from askbox.detector.features.flips import Flip
from askbox.detector.heads.ensemble import NO_FOLD

UNKNOWN_SHARE = 0.25  # in a class map; from here on, a place may hold an unlabelled object


@dataclass(frozen=True)
class Example:
    image: int
    provenance: Provenance  # CONFIRMED means that the image is only partly labelled
    objects: tuple[Box, ...]
    denied: tuple[Box, ...] = ()
    fold: int = NO_FOLD
    flip: Flip = Flip.NONE  # of the image; the boxes are flipped already
    unknown: tuple[int, ...] = ()  # classes that nobody looked for in this image

    @property
    def is_complete(self) -> bool:
        return self.provenance is not Provenance.CONFIRMED

    @property
    def box_weight(self) -> float:
        """How far to trust the boxes' sides."""
        return 1.0 if self.provenance is Provenance.DRAWN else 0.3

    def may_be_unlabelled(self, class_shares: Tensor) -> Tensor:
        """(N,) from (N, classes): where it looks like a class that nobody looked for."""
        return class_shares[:, list(self.unknown)].sum(1) > UNKNOWN_SHARE
