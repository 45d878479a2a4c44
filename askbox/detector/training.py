"""Training a model from scratch on every kind of answer.

A first model learns from the boxes that people drew or confirmed. It turns clicks into boxes and
finds the negatives of partly labelled images. The final model then learns from all of it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from askbox.answers import Box, Knowledge, Provenance
from askbox.detector import committee, nop, proposals, regions
from askbox.detector.clicks import SizePrior, boxes_for_clicks, nearest_boxes
from askbox.detector.examples import Example
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.geometry import UNKNOWN, labels_of, xyxy_of
from askbox.detector.model import Model
from askbox.progress import Track, silently
from askbox.settings import Settings

ROW_BUDGET = 60_000  # training rows for each head, however many images there are
PROJECTION_IMAGES, PROJECTION_PATCHES = 48, 400
CALIBRATION_IMAGES = 60


@dataclass(frozen=True)
class Trained:
    model: Model
    folds: dict[int, int]  # of the boxed images; empty while they are too few to hold any out
    click_boxes: dict[int, tuple[Box, ...]]
    epsilon: float | None  # as NOP used it


def train(
    classes: list[str],
    known: Mapping[int, Knowledge],
    store: FeatureStore,
    recipe: Recipe,
    settings: Settings,
    track: Track = silently,
) -> Trained:
    """Needs at least one drawn box."""
    folds = assign_folds(known)
    drawn = [
        Example(image, Provenance.DRAWN, each.drawn, fold=folds.get(image, committee.SEEN_BY_ALL))
        for image, each in known.items()
        if each.drawn is not None
    ]
    questioned = [
        Example(image, Provenance.CONFIRMED, tuple(each.confirmed), tuple(each.denied))
        for image, each in known.items()
        if each.drawn is None and (each.confirmed or each.denied)
    ]
    first = _fit(classes, drawn + questioned, store, recipe, settings.seed, track)
    if len(drawn) == len(known):
        return Trained(first, folds, {}, None)

    prior = size_prior(known, len(classes))
    clicked, click_boxes = [], {}
    for image in track(
        [i for i, each in known.items() if each.clicks is not None], "Boxing clicks"
    ):
        grid, each = first.grid(store, image), known[image]
        if settings.click_rule == "nearest":
            boxes = nearest_boxes(first, grid, each.clicks or ())
        else:
            boxes = boxes_for_clicks(first, grid, each, prior)
        click_boxes[image] = boxes
        if len(boxes) == len(each.clicks or ()):
            clicked.append(Example(image, Provenance.CLICK, boxes, tuple(each.denied)))

    epsilon = _epsilon(first, drawn if folds else [], store, settings)
    partial_images = [
        replace(example, negatives=_negatives(first, example, store, settings, epsilon))
        for example in track(
            [e for e in questioned if e.image not in click_boxes], "Finding negatives"
        )
    ]
    final = _fit(classes, drawn + clicked + partial_images, store, recipe, settings.seed, track)
    return Trained(final, folds, click_boxes, epsilon)


def assign_folds(known: Mapping[int, Knowledge]) -> dict[int, int]:
    """Deals boxed images into folds in turn, so that each fold gets its share of objects."""
    boxed = [image for image, each in known.items() if each.drawn]
    if len(boxed) < committee.MEMBERS:
        return {}
    boxed += [image for image, each in known.items() if each.drawn == ()]
    return {image: turn % committee.MEMBERS for turn, image in enumerate(boxed)}


def size_prior(known: Mapping[int, Knowledge], classes: int) -> SizePrior:
    boxes = [box for each in known.values() for box in (*(each.drawn or ()), *each.confirmed)]
    return SizePrior.of(boxes, classes)


def _epsilon(
    model: Model, held_out: list[Example], store: FeatureStore, settings: Settings
) -> float:
    if settings.nop_epsilon is not None:
        return settings.nop_epsilon
    if not held_out:
        return nop.PUBLISHED_EPSILON
    scored = [
        (model.score(model.grid(store, e.image), e.fold), xyxy_of(e.objects))
        for e in held_out[:CALIBRATION_IMAGES]
    ]
    return nop.calibrate(scored, settings.nop_tau)


def _negatives(
    model: Model, example: Example, store: FeatureStore, settings: Settings, epsilon: float
) -> Callable[[Tensor], Tensor] | None:
    if settings.nop == "off" or not example.objects:
        return None
    grid = model.grid(store, example.image)
    if settings.nop == "aspect":
        plausible = settings.nop_aspect_min, settings.nop_aspect_max
        return partial(
            nop.by_aspect, size_wh=grid.features.size_wh, plausible=plausible, tau=settings.nop_tau
        )
    scored = model.score(grid)
    return partial(
        nop.inverse_set, b=scored.xyxy[nop.suspicion(scored) > epsilon], tau=settings.nop_tau
    )


def _fit(
    classes: list[str],
    examples: list[Example],
    store: FeatureStore,
    recipe: Recipe,
    seed: int,
    track: Track,
) -> Model:
    generator = torch.Generator().manual_seed(seed)
    patches = []
    for example in examples[:: -(-len(examples) // PROJECTION_IMAGES)]:
        flat = store.get(example.image, recipe).patches.flatten(0, 1)
        patches.append(flat[torch.randperm(len(flat), generator=generator)[:PROJECTION_PATCHES]])
    model = Model(classes, recipe, store.networks.encoder_name, channels=patches[0].shape[1])
    model.projection.fit(torch.cat(patches))
    rarity = _rarity(examples, len(classes))
    limit = max(ROW_BUDGET // len(examples), 8)

    rows = []
    for example in track(
        [e for e in examples if e.objects or e.is_complete], "Learning where objects are"
    ):
        grid = model.grid(store, example.image)
        rows.append(proposals.sample(grid, example, rarity, limit, generator))
    committee.fit(model.proposal_head, rows, proposals.loss, generator)

    rows = []
    for example in track(examples, "Learning what they are"):
        grid = model.grid(store, example.image)
        proposed = (
            model.propose(grid, example.fold)[0] if example.is_complete else grid.features.xyxy
        )
        rows.append(regions.sample(grid, example, proposed, rarity, limit, generator))
    committee.fit(model.region_head, rows, regions.loss, generator)
    return model


def _rarity(examples: list[Example], classes: int) -> Tensor:
    """(classes + 1,) sampling weights that favour rare classes. The last, 1, serves UNKNOWN."""
    labels = labels_of([box for example in examples for box in example.objects])
    counts = torch.bincount(labels[labels != UNKNOWN], minlength=classes).clamp(min=1)
    weights = counts.rsqrt()
    weights *= counts.sum() / (weights * counts).sum()
    return torch.cat([weights, weights.new_ones(1)])
