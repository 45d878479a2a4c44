"""The Learner that trains small heads on frozen features, in seconds."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from askbox.core.answers import Box
from askbox.core.boxes import Detections, Floats, corners, iou
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track
from askbox.core.settings import Settings
from askbox.detector.features.choice import SAMPLE_OBJECTS, choose_feature_config, possible_configs
from askbox.detector.features.feature_map import signature
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.geometry import labels_of, xyxy_of
from askbox.detector.heads import regions
from askbox.detector.heads.appearance import cross_validate, identity, shape
from askbox.detector.model import Model
from askbox.detector.parallel import in_parallel
from askbox.detector.storage import model_files
from askbox.detector.training import Trained, train
from askbox.detector.weak.click_boxer import ClickBoxer
from askbox.detector.weak.sizes import SizePrior
from askbox.detector.weak.synthetic_clicks import synthetic_clicks

PLAIN = FeatureConfig()


@dataclass(frozen=True)
class TrainedHeads:
    """A TrainedModel; its methods are described there."""

    parts: Trained
    store: FeatureStore
    labels: Mapping[int, ImageLabels]
    unreadable: dict[int, str]

    @property
    def model(self) -> Model:
        return self.parts.model

    @property
    def click_boxes(self) -> Mapping[int, tuple[Box, ...]]:
        return self.parts.click_boxes

    @property
    def click_spread(self) -> float:
        return self.parts.boxer.spread

    @property
    def folds(self) -> Mapping[int, int]:
        return self.parts.folds

    @property
    def folds_are_apart(self) -> bool:
        return self.parts.folds_are_apart

    @property
    def reliance(self) -> Floats:
        return self.model.reliance.cpu().numpy()

    @property
    def finetuned_weight(self) -> float:
        return self.model.finetuned_weight

    def is_prepared(self, image: int) -> bool:
        return self.store.has(image, self.model.feature_config)

    def prepare(self, images: Iterable[int], track: Track) -> list[int]:
        return _readable(images, self.store, self.model.feature_config, track, self.unreadable)

    def map_images[T](
        self, work: Callable[[int], T], images: Sequence[int], track: Track, description: str
    ) -> dict[int, T]:
        return dict(zip(images, in_parallel(work, images, track, description), strict=True))

    def detect(self, image: int) -> Detections:
        return self.model.detect_fused(self.store, image)

    def observe(self, image: int) -> tuple[Detections, Floats]:
        feature_map = self.model.feature_map(self.store, image)
        return self.model.detect(feature_map), signature(feature_map.reduced).cpu().numpy()

    def scene(self, image: int) -> Floats:
        last_layer = FeatureConfig(self.model.feature_config.encoder_zoom)
        mean = self.store.get(image, last_layer).patches.mean((0, 1))
        return (mean / mean.norm()).cpu().numpy()

    def embed(self, image: int, boxes: Sequence[Box]) -> Floats:
        feature_map = self.model.feature_map(self.store, image)
        return regions.embed(feature_map, xyxy_of(boxes)).cpu().numpy()

    def negatives(self, image: int) -> tuple[Floats, NDArray[np.bool_]] | None:
        if (nop := self.parts.nop) is None:
            return None
        feature_map = nop.model.feature_map(self.store, image)
        scored = nop.model.score(feature_map)
        return scored.xyxy.cpu().numpy(), nop.test(feature_map, scored)(scored.xyxy).cpu().numpy()

    def detect_out_of_fold(self, image: int) -> Detections:
        model, found = self.parts.out_of_fold, self.parts.held_out
        if image not in found:
            found[image] = model.detect(model.feature_map(self.store, image, self.folds[image]))
        return found[image]

    def click_overlaps_out_of_fold(self, image: int) -> Floats:
        fold, drawn = self.folds[image], self.labels[image].drawn or ()
        boxer, familiar = self._fold_boxers[fold]
        clicked = ImageLabels(clicks=synthetic_clicks(image, drawn, boxer.spread))
        made = boxer.boxes(self.parts.unclicked, image, clicked, fold)
        # A class that nobody has boxed gets boxed as soon as it is clicked, so it does not count.
        is_fair = [box.label in familiar or not self.model.learns_proposals for box in drawn]
        return iou(corners(made), corners(drawn)).diagonal()[np.array(is_fair, dtype=bool)]

    def classes_out_of_fold(self, objects: Mapping[int, Sequence[Box]], track: Track) -> Floats:
        model, images = self.model, [image for image, boxes in objects.items() if boxes]

        def describe(image: int) -> Tensor:
            feature_map, xyxy = model.feature_map(self.store, image), xyxy_of(objects[image])
            return torch.cat([identity(feature_map, xyxy), shape(feature_map, xyxy)], 1)

        inputs = in_parallel(describe, images, track, "Checking the classes")
        labels = [labels_of(objects[image]) for image in images]
        return cross_validate(inputs, labels, model.channels, len(model.classes)).cpu().numpy()

    def calibrated(self, boxes: Iterable[Box]) -> tuple[Box, ...]:
        return self.model.calibrated(boxes)

    def with_scaling(self, scaling: tuple[float, float]) -> Self:
        model = deepcopy(self.model)
        model.scaling.copy_(torch.tensor(scaling))
        return replace(self, parts=replace(self.parts, model=model))

    def files(self, categories: Sequence[tuple[int, str]]) -> dict[str, bytes]:
        return model_files(self.model, categories, self.store.networks, self.store.display_range)

    @cached_property
    def _fold_boxers(self) -> dict[int, tuple[ClickBoxer, set[int | None]]]:
        """For each fold, a boxer that knows only the other folds' sizes, and its classes."""
        boxers, boxer = {}, self.parts.boxer
        for fold in set(self.folds.values()):
            others = [image for image, other in self.folds.items() if other != fold]
            boxes = [box for image in others for box in self.labels[image].drawn or ()]
            prior = SizePrior.of(boxes, len(self.model.classes))
            boxers[fold] = replace(boxer, prior=prior), {b.label for b in boxes} | boxer.outlined
        return boxers


@dataclass(frozen=True)
class HeadLearner:
    store: FeatureStore

    def fit(
        self,
        classes: list[str],
        labels: Mapping[int, ImageLabels],
        settings: Settings,
        track: Track,
        expect_clicks: bool,
    ) -> TrainedHeads:
        store, unreadable = self.store, dict[int, str]()
        boxed = {image: each for image, each in labels.items() if each.drawn}
        sample = _with_first_read(boxed, store, track, unreadable)
        _require(sample, unreadable)
        config = _obtainable_config(sample, boxed, store, settings, track)
        labels = {i: labels[i] for i in _readable(labels, store, config, track, unreadable)}
        _require([image for image in boxed if image in labels], unreadable)
        parts = train(classes, labels, store, config, settings, track, expect_clicks)
        return TrainedHeads(parts, store, labels, unreadable)


def _with_first_read(
    boxed: Mapping[int, ImageLabels], store: FeatureStore, track: Track, unreadable: dict[int, str]
) -> dict[int, ImageLabels]:
    """The images that choose the features. Only the first need the plain ones, or else drop out."""
    objects = 0
    for image, labels in boxed.items():
        if objects < SAMPLE_OBJECTS and _readable([image], store, PLAIN, track, unreadable):
            objects += len(labels.drawn or ())
    return {image: labels for image, labels in boxed.items() if image not in unreadable}


def _obtainable_config(
    sample: Mapping[int, ImageLabels],
    boxed: Collection[int],
    store: FeatureStore,
    settings: Settings,
    track: Track,
) -> FeatureConfig:
    """The best features that most boxed images can have. Of lost images, some may be cached."""
    try_proposer, lost = settings.proposer == "auto", dict[int, str]()
    best = choose_feature_config(sample, store, try_proposer, track=track)
    readable = _readable(boxed, store, best, track, lost)
    saved = {c: sum(store.has(image, c) for image in lost) for c in possible_configs(try_proposer)}
    earlier = max(saved, key=saved.__getitem__)
    return best if len(readable) > saved[earlier] else earlier


def _readable(
    images: Iterable[int],
    store: FeatureStore,
    config: FeatureConfig,
    track: Track,
    unreadable: dict[int, str],
) -> list[int]:
    """The images that have features, after computing those. The others go into `unreadable`."""
    images = [image for image in images if image not in unreadable]
    for image in track([i for i in images if not store.has(i, config)], "Computing features"):
        try:
            store.get(image, config)
        except UnreadableImage as error:
            unreadable[image] = str(error)
    return [image for image in images if image not in unreadable]


def _require(boxed: Collection[int], unreadable: dict[int, str]) -> None:
    if not boxed:
        cause = f" that can be read ({next(iter(unreadable.values()))})" if unreadable else ""
        raise AskboxError(f"Nothing to train on yet: there is no image with a drawn box{cause}.")
