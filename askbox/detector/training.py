"""Training a model from scratch on every kind of answer.

A first model learns from the boxes that people drew or confirmed. It turns clicks into boxes and
finds the negatives of partly labelled images. The final model then learns from all of it.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from askbox.core.answers import Box, Provenance
from askbox.core.boxes import Detections
from askbox.core.errors import UnreadableImage
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track, silently
from askbox.core.settings import Settings
from askbox.detector.features.choice import learned_proposal_weights
from askbox.detector.features.flips import flips_for
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.fitting import Fitter, fit_projection
from askbox.detector.folds import assign_folds, cluster, is_lopsided, signatures
from askbox.detector.geometry import labels_of, xyxy_of
from askbox.detector.heads.ensemble import NO_FOLD
from askbox.detector.heads.examples import Example
from askbox.detector.learner import FEW_IMAGES
from askbox.detector.model import MIN_RELIANCE, Model
from askbox.detector.weak.click_boxer import ClickBoxer
from askbox.detector.weak.click_spread import measure_click_spread
from askbox.detector.weak.clicks import nearest_boxes
from askbox.detector.weak.nop import PUBLISHED_EPSILON, Nop, calibrate

CALIBRATION_IMAGES = 60


@dataclass(frozen=True)
class Trained:
    """The models of one training, and what was made on the way."""

    model: Model
    out_of_fold: Model  # each member has missed one fold; `model` itself once that costs little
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
    clusters = cluster(known, signatures(list(known), store, config, projection))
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
        )
        for image, boxes in boxed.items()
    ]
    flipped = _flipped(drawn, fitter) if settings.mirror else []
    fitter = fitter.with_edges_from(_by_hand(drawn + flipped, known))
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

    def fit_both(examples: list[Example], complete: int) -> tuple[Model, Model]:
        """The model to use, and the one to validate."""
        out_of_fold = fitter.fit(examples)
        if folds and (complete < FEW_IMAGES or is_lopsided(all_folds)):
            return fitter.fit(_unfolded(examples)), out_of_fold
        return out_of_fold, out_of_fold

    clicked = {image: each for image, each in known.items() if each.clicks is not None}
    if questioned and not clicked:  # the first model is then only NOP's, and a quick one will do
        first = first_out_of_fold = fitter.fit(drawn + flipped)
    else:
        first, first_out_of_fold = fit_both(drawn + flipped + questioned, len(drawn))
    uses_clicks = expect_clicks or any(each.clicks for each in known.values())
    segment = uses_clicks and settings.segmenter == "auto"
    spread = measure_click_spread(first_out_of_fold, known, folds, store)
    boxer = ClickBoxer.of(known, reliance, store, segment, spread)
    if len(drawn) == len(known):
        return Trained(
            first, first_out_of_fold, first_out_of_fold, folds, are_apart, related, boxer, {}, None
        )

    click_boxes = _click_boxes(first, clicked, boxer, fitter, settings)
    from_clicks = [
        Example(
            image,
            Provenance.CLICK,
            boxes,
            tuple(clicked[image].denied),
            fold=all_folds.get(image, NO_FOLD),
            unknown=clicked[image].unknown,
        )
        for image, boxes in click_boxes.items()
        if len(boxes) == len(clicked[image].clicks or ())
    ]

    nop, partial = None, [e for e in questioned if e.image not in clicked]
    if partial and settings.nop != "off":
        nop = Nop(
            first, settings, _epsilon(first_out_of_fold, drawn if folds else [], store, settings)
        )
        partial = [
            replace(e, negatives=nop.test(first.feature_map(store, e.image))) if e.objects else e
            for e in track(partial, "Finding negatives")
        ]

    examples = drawn + flipped + from_clicks + partial
    final, out_of_fold = fit_both(examples, len(drawn) + len(clicked))
    return Trained(
        final, out_of_fold, first_out_of_fold, folds, are_apart, related, boxer, click_boxes, nop
    )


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


def _by_hand(examples: list[Example], known: Mapping[int, ImageLabels]) -> list[Example]:
    """Without the accepted boxes, which would teach a model its own errors, unless all are so."""
    kept = [replace(e, objects=tuple(map(e.flip.box, known[e.image].by_hand))) for e in examples]
    return kept if any(example.objects for example in kept) else examples


def _unfolded(examples: list[Example]) -> list[Example]:
    return [replace(example, fold=NO_FOLD) for example in examples]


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
