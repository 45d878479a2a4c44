"""Training a model from scratch on every kind of answer.

A first model learns from the boxes that people drew or confirmed. It turns clicks into boxes and
finds the negatives of partly labelled images. The final model then learns from all of it.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress

import torch

from askbox.core.answers import Box, Provenance
from askbox.core.boxes import Detections
from askbox.core.errors import UnreadableImage
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track, silently
from askbox.core.settings import Settings
from askbox.detector.features.flips import flips_for
from askbox.detector.features.misses import learned_proposal_weights
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.fitting import Fitter, fit_projection
from askbox.detector.folds import assign_folds, cluster, is_lopsided, signatures
from askbox.detector.geometry import labels_of, xyxy_of
from askbox.detector.heads import regions
from askbox.detector.heads.ensemble import NO_FOLD, Rows
from askbox.detector.heads.examples import Example
from askbox.detector.learner import FEW_IMAGES
from askbox.detector.model import MIN_RELIANCE, Model
from askbox.detector.weak.click_boxer import ClickBoxer
from askbox.detector.weak.click_spread import measure_click_spread
from askbox.detector.weak.clicks import nearest_boxes
from askbox.detector.weak.nop import PUBLISHED_EPSILON, Nop, calibrate

CALIBRATION_IMAGES = 60
MANY_IMAGES = 128  # boxed; from here on, members that each missed a fold do as well together


@dataclass(frozen=True)
class Trained:
    """The models of one training, and what was made on the way."""

    model: Model
    out_of_fold: Model  # each member has missed one fold
    unclicked: Model  # as `out_of_fold`, but it has learned from no click-made box
    folds: dict[int, int]  # of the boxed images; empty while they are too few to hold any out
    folds_are_apart: bool  # no group and no near-copy lies in two of them
    related: set[int]  # the images that share their group with another, or have a near-copy
    boxer: ClickBoxer
    click_boxes: dict[int, tuple[Box, ...]]
    nop: Nop | None  # None unless a partly labelled image needed it
    held_out: dict[int, Detections] = field(default_factory=dict)  # `out_of_fold`'s, so far


def train(
    classes: list[str],
    known: Mapping[int, ImageLabels],
    store: FeatureStore,
    config: FeatureConfig,
    settings: Settings,
    track: Track = silently,
    expect_clicks: bool = True,
) -> Trained:
    """Needs at least one drawn box."""
    projection = fit_projection(list(known), store, config)
    clusters = cluster(known, lambda images: signatures(images, store, config, projection, track))
    sizes = Counter(clusters.values())
    related = {image for image, each in clusters.items() if sizes[each] > 1}
    all_folds, are_apart = _folds(known, clusters)
    boxed = {image: each.drawn for image, each in known.items() if each.drawn is not None}
    folds = {image: fold for image, fold in all_folds.items() if image in boxed}
    reliance = learned_proposal_weights(boxed, len(classes), store, config)
    fitter = Fitter(classes, store, config, projection, reliance, settings.seed, track)

    drawn = [
        Example(
            image,
            Provenance.DRAWN,
            boxes,
            fold=folds.get(image, NO_FOLD),
            unknown=known[image].unknown,
            by_hand=tuple(box not in known[image].confirmed for box in boxes),
        )
        for image, boxes in boxed.items()
    ]
    flipped = _flipped(drawn, fitter) if settings.mirror else []
    fitter = fitter.with_edges_from(_by_hand(drawn + flipped))
    questioned = [
        Example(
            image,
            Provenance.CONFIRMED,
            tuple(each.confirmed),
            tuple(each.denied),
            fold=all_folds.get(image, NO_FOLD),
        )
        for image, each in known.items()
        if each.drawn is None and (each.confirmed or each.denied)
    ]

    def is_scarce(complete: int) -> bool:
        """Whether the rows of a fit with folds are too poor to teach the model that is used."""
        return bool(folds) and (complete < FEW_IMAGES or is_lopsided(all_folds))

    examples = drawn + flipped + questioned
    fitted = fitter.fit(examples)
    first = fitted.model
    uses_clicks = expect_clicks or any(each.clicks for each in known.values())
    segment = uses_clicks and settings.segmenter == "auto"
    spread = measure_click_spread(first, known, folds, store)
    boxer = ClickBoxer.of(known, reliance, store, segment, spread)

    clicked = {image: each for image, each in known.items() if each.clicks is not None}
    partial, click_boxes = [e for e in questioned if e.image not in clicked], {}
    if clicked:
        del fitted  # its rows are large
        boxing = fitter.fit(_unfolded(examples)).model if is_scarce(len(drawn)) else first
        click_boxes = _click_boxes(boxing, clicked, boxer, fitter, settings)
        examples = drawn + flipped + _from_clicks(click_boxes, clicked, all_folds) + partial
        fitted = fitter.fit(examples)

    out_of_fold, nop = fitted.model, None
    if is_scarce(len(drawn) + len(clicked)):
        del fitted
        fitted, partial = fitter.fit(_unfolded(examples)), _unfolded(partial)
    if partial and settings.nop != "off":
        nop = Nop(first, settings, _epsilon(first, drawn if folds else [], store, settings))
    background = _background(partial, nop, fitted.model, fitter) if nop else []
    final = fitted.final(background, unfold=sum(map(bool, boxed.values())) < MANY_IMAGES)
    return Trained(final, out_of_fold, first, folds, are_apart, related, boxer, click_boxes, nop)


def _folds(
    known: Mapping[int, ImageLabels], clusters: Mapping[int, int]
) -> tuple[dict[int, int], bool]:
    """The images' folds, and whether those keep every group and near-copy together.

    While all boxed images are related, they are dealt one by one. That is no measure of accuracy,
    but it still tells whether pre-drawn boxes and clicks would help.
    """
    if folds := assign_folds(known, clusters):
        return folds, True
    return assign_folds(known, {image: image for image in known}), False


def _flipped(drawn: list[Example], fitter: Fitter) -> list[Example]:
    """Flipped copies of the images that show a class whose boxes must be learned."""
    reliance, config = fitter.reliance, fitter.feature_config
    useful = [e for e in drawn if (reliance[labels_of(e.objects).cpu()] >= MIN_RELIANCE).any()]
    copies = flips_for([len(example.objects) for example in useful], config.proposer)
    flipped = []
    for example, flips in zip(fitter.track(useful, "Mirroring"), copies, strict=True):
        with suppress(UnreadableImage):  # only its own features are cached
            for flip in flips:
                fitter.store.get(example.image, config, flip)
                objects = tuple(map(flip.box, example.objects))
                flipped.append(replace(example, objects=objects, flip=flip))
    return flipped


def _by_hand(examples: list[Example]) -> list[Example]:
    """Without the accepted boxes, which would teach a model its own errors, unless all are so."""
    kept = [replace(e, objects=tuple(compress(e.objects, e.by_hand)), by_hand=()) for e in examples]
    return kept if any(example.objects for example in kept) else examples


def _unfolded(examples: list[Example]) -> list[Example]:
    return [replace(example, fold=NO_FOLD) for example in examples]


def _from_clicks(
    click_boxes: Mapping[int, tuple[Box, ...]],
    clicked: Mapping[int, ImageLabels],
    folds: Mapping[int, int],
) -> list[Example]:
    """The clicked images on which every click has a box."""
    return [
        Example(
            image,
            Provenance.CLICK,
            boxes,
            tuple(clicked[image].denied),
            fold=folds.get(image, NO_FOLD),
            unknown=clicked[image].unknown,
        )
        for image, boxes in click_boxes.items()
        if len(boxes) == len(clicked[image].clicks or ())
    ]


def _background(partial: list[Example], nop: Nop, model: Model, fitter: Fitter) -> list[Rows]:
    """What NOP finds on the partly labelled images, as rows for this model's second stage."""
    generator, rows = torch.Generator().manual_seed(fitter.seed), []
    for example in fitter.track([each for each in partial if each.objects], "Finding negatives"):
        features = fitter.store.get(example.image, fitter.feature_config)
        test = nop.test(nop.model.feature_map_of(features))
        feature_map = model.feature_map_of(features, example.fold)
        rows.append(regions.sample_background(feature_map, example, test, generator))
    return rows


def _click_boxes(
    model: Model,
    clicked: Mapping[int, ImageLabels],
    boxer: ClickBoxer,
    fitter: Fitter,
    settings: Settings,
) -> dict[int, tuple[Box, ...]]:
    made = {}
    for image in fitter.track(list(clicked), "Boxing clicks"):
        if settings.click_rule == "nearest":
            feature_map = model.feature_map(fitter.store, image)
            made[image] = nearest_boxes(model, feature_map, clicked[image].clicks or ())
        else:
            made[image] = boxer.boxes(model, image, clicked[image])
    return made


def _epsilon(
    model: Model, held_out: list[Example], store: FeatureStore, settings: Settings
) -> float:
    if settings.nop_epsilon is not None:
        return settings.nop_epsilon
    if not held_out:
        return PUBLISHED_EPSILON
    scored = [
        (model.score(model.feature_map(store, e.image, e.fold)), xyxy_of(e.objects))
        for e in held_out[:CALIBRATION_IMAGES]
    ]
    return calibrate(scored, settings.nop_tau)
