"""One image's answers, in the form that the heads learn from."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from askbox.core.answers import Box, Provenance
from askbox.detector.features.flips import Flip
from askbox.detector.heads.ensemble import NO_FOLD


@dataclass(frozen=True)
class Example:
    image: int
    provenance: Provenance  # CONFIRMED means that the image is only partly labelled
    objects: tuple[Box, ...]
    denied: tuple[Box, ...] = ()
    fold: int = NO_FOLD
    flip: Flip = Flip.NONE  # of the image; the boxes are flipped already
    # On a partly labelled image: which of these proposals are surely background? (NOP)
    negatives: Callable[[Tensor], Tensor] | None = None

    @property
    def is_complete(self) -> bool:
        return self.provenance is not Provenance.CONFIRMED

    @property
    def box_weight(self) -> float:
        """How far to trust the boxes' sides."""
        return 1.0 if self.provenance is Provenance.DRAWN else 0.3
