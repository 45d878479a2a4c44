"""Box arithmetic on tensors. Boxes are (N, 4) xyxy in fractions of the image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from askbox.core.answers import Box, Click
from askbox.detector.backbones.hub import device

UNKNOWN = -1  # in a tensor of labels: nobody gave a class
MIN_SIDE = 1e-3


def xyxy_of(boxes: Sequence[Box]) -> Tensor:
    return torch.tensor([box.xyxy for box in boxes], device=device()).reshape(-1, 4).float()


def labels_of(objects: Sequence[Box | Click]) -> Tensor:
    labels = [UNKNOWN if each.label is None else each.label for each in objects]
    return torch.tensor(labels, dtype=torch.long, device=device())


def centres(xyxy: Tensor) -> Tensor:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def sizes(xyxy: Tensor) -> Tensor:
    return (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=MIN_SIDE)


def around(centre_xy: Tensor, size_wh: Tensor) -> Tensor:
    """Boxes of the given sizes, cut to the image but never to nothing."""
    low = (centre_xy - size_wh / 2).clamp(0, 1 - MIN_SIDE)
    high = torch.maximum(centre_xy + size_wh / 2, low + MIN_SIDE).clamp(max=1)
    return torch.cat([low, high], -1)


def to_deltas(xyxy: Tensor, target: Tensor) -> Tensor:
    shift = (centres(target) - centres(xyxy)) / sizes(xyxy)
    return torch.cat([shift, (sizes(target) / sizes(xyxy)).log()], -1)


def apply_deltas(xyxy: Tensor, deltas: Tensor) -> Tensor:
    size = sizes(xyxy)
    return around(centres(xyxy) + deltas[..., :2] * size, size * deltas[..., 2:].clamp(-2, 2).exp())


def jitter(xyxy: Tensor, copies: int, generator: torch.Generator) -> Tensor:
    """Copies of each box, from nearly exact to clearly wrong."""
    repeated = xyxy.repeat(copies, 1)
    strength = torch.rand(len(repeated), 1, generator=generator)
    noise = torch.randn(len(repeated), 4, generator=generator) * torch.tensor(
        [0.3, 0.3, 0.55, 0.55]
    )
    return apply_deltas(repeated, (strength * noise).to(xyxy.device))


def best_of(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's largest score and its column; zeros where there are no columns."""
    if scores.shape[1] == 0:
        return scores.new_zeros(len(scores)), scores.new_zeros(len(scores), dtype=torch.long)
    values, columns = scores.max(1)
    return values, columns


def strays(points: Tensor, xyxy: Tensor) -> Tensor:
    """(points, boxes) the distance from each box's centre, in that box's sides."""
    return ((points[:, None] - centres(xyxy)) / sizes(xyxy)).norm(dim=-1)
