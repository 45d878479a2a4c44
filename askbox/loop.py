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
from askbox.selectors.gain import Tally
from askbox.selectors.mix import Mix
from askbox.selectors.planner import Planner
from askbox.selectors.policies import POLICIES
from askbox.selectors.switches import gains, hard_switch
from askbox.selectors.teaching import shuffled
from askbox.situation import Situation
from askbox.validation import validate

MIN_OBSERVED, MAX_OBSERVED = 150, 1000  # images scored in a round; a larger pool rotates through
OBSERVED_PER_PICK = 4
MAX_LABELLED_NODES_FROM = 600  # images
SAME_BOX_IOU = 0.5  # a detection this close to a box that was asked about is not asked again


@dataclass(frozen=True)
class Lesson:
    known: dict[int, Knowledge]  # the answers whose images could be read
    trained: Trained
    evidence: Evidence
    hard_switch: bool
    unreadable: dict[int, str]  # images that were skipped, and why; `choose` adds to them


def study(situation: Situation, store: FeatureStore, track: Track = silently) -> Lesson:
    """The first half of a round: trains a model and measures it."""
    unreadable: dict[int, str] = {}
    known, trained = learn(situation, store, track, unreadable)
    settings = situation.settings
    evidence = validate(trained, known, store, PROFILES[settings.profile], track)
    switched = settings.hard_switch
    if POLICIES[settings.policy].hard_switch and evidence.map50 is not None:
        curve = [*situation.curve, (situation.seconds, evidence.map50)]
        switched |= hard_switch(gains(curve, 60 * settings.gain_minutes), settings.gamma)
    return Lesson(known, trained, evidence, switched, unreadable)


def choose(
    situation: Situation,
    lesson: Lesson,
    store: FeatureStore,
    track: Track = silently,
    compute_at_most: int = MAX_OBSERVED,
) -> list[Ask]:
    """The second half: the tasks that follow the pending ones, in order.

    It scores images whose features are cached, and computes more up to `compute_at_most` in all.
    """
    if situation.is_teaching:
        return situation.teaching_queue()
    known, trained, model = lesson.known, lesson.trained, lesson.trained.model
    mix = Mix(
        situation.settings.changed({"hard_switch": lesson.hard_switch}),
        lesson.evidence,
        Tally.of(known, situation.answers, len(situation.classes)),
        situation.round_seconds,
    )
    if mix.settings.policy == "boxes":  # the model has no say
        return situation.teaching_queue(_images_to_observe(mix))
    is_random = mix.policy.ranking == "random" and not mix.policy.only_questions
    pool = shuffled(
        situation.incomplete, mix.settings.seed, *([] if is_random else [situation.round])
    )
    pool.sort(
        key=lambda image: (image in situation.skipped_images, not store.has(image, model.recipe))
    )
    pool = pool[: _images_to_observe(mix)]
    cached = sum(store.has(image, model.recipe) for image in pool)
    pool = pool[: max(cached, compute_at_most)]
    found, signatures = {}, {}
    for image in track(
        _readable(pool, store, model.recipe, track, lesson.unreadable), "Scoring images"
    ):
        grid = model.grid(store, image)
        found[image], signatures[image] = model.detect(grid), grid.signature().cpu().numpy()

    asked = _asked(situation, known)
    sent_back = {
        ask.image for ask in (*situation.pending, *situation.skipped) if ask.kind is Kind.BOXES
    }
    return Planner(
        mix,
        situation.round,
        found,
        {image: each.without(asked.get(image, ()), SAME_BOX_IOU) for image, each in found.items()},
        signatures,
        _labelled(situation, known, asked, trained, store, embed=mix.policy.questions == "cem"),
        {image: boxes for image, boxes in trained.click_boxes.items() if image not in sent_back},
        model.reliance.cpu().numpy(),
        situation.pending,
        situation.skipped_images,
    ).plan()


def _images_to_observe(mix: Mix) -> int:
    if mix.policy.only_questions:
        wanted = int(mix.seconds / mix.costs.yes_no)
    elif mix.policy.ranking == "random":
        return mix.queue_length
    else:
        wanted = OBSERVED_PER_PICK * mix.images_per_round
    return min(max(wanted, MIN_OBSERVED), MAX_OBSERVED)


def learn(
    situation: Situation, store: FeatureStore, track: Track, unreadable: dict[int, str]
) -> tuple[dict[int, Knowledge], Trained]:
    """Trains on the answers whose images can be read, and notes the others in `unreadable`."""
    boxed = [image for image, each in situation.known.items() if each.drawn]
    boxed = _readable(boxed, store, Recipe(), track, unreadable)
    if not boxed:
        cause = f" that can be read ({next(iter(unreadable.values()))})" if unreadable else ""
        raise AskboxError(f"Nothing to train on yet: there is no image with a drawn box{cause}.")
    recipe = choose_recipe(
        {image: situation.known[image] for image in boxed},
        store,
        situation.settings.proposer == "auto",
    )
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
    embed: bool,
) -> Labelled:
    whole = {**{i: each.drawn for i, each in known.items() if each.drawn}, **trained.click_boxes}
    positives = defaultdict(
        list, {i: list(whole.get(i, each.confirmed)) for i, each in known.items()}
    )
    for ask in situation.pending:
        if ask.kind.is_question:
            positives[ask.image] += ask.boxes
    labels = [box.label for boxes in positives.values() for box in boxes if box.label is not None]

    model, nodes = trained.model, {**asked, **whole} if embed else {}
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
