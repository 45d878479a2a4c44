"""Fitting one model, from scratch, to images with their boxes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from askbox.core.progress import Track
from askbox.detector.backbones.hub import device
from askbox.detector.features.feature_map import FeatureMap, Projection
from askbox.detector.features.store import FeatureConfig, Features, FeatureStore
from askbox.detector.geometry import UNKNOWN, labels_of
from askbox.detector.heads import ensemble, proposals, regions
from askbox.detector.heads.edges import EdgeRefiner
from askbox.detector.heads.ensemble import NO_FOLD, Rows
from askbox.detector.heads.examples import Example
from askbox.detector.model import Model
from askbox.detector.parallel import sampled_in_parallel

ROW_BUDGET = 60_000  # training rows for each head, however many images there are
PROJECTION_IMAGES, PROJECTION_PATCHES = 32, 10_000  # in all


@dataclass(frozen=True)
class Fitted:
    """A model and the rows that its heads learned from.

    Reading the images takes most of a fit's time, so training on the rows again is quick.
    """

    model: Model
    patch_rows: Sequence[Rows]  # none unless it learns proposals
    region_rows: Sequence[Rows]
    seed: int

    def final(self, background: Sequence[Rows], unfold: bool) -> Model:
        """A model that has learned these rows as well. With `unfold`, no member misses a fold."""
        model, generator = deepcopy(self.model), torch.Generator().manual_seed(self.seed)
        background = [each for each in background if len(each.inputs)]
        for head, learned, added, loss in (
            (model.proposal_head, self.patch_rows, [], proposals.loss),
            (model.region_head.ensemble, self.region_rows, background, regions.loss),
        ):
            if added or (unfold and any(each.fold != NO_FOLD for each in learned)):
                rows = [replace(each, fold=NO_FOLD) for each in (*learned, *added)]
                ensemble.fit(head, rows, loss, generator)
        return model


@dataclass(frozen=True)
class Fitter:
    """What the fits of one round have in common."""

    classes: list[str]
    store: FeatureStore
    feature_config: FeatureConfig
    projection: Projection
    reliance: Tensor  # (classes,)
    seed: int
    track: Track
    edge_refiner: EdgeRefiner | None = None  # for a config with fine features

    def with_edges_from(self, drawn: Sequence[Example]) -> Self:
        """A fitter whose models share an edge refiner. Boxes that a model made cannot teach it."""
        if not self.feature_config.fine:
            return self
        refiner = EdgeRefiner(channels=len(self.projection.centre)).to(device())
        refiner.fit(drawn, self._features, torch.Generator().manual_seed(self.seed), self.track)
        return replace(self, edge_refiner=refiner)

    def fit(self, examples: Sequence[Example]) -> Fitted:
        generator = torch.Generator().manual_seed(self.seed)
        model = self._new_model()
        model.patch_classifier.fit(examples, self._centred_patches, generator, self.track)
        rarity = _rarity(examples, len(self.classes))
        limit = max(ROW_BUDGET // len(examples), 8)

        def feature_map_of(example: Example) -> FeatureMap:
            return model.feature_map(self.store, example.image, example.fold, example.flip)

        def patches_of(example: Example, own: torch.Generator) -> Rows:
            return proposals.sample(feature_map_of(example), example, rarity, limit, own)

        def regions_of(example: Example, own: torch.Generator) -> regions.RegionRows:
            feature_map = feature_map_of(example)
            proposed = (
                model.propose(feature_map)[0] if example.is_complete else feature_map.features.xyxy
            )
            return regions.sample(feature_map, example, proposed, rarity, limit, own)

        patches = []
        if model.learns_proposals:
            usable = [e for e in examples if e.objects or e.is_complete]
            patches = sampled_in_parallel(
                patches_of, usable, generator, self.track, "Learning where objects are"
            )
            ensemble.fit(model.proposal_head, patches, proposals.loss, generator)

        rows = sampled_in_parallel(
            regions_of, examples, generator, self.track, "Learning what they are"
        )
        objects = sum(len(example.objects) for example in examples if not example.flip)
        model.region_head.fit(rows, objects, generator)
        return Fitted(model, patches, rows, self.seed)

    def _new_model(self) -> Model:
        model = Model(self.classes, self.feature_config, channels=len(self.projection.centre))
        model.projection, model.reliance = self.projection, self.reliance
        model.edge_refiner = self.edge_refiner
        return model.to(device())

    def _centred_patches(self, example: Example) -> Tensor:
        return self._features(example).patches - self.projection.centre

    def _features(self, example: Example) -> Features:
        return self.store.get(example.image, self.feature_config, example.flip)


def fit_projection(images: Sequence[int], store: FeatureStore, config: FeatureConfig) -> Projection:
    """The principal components of a sample of these images' patches."""
    images = images[:: -(-len(images) // PROJECTION_IMAGES)]
    generator, each = torch.Generator().manual_seed(0), PROJECTION_PATCHES // len(images)
    maps = (store.get(image, config).patches.flatten(0, 1) for image in images)
    patches = torch.cat([m[torch.randperm(len(m), generator=generator)[:each]] for m in maps])
    projection = Projection(patches.shape[1])
    projection.fit(patches)
    return projection


def _rarity(examples: Sequence[Example], classes: int) -> Tensor:
    """(classes + 1,) sampling weights that favour rare classes. The last, 1, serves UNKNOWN."""
    labels = labels_of([box for example in examples for box in example.objects])
    counts = torch.bincount(labels[labels != UNKNOWN], minlength=classes).clamp(min=1)
    weights = counts.rsqrt()
    weights *= counts.sum() / (weights * counts).sum()
    return torch.cat([weights, weights.new_ones(1)])
