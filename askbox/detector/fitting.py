"""Fitting one model, from scratch, to images with their boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from askbox.detector import committee, proposals, regions
from askbox.detector.examples import Example
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.geometry import UNKNOWN, labels_of
from askbox.detector.grid import Grid
from askbox.detector.hub import device
from askbox.detector.model import Model
from askbox.progress import Track

ROW_BUDGET = 60_000  # training rows for each head, however many images there are
PROJECTION_IMAGES, PROJECTION_PATCHES = 48, 400


@dataclass(frozen=True)
class Fitter:
    """What the fits of one round have in common."""

    classes: list[str]
    store: FeatureStore
    recipe: Recipe
    reliance: Tensor  # (classes,)
    seed: int
    track: Track

    def fit(self, examples: Sequence[Example]) -> Model:
        generator = torch.Generator().manual_seed(self.seed)
        model = self._new_model(examples, generator)
        centre = model.projection.centre
        model.painter.fit(((self._patches(e) - centre, e) for e in examples), generator)
        rarity = _rarity(examples, len(self.classes))
        limit = max(ROW_BUDGET // len(examples), 8)

        def grid_of(example: Example) -> Grid:
            return model.grid(self.store, example.image, example.fold, example.mirror)

        if model.learns_proposals:
            usable = [e for e in examples if e.objects or e.is_complete]
            rows = [
                proposals.sample(grid_of(example), example, rarity, limit, generator)
                for example in self.track(usable, "Learning where objects are")
            ]
            committee.fit(model.proposal_head, rows, proposals.loss, generator)

        rows = []
        for example in self.track(examples, "Learning what they are"):
            grid = grid_of(example)
            proposed = model.propose(grid)[0] if example.is_complete else grid.features.xyxy
            rows.append(regions.sample(grid, example, proposed, rarity, limit, generator))
        objects = sum(len(example.objects) for example in examples if not example.mirror)
        model.region_head.fit(rows, objects, generator)
        return model

    def _new_model(self, examples: Sequence[Example], generator: torch.Generator) -> Model:
        some = []
        for example in examples[:: -(-len(examples) // PROJECTION_IMAGES)]:
            flat = self._patches(example).flatten(0, 1)
            some.append(flat[torch.randperm(len(flat), generator=generator)[:PROJECTION_PATCHES]])
        patches = torch.cat(some)
        model = Model(self.classes, self.recipe, channels=patches.shape[1])
        model.reliance = self.reliance
        model.projection.fit(patches)
        return model.to(device())

    def _patches(self, example: Example) -> Tensor:
        return self.store.get(example.image, self.recipe, example.mirror).patches


def _rarity(examples: Sequence[Example], classes: int) -> Tensor:
    """(classes + 1,) sampling weights that favour rare classes. The last, 1, serves UNKNOWN."""
    labels = labels_of([box for example in examples for box in example.objects])
    counts = torch.bincount(labels[labels != UNKNOWN], minlength=classes).clamp(min=1)
    weights = counts.rsqrt()
    weights *= counts.sum() / (weights * counts).sum()
    return torch.cat([weights, weights.new_ones(1)])
