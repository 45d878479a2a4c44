"""An image's patch features, made ready for pooling over points and boxes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from askbox.detector.features.fine import FINE_CHANNELS
from askbox.detector.features.store import Features
from askbox.detector.tracing import is_tracing, stacked

COMPONENTS = 128  # principal components that are kept
REDUCED = 64  # the leading components, for comparing patches
BRIEF = 32  # the leading components, for describing surroundings


class Projection(nn.Module):
    """The project's own principal components of the patch features."""

    centre: Tensor
    basis: Tensor

    def __init__(self, channels: int, components: int = COMPONENTS) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("basis", torch.zeros(channels, components))

    def fit(self, patches: Tensor) -> None:
        """From (N, channels)."""
        self._fit_components(patches, min_variance=1e-3)
        self.basis = self.basis.flip(1)

    def _fit_components(self, patches: Tensor, min_variance: float) -> None:
        """The leading component comes last."""
        self.centre, count = patches.mean(0), self.basis.shape[1]
        variances, directions = torch.linalg.eigh(torch.cov(patches.T))
        # Half whitening: minor directions count for more, yet noise does not take over.
        self.basis = directions[:, -count:] / variances[-count:].clamp(min=min_variance) ** 0.25


@dataclass(frozen=True)
class FeatureMap:
    features: Features
    components: Tensor  # (down, across, COMPONENTS)
    class_map: Tensor  # (down, across, classes) from the PatchClassifier
    fold: int  # the image's fold; only the members that never saw it may predict

    @cached_property
    def reduced(self) -> Tensor:
        return self.components[..., :REDUCED]

    @cached_property
    def class_table(self) -> Tensor:
        return summed_area_table(self.class_map)

    @cached_property
    def extent(self) -> Tensor:
        """Patches across and down: multiplies fractions into patches."""
        down, across, _ = self.reduced.shape
        return stacked(across, down).to(self.reduced)

    @cached_property
    def points(self) -> Tensor:
        """(patches, 2) the centre of each patch, row by row."""
        down, across, _ = self.reduced.shape
        y, x = torch.meshgrid(torch.arange(down), torch.arange(across), indexing="ij")
        return (torch.stack([x, y], -1).view(-1, 2).to(self.extent) + 0.5) / self.extent

    @cached_property
    def full_table(self) -> Tensor:
        return summed_area_table(self.features.patches)

    @cached_property
    def fine_table(self) -> Tensor:
        return self.full_table[..., -FINE_CHANNELS:].contiguous()

    @cached_property
    def reduced_table(self) -> Tensor:
        return summed_area_table(self.reduced)


def signature(reduced: Tensor) -> Tensor:
    """A unit vector of an image's coarse layout. Near-copies have nearly the same one."""
    cells = functional.adaptive_avg_pool2d(reduced.permute(2, 0, 1), 6)
    return functional.normalize(cells.flatten(), dim=0)


def summed_area_table(patches: Tensor) -> Tensor:
    table = functional.pad(patches, (0, 0, 1, 0, 1, 0))
    if is_tracing() or not table.is_cpu:
        return table.cumsum(0).cumsum(1)
    for axis in (0, 1):  # on a CPU, adding whole lines is several times as fast as cumsum
        for before, line in pairwise(table.unbind(axis)):
            line += before
    return table


def pool(table: Tensor, xyxy: Tensor, cuts: tuple[float, ...]) -> Tensor:
    """Mean features in the cells between `cuts`, given in box sides: (N, rows, columns, channels).

    The cost does not depend on a box's size. What lies outside the image counts as zero.
    """
    rows, columns, _ = table.shape
    smallest = 0.25 / stacked(columns - 1, rows - 1).to(table)
    size = torch.maximum(xyxy[:, 2:] - xyxy[:, :2], smallest)
    edges = xyxy[:, :2, None] + size[..., None] * table.new_tensor(cuts)  # (N, xy, cuts)
    return pool_grid(table, edges[:, 0], edges[:, 1])


def pool_grid(table: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
    """As `pool`, between the lines xs (N, columns + 1) and ys (N, rows + 1), in either order."""
    rows, columns, channels = table.shape
    xs, ys = xs * (columns - 1), ys * (rows - 1)
    areas = ys.diff(dim=1)[:, :, None] * xs.diff(dim=1)[:, None, :]
    xs, ys = xs.clamp(0, columns - 1), ys.clamp(0, rows - 1)
    x, y = xs.long().clamp(max=columns - 2), ys.long().clamp(max=rows - 2)
    fx, fy = xs - x, ys - y

    corner = y[:, :, None] * columns + x[:, None, :]  # (N, cuts, cuts)
    indices = corner[..., None] + stacked(0, 1, columns, columns + 1).to(corner)
    wx, wy = torch.stack([1 - fx, fx], -1), torch.stack([1 - fy, fy], -1)
    weights = wy[:, :, None, :, None] * wx[:, None, :, None, :]
    sums = _look_up(table.view(-1, channels), indices.view(-1, 4), weights.reshape(-1, 4))
    return sums.view(*corner.shape, channels).diff(dim=1).diff(dim=2).div_(areas[..., None])


def _look_up(table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """(N, channels) weighted sums of the table's rows, from indices and weights (N, 4)."""
    if is_tracing():  # ONNX has no such fused operator, and would loop over the N sums
        return (weights[:, None] @ table[indices])[:, 0]
    return functional.embedding_bag(indices, table, per_sample_weights=weights, mode="sum")
