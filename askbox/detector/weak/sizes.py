"""How large each class's boxes usually are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from askbox.core.answers import Box
from askbox.core.labels import ImageLabels
from askbox.detector.geometry import labels_of, sizes, xyxy_of

MIN_SIZE_SPREAD = 0.15  # of log size


@dataclass(frozen=True)
class SizePrior:
    """The log width and height of each class. The last row, for any class, serves UNKNOWN."""

    mean: Tensor  # (classes + 1, 2)
    spread: Tensor  # (classes + 1, 2)

    @classmethod
    def of(cls, boxes: Sequence[Box], classes: int) -> SizePrior:
        log_sizes, labels = sizes(xyxy_of(boxes)).log(), labels_of(boxes)
        overall_mean, overall_spread = log_sizes.mean(0), log_sizes.std(0, correction=0)
        means, spreads = [], []
        for label in range(classes):
            own = log_sizes[labels == label]
            mean = own.mean(0) if len(own) else overall_mean
            # A prior of two boxes of wide spread keeps a rare class from looking certain.
            squares = ((own - mean) ** 2).sum(0) + 2 * overall_spread.clamp(min=0.4) ** 2
            means.append(mean)
            spreads.append((squares / (len(own) + 1)).sqrt())
        spread = torch.stack([*spreads, overall_spread]).clamp(min=MIN_SIZE_SPREAD)
        return cls(torch.stack([*means, overall_mean]), spread)

    def strangeness(self, xyxy: Tensor, label: Tensor) -> Tensor:
        """(N,) half the squared distance from the class's usual size, in standard deviations."""
        return (((sizes(xyxy).log() - self.mean[label]) / self.spread[label]) ** 2).sum(1) / 2


def size_prior(known: Mapping[int, ImageLabels], classes: int) -> SizePrior:
    boxes = [box for each in known.values() for box in each.drawn or each.confirmed]
    return SizePrior.of(boxes, classes)
