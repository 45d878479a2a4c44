"""Fine features: the early stages of a convolutional network, at a byte for each value.

They show the edges and small details that a transformer's patches blur, for far less computing.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from askbox.detector.backbones.hub import device
from askbox.detector.backbones.resnet import CHANNELS
from askbox.detector.features.cache import Tensors
from askbox.detector.tracing import is_tracing

# They give the stages, together, about the spread of the encoder's layers.
STAGE_SCALES = (5.0, 2.9, 2.0)
STAGE_CELLS = (4, 2, 1)  # along the side of a patch
EDGE_STAGES = 2  # the first stages, which are also kept at their own resolution
EDGE_CHANNELS = CHANNELS[:EDGE_STAGES]
FINE_CHANNELS = sum(CHANNELS)  # the last ones of each patch


@dataclass(frozen=True)
class Quantised:
    """A map (down, across, channels) of values from 0 up, as bytes on a square-root scale."""

    codes: Tensor
    steps: Tensor  # (channels,)

    @classmethod
    def of(cls, values: Tensor) -> Self:
        roots = values.clamp(min=0).sqrt_()
        steps = roots.amax((0, 1)).clamp(min=1e-6) / 255
        return cls(roots.div_(steps).round_().byte().contiguous(), steps)

    def values(self) -> Tensor:
        return self.codes.to(device()).float().mul_(self.steps.to(device())).square_()


def pack(stages: list[Tensor]) -> Tensors:
    """A cache entry, from the stages that a FineEncoder gives."""
    by_patch = [
        scale * functional.avg_pool2d(each[None].permute(0, 3, 1, 2), cells)[0].permute(1, 2, 0)
        for scale, cells, each in zip(STAGE_SCALES, STAGE_CELLS, stages, strict=True)
    ]
    entry: Tensors = {}
    for place, each in enumerate(
        map(Quantised.of, [torch.cat(by_patch, -1), *stages[:EDGE_STAGES]])
    ):
        entry |= {f"codes {place}": each.codes, f"steps {place}": each.steps}
    return entry


def unpack(entry: Tensors, coarse: Tensor) -> tuple[Tensor, tuple[Quantised, ...]]:
    """The encoder's patches on the fine grid, joined by the fine features, and the stages."""
    by_patch, *stages = (
        Quantised(entry[f"codes {place}"], entry[f"steps {place}"])
        for place in range(1 + EDGE_STAGES)
    )
    size = by_patch.codes.shape[:2]
    if is_tracing() or coarse.shape[:2] != size:
        enlarged = functional.interpolate(coarse[None].permute(0, 3, 1, 2), size, mode="bilinear")
        coarse = enlarged[0].permute(1, 2, 0)
    return torch.cat([coarse, by_patch.values()], -1), tuple(stages)
