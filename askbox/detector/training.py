"""Training a model from scratch on every kind of answer.

A first model learns from the boxes that people drew or confirmed. It turns clicks into boxes and
finds the negatives of partly labelled images. The final model then learns from all of it.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from askbox.answers import Box, Provenance
from askbox.detector.clicks import nearest_boxes
from askbox.detector.committee import MEMBERS, SEEN_BY_ALL
from askbox.detector.examples import Example
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.fitting import Fitter
from askbox.detector.geometry import labels_of, xyxy_of
from askbox.detector.mirrors import mirrors_for
from askbox.detector.model import MIN_RELIANCE, Model
from askbox.detector.nop import PUBLISHED_EPSILON, Nop, calibrate
from askbox.detector.outlines import ClickBoxer
from askbox.detector.recipe import self_reliance
from askbox.errors import UnreadableImage
from askbox.knowledge import Knowledge
from askbox.progress import Track, silently
from askbox.selectors.policies import POLICIES
from askbox.settings import Settings

MIN_FOLDS = 2
CALIBRATION_IMAGES = 60
FEW_IMAGES = 24  # complete ones. Below this, a model cannot spare a fold.


@dataclass(frozen=True)
class Trained:
    model: Model
    blind: Model  # each member has missed one fold; the same as `model` once that costs little
    unclicked: Model  # likewise, and it has learned from no click-made box
    folds: dict[int, int]  # of the boxed images; empty while they are too few to hold any out
    boxer: ClickBoxer
    click_boxes: dict[int, tuple[Box, ...]]
    nop: Nop | None  # where a partly labelled image needed it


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
    boxed = {image: each.drawn for image, each in known.items() if each.drawn is not None}
    reliance = self_reliance(boxed, len(classes), store, recipe)
    fitter = Fitter(classes, store, recipe, reliance, settings.seed, track)

    drawn = [
        Example(image, Provenance.DRAWN, boxes, fold=folds.get(image, SEEN_BY_ALL))
        for image, boxes in boxed.items()
    ]
    mirrored = _mirrored(drawn, fitter) if settings.mirror else []
    questioned = [
        Example(image, Provenance.CONFIRMED, tuple(each.confirmed), tuple(each.denied))
        for image, each in known.items()
        if each.drawn is None and (each.confirmed or each.denied)
    ]

    def fit_both(examples: list[Example], complete: int) -> tuple[Model, Model]:
        """The model to use, and the one to validate."""
        blind = fitter.fit(examples)
        return fitter.fit(_unfolded(examples)) if folds and complete < FEW_IMAGES else blind, blind

    first, first_blind = fit_both(drawn + mirrored + questioned, len(drawn))
    uses_clicks = POLICIES[settings.policy].clicks != "never" or any(
        k.clicks for k in known.values()
    )
    boxer = ClickBoxer.of(known, reliance, store, uses_clicks and settings.segmenter == "auto")
    if len(drawn) == len(known):
        return Trained(first, first_blind, first_blind, folds, boxer, {}, None)

    clicked = {image: each for image, each in known.items() if each.clicks is not None}
    click_boxes = _click_boxes(first, clicked, boxer, fitter, settings)
    from_clicks = [
        Example(image, Provenance.CLICK, boxes, tuple(clicked[image].denied))
        for image, boxes in click_boxes.items()
        if len(boxes) == len(clicked[image].clicks or ())
    ]

    nop, partial = None, [e for e in questioned if e.image not in clicked]
    if partial and settings.nop != "off":
        nop = Nop(first, settings, _epsilon(first_blind, drawn if folds else [], store, settings))
        partial = [
            replace(e, negatives=nop.test(first.grid(store, e.image))) if e.objects else e
            for e in track(partial, "Finding negatives")
        ]

    examples = drawn + mirrored + from_clicks + partial
    final, blind = fit_both(examples, len(drawn) + len(clicked))
    return Trained(final, blind, first_blind, folds, boxer, click_boxes, nop)


def assign_folds(known: Mapping[int, Knowledge]) -> dict[int, int]:
    """Deals boxed images into folds in turn, so that each fold gets its share of objects."""
    boxed = [image for image, each in known.items() if each.drawn]
    if len(boxed) < MIN_FOLDS:
        return {}
    boxed += [image for image, each in known.items() if each.drawn == ()]
    return {image: turn % MEMBERS for turn, image in enumerate(boxed)}


def _mirrored(drawn: list[Example], fitter: Fitter) -> list[Example]:
    """Copies of the images that show a class whose boxes must be learned."""
    reliance, recipe = fitter.reliance, fitter.recipe
    useful = [e for e in drawn if (reliance[labels_of(e.objects).cpu()] >= MIN_RELIANCE).any()]
    copies = mirrors_for([len(example.objects) for example in useful], recipe.proposer)
    mirrored = []
    for example, mirrors in zip(fitter.track(useful, "Mirroring"), copies, strict=True):
        with suppress(UnreadableImage):  # only its own features are cached
            for mirror in mirrors:
                fitter.store.get(example.image, recipe, mirror)
                objects = tuple(map(mirror.box, example.objects))
                mirrored.append(replace(example, objects=objects, mirror=mirror))
    return mirrored


def _unfolded(examples: list[Example]) -> list[Example]:
    return [replace(example, fold=SEEN_BY_ALL) for example in examples]


def _click_boxes(
    model: Model,
    clicked: Mapping[int, Knowledge],
    boxer: ClickBoxer,
    fitter: Fitter,
    settings: Settings,
) -> dict[int, tuple[Box, ...]]:
    made = {}
    for image in fitter.track(list(clicked), "Boxing clicks"):
        if settings.click_rule == "nearest":
            grid = model.grid(fitter.store, image)
            made[image] = nearest_boxes(model, grid, clicked[image].clicks or ())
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
        (model.score(model.grid(store, e.image, e.fold)), xyxy_of(e.objects))
        for e in held_out[:CALIBRATION_IMAGES]
    ]
    return calibrate(scored, settings.nop_tau)
