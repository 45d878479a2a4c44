"""One round: answers -> model -> next tasks. The live backend and the simulator both run this."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from askbox.answers import Ask, Box, Kind, Knowledge
from askbox.detector import regions
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.geometry import xyxy_of
from askbox.detector.grid import REDUCED
from askbox.detector.recipe import choose_recipe
from askbox.detector.training import Trained, train
from askbox.errors import AskboxError, UnreadableImage
from askbox.progress import Track, silently
from askbox.selectors.cem import Labelled
from askbox.selectors.costs import PROFILES
from askbox.selectors.evidence import Evidence
from askbox.selectors.planner import Planner
from askbox.selectors.policies import POLICIES
from askbox.selectors.switches import gains, hard_switch
from askbox.selectors.teaching import shuffled
from askbox.situation import Situation
from askbox.validation import validate

MAX_OBSERVED = 300  # images scored in a round; a larger pool rotates through
MAX_LABELLED_NODES_FROM = 600  # images
SAME_BOX_IOU = 0.5  # a detection this close to a box that was asked about is not asked again


@dataclass(frozen=True)
class Outcome:
    trained: Trained
    evidence: Evidence
    hard_switch: bool
    asks: list[Ask]  # in order, to follow the pending ones
    unreadable: dict[int, str]  # images that were skipped, and why


def run_round(
    situation: Situation,
    store: FeatureStore,
    track: Track = silently,
    observe_at_least: int = MAX_OBSERVED,
) -> Outcome:
    """Scores the images whose features are cached, and computes more up to `observe_at_least`."""
    unreadable: dict[int, str] = {}
    known, trained = learn(situation, store, track, unreadable)
    settings, model = situation.settings, trained.model
    evidence = validate(trained, known, store, PROFILES[settings.profile], track)
    if POLICIES[settings.policy].hard_switch and evidence.map50 is not None:
        curve = [*situation.curve, (situation.seconds, evidence.map50)]
        if hard_switch(gains(curve, 60 * settings.gain_minutes), settings.gamma):
            settings = settings.changed({"hard_switch": True})
    if situation.is_teaching:
        return Outcome(
            trained, evidence, settings.hard_switch, situation.teaching_queue(), unreadable
        )

    pool = shuffled(situation.incomplete, settings.seed, situation.round)
    pool.sort(key=lambda image: not store.has(image, model.recipe))
    asked = _asked(situation, known)
    found, signatures = {}, {}
    cached = sum(store.has(image, model.recipe) for image in pool[:MAX_OBSERVED])
    observed = _readable(
        pool[: max(cached, observe_at_least)], store, model.recipe, track, unreadable
    )
    for image in track(observed, "Scoring images"):
        grid = model.grid(store, image)
        found[image], signatures[image] = model.detect(grid), grid.signature().cpu().numpy()

    sent_back = {
        ask.image for ask in (*situation.pending, *situation.skipped) if ask.kind is Kind.BOXES
    }
    planner = Planner(
        settings,
        situation.round,
        evidence,
        found,
        {image: each.without(asked.get(image, ()), SAME_BOX_IOU) for image, each in found.items()},
        signatures,
        _labelled(situation, known, asked, trained, store),
        {image: boxes for image, boxes in trained.click_boxes.items() if image not in sent_back},
        situation.pending,
        situation.skipped_images,
    )
    return Outcome(trained, evidence, settings.hard_switch, planner.plan(), unreadable)


def learn(
    situation: Situation, store: FeatureStore, track: Track, unreadable: dict[int, str]
) -> tuple[dict[int, Knowledge], Trained]:
    """Trains on the answers whose images can be read, and notes the others in `unreadable`."""
    boxed = [image for image, each in situation.known.items() if each.drawn]
    boxed = _readable(boxed, store, Recipe(), track, unreadable)
    if not boxed:
        cause = f" that can be read ({next(iter(unreadable.values()))})" if unreadable else ""
        raise AskboxError(f"Nothing to train on yet: there is no image with a drawn box{cause}.")
    recipe = choose_recipe({image: situation.known[image] for image in boxed}, store)
    known = {
        i: situation.known[i] for i in _readable(situation.known, store, recipe, track, unreadable)
    }
    return known, train(situation.classes, known, store, recipe, situation.settings, track)


def _readable(
    images: Iterable[int],
    store: FeatureStore,
    recipe: Recipe,
    track: Track,
    unreadable: dict[int, str],
) -> list[int]:
    images = [image for image in images if image not in unreadable]
    for image in track([i for i in images if not store.has(i, recipe)], "Computing features"):
        try:
            store.get(image, recipe)
        except UnreadableImage as error:
            unreadable[image] = str(error)
    return [image for image in images if image not in unreadable]


def _asked(situation: Situation, known: Mapping[int, Knowledge]) -> dict[int, list[Box]]:
    """The boxes of every question so far, whatever came of it."""
    asked = defaultdict(list, {i: each.confirmed + each.denied for i, each in known.items()})
    for ask in (*situation.pending, *situation.skipped):
        if ask.kind.is_question:
            asked[ask.image] += ask.boxes
    return asked


def _labelled(
    situation: Situation,
    known: Mapping[int, Knowledge],
    asked: Mapping[int, list[Box]],
    trained: Trained,
    store: FeatureStore,
) -> Labelled:
    whole = {**{i: each.drawn for i, each in known.items() if each.drawn}, **trained.click_boxes}
    positives = defaultdict(
        list, {i: list(whole.get(i, each.confirmed)) for i, each in known.items()}
    )
    for ask in situation.pending:
        if ask.kind.is_question:
            positives[ask.image] += ask.boxes
    labels = [box.label for boxes in positives.values() for box in boxes if box.label is not None]

    model, nodes = trained.model, {**asked, **whole}
    usable = [image for image, boxes in nodes.items() if boxes and store.has(image, model.recipe)]
    embeddings = [
        regions.embed(model.grid(store, image), xyxy_of(nodes[image])).cpu().numpy()
        for image in shuffled(usable, situation.round)[:MAX_LABELLED_NODES_FROM]
    ]
    return Labelled(
        np.concatenate([np.zeros((0, REDUCED)), *embeddings]),
        np.bincount(np.array(labels, dtype=int), minlength=len(situation.classes)),
        {image: len(boxes) for image, boxes in positives.items()},
    )
