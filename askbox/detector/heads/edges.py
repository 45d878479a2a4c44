"""The edge refiner: it moves each side of a box to where the object ends.

A strip across a side is cut into bins, and a small convolutional network scores each bin as the
edge. All sides and bins share most of its weights, so a few dozen boxes are enough to teach it.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from askbox.core.progress import Track
from askbox.detector.backbones.hub import quick_precision
from askbox.detector.features.feature_map import Projection, pool, pool_grid, summed_area_table
from askbox.detector.features.fine import EDGE_CHANNELS
from askbox.detector.features.store import Features
from askbox.detector.geometry import around, centres, sizes, xyxy_of
from askbox.detector.heads.ensemble import ALL, FOLDS, NO_FOLD, Layer
from askbox.detector.heads.examples import Example
from askbox.detector.parallel import sampled_in_parallel

# Distances across a side are in the box's own length in that direction, and positive outwards.
BINS, REACH = 16, 0.32
JITTER = 0.2  # the most that a side is displaced for training
PRIOR_SPREAD = 0.1  # how far a detection's side is expected to be off
TOLERANCE = 0.08  # a side is sure as far as the network's belief lies this near to it
SEGMENTS = (0.0, 0.3, 0.7, 1.0)  # the cuts along a side
CORE = (0.2, 0.8)
OUTWARDS = (-1.0, -1.0, 1.0, 1.0)

COMPONENTS, HIDDEN = 24, 32
CONTRASTS = 4  # measures of a cell that mean the same on every side
DILATIONS = (1, 2)
MAX_EXAMPLES, PROJECTION_IMAGES, PROJECTION_POINTS = 64, 12, 600
TRAINING_BOXES, BATCH, STEPS = 2400, 32, 400
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 6e-3, 0.2, 0.2


class EdgeProjection(Projection):
    """The principal components of one feature map, in and around the boxes."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, COMPONENTS)

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.basis - self.centre @ self.basis

    def fit(self, patches: Tensor) -> None:
        """From (N, channels). The components are half whitened, and have a spread of 1 in all."""
        self._fit_components(patches, min_variance=1e-4)
        self.basis /= self(patches).std().clamp(min=1e-2)


class EdgeRefiner(nn.Module):
    """Like a FoldEnsemble, it has a member for each fold that never saw that fold."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(map(EdgeProjection, (*EDGE_CHANNELS, channels)))
        inputs = len(self.projections) * (len(SEGMENTS) - 1) * (COMPONENTS + CONTRASTS)
        self.first = nn.Parameter(torch.zeros(FOLDS, 1, inputs, HIDDEN))  # shared by the sides
        self.by_side = nn.Parameter(torch.zeros(FOLDS, 4, inputs, HIDDEN))
        self.bias = nn.Parameter(torch.zeros(FOLDS, 4, 1, HIDDEN))
        self.convolutions = nn.ModuleList(Layer(3 * HIDDEN, HIDDEN) for _ in DILATIONS)
        self.last = Layer(HIDDEN, 1)

    def forward(self, strips: Tensor, members: slice = ALL) -> Tensor:
        """(sides, N, BINS, inputs) to logits (members, sides, N, BINS)."""
        weight = self.first[members] + self.by_side[members]  # (members, sides, inputs, HIDDEN)
        count, bins = len(weight), torch.arange(BINS, device=strips.device)
        # All members in one product, which is far quicker than one for each.
        hidden = strips.flatten(1, 2) @ weight.permute(1, 2, 0, 3).flatten(2)
        hidden = hidden.view(4, -1, count, HIDDEN).permute(2, 0, 1, 3)
        hidden = (hidden + self.bias[members].to(hidden)).relu().reshape(count, -1, BINS, HIDDEN)
        for layer, step in zip(self.convolutions, DILATIONS, strict=True):
            taps = torch.stack([bins - step, bins, bins + step], 1).clamp(0, BINS - 1).flatten()
            windows = hidden.index_select(2, taps).view(count, -1, 3 * HIDDEN)
            hidden = hidden + layer(windows, members).relu().view_as(hidden)
        return self.last(hidden.flatten(1, 2), members).view(count, *strips.shape[:3])

    @torch.no_grad()
    def refine(
        self, features: Features, xyxy: Tensor, fold: int, reliance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The moved boxes (N, 4), and how sure their sides are (N,), from 0 to 1.

        `reliance` (N,) is how far to act on each box. At 0, it stays and counts as sure.
        """
        if not len(xyxy):
            return xyxy, xyxy.new_zeros(0)
        members = ALL if fold == NO_FOLD else slice(fold, fold + 1)
        inputs = self.describe(features, xyxy)
        with quick_precision():
            logits = self(inputs, members).float().mean(0).transpose(0, 1)
        places = _bin_centres().to(xyxy)
        shifts = (logits - (places / PRIOR_SPREAD) ** 2 / 2).softmax(-1) @ places  # (N, sides)
        nearness = torch.exp(-(((places - shifts[..., None]) / TOLERANCE) ** 2) / 2)
        moved = xyxy + reliance[:, None] * shifts * _outward_lengths(xyxy)
        sureness = (logits.softmax(-1) * nearness).sum(-1).mean(1)
        return around(centres(moved), sizes(moved)), sureness**reliance

    def describe(self, features: Features, xyxy: Tensor) -> Tensor:
        """(sides, N, BINS, inputs): each bin's features, and how they differ from others."""
        parts = []
        for projection, each in zip(self.projections, _maps(features), strict=True):
            table = summed_area_table(projection(each))
            cells = strips(table, xyxy)
            core = functional.normalize(pool(table, xyxy, CORE), dim=-1)
            steps = functional.pad(_magnitude(cells.diff(dim=2)), (0, 0, 1, 1))
            contrasts = [
                3 * (functional.normalize(cells, dim=-1) * core).sum(-1),
                _magnitude(cells),
                2 * steps[:, :, 1:],
                2 * steps[:, :, :-1],
            ]
            parts += [cells, torch.stack(contrasts, -1)]
        return torch.cat(parts, -1).flatten(3)

    def fit(
        self,
        examples: Sequence[Example],
        features_of: Callable[[Example], Features],
        generator: torch.Generator,
        track: Track,
    ) -> None:
        """Trains from scratch, on displaced copies of the boxes. Some example must hold one."""
        examples = [example for example in examples if example.objects]
        examples.sort(key=lambda example: example.flip)
        originals = _spread([example for example in examples if not example.flip], MAX_EXAMPLES)
        examples = (originals + [example for example in examples if example.flip])[:MAX_EXAMPLES]
        self._fit_projections(_spread(originals, PROJECTION_IMAGES), features_of, generator)

        copies = TRAINING_BOXES / sum(len(example.objects) for example in examples)

        def displace(example: Example, own: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
            truth, count = xyxy_of(example.objects), math.ceil(copies * len(example.objects))
            chosen = torch.randperm(max(count, len(truth)), generator=own)[:count] % len(truth)
            truth = truth[chosen]
            noise = 2 * torch.rand(truth.shape, generator=own).to(truth) - 1
            xyxy = truth + JITTER * noise * _outward_lengths(truth)
            shifts, folds = (truth - xyxy) / _outward_lengths(xyxy), [example.fold] * count
            return self.describe(features_of(example), xyxy), shifts.T, torch.tensor(folds)

        samples = sampled_in_parallel(
            displace, examples, generator, track, "Learning where objects end"
        )
        inputs, shifts, folds = zip(*samples, strict=True)
        self._train(torch.cat(inputs, 1), torch.cat(shifts, 1), torch.cat(folds), generator)

    def _fit_projections(
        self,
        examples: Sequence[Example],
        features_of: Callable[[Example], Features],
        generator: torch.Generator,
    ) -> None:
        samples = []
        for example in examples:
            xyxy = xyxy_of(example.objects)
            xyxy = xyxy[torch.randint(len(xyxy), (PROJECTION_POINTS,), generator=generator)]
            offsets = 1.5 * (torch.rand(len(xyxy), 2, generator=generator).to(xyxy) - 0.5)
            x, y = (centres(xyxy) + offsets * sizes(xyxy)).clamp(0, 0.999).T
            maps = _maps(features_of(example))
            samples.append([m[(y * m.shape[0]).long(), (x * m.shape[1]).long()] for m in maps])
        for projection, points in zip(self.projections, zip(*samples, strict=True), strict=True):
            assert isinstance(projection, EdgeProjection)
            projection.fit(torch.cat(points))

    def _train(
        self, inputs: Tensor, shifts: Tensor, folds: Tensor, generator: torch.Generator
    ) -> None:
        """From strips (sides, N, BINS, inputs) and where their edges are (sides, N)."""
        places = _bin_centres().to(shifts)
        distances = (shifts.clamp(places[0], places[-1])[..., None] - places).abs()
        targets = (1 - distances / (places[1] - places[0])).clamp(min=0)
        visible = (folds != torch.arange(FOLDS)[:, None]).to(shifts)  # (members, N)
        for weight in (self.first, *(m.weight for m in self.modules() if isinstance(m, Layer))):
            noise = torch.randn(weight.shape, generator=generator).to(shifts)
            weight.data = noise * 0.6 / math.sqrt(noise.shape[-2])
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, LEARNING_RATE, total_steps=STEPS, pct_start=0.1, cycle_momentum=False
        )
        for batch in torch.randint(len(folds), (STEPS, BATCH), generator=generator):
            kept = torch.rand(4, BATCH, 1, inputs.shape[-1], generator=generator) > DROPOUT
            with quick_precision():
                logits = self(inputs[:, batch] * (kept.to(inputs) / (1 - DROPOUT)))
            losses = -(logits.float().log_softmax(-1) * targets[:, batch]).sum(-1).mean(1)
            optimiser.zero_grad()
            (losses * visible[:, batch]).mean().backward()
            optimiser.step()
            schedule.step()


def strips(table: Tensor, xyxy: Tensor) -> Tensor:
    """(sides, N, BINS, segments, channels) mean features across each side, from the inside out."""
    cuts = torch.linspace(-REACH, REACH, BINS + 1).to(xyxy)
    across = xyxy[..., None] + _outward_lengths(xyxy)[..., None] * cuts  # (N, sides, cuts)
    along = xyxy[:, :2, None] + sizes(xyxy)[..., None] * xyxy.new_tensor(SEGMENTS)  # (N, xy, cuts)
    return torch.stack(
        [
            pool_grid(table, along[:, 0], across[:, side])
            if side % 2
            else pool_grid(table, across[:, side], along[:, 1]).transpose(1, 2)
            for side in range(4)
        ]
    )


def _maps(features: Features) -> list[Tensor]:
    return [*(stage.values() for stage in features.stages), features.patches]


def _bin_centres() -> Tensor:
    return REACH * ((2 * torch.arange(BINS) + 1) / BINS - 1)


def _outward_lengths(xyxy: Tensor) -> Tensor:
    """(N, sides) what to add to each side to move it outwards by the box's whole length."""
    return sizes(xyxy).repeat(1, 2) * xyxy.new_tensor(OUTWARDS)


def _magnitude(cells: Tensor) -> Tensor:
    return (cells.square().mean(-1) + 1e-4).sqrt()


def _spread(examples: list[Example], most: int) -> list[Example]:
    """At most this many, from the oldest to the latest."""
    count = min(len(examples), most)
    return [examples[place * len(examples) // count] for place in range(count)]
