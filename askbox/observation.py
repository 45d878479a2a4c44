"""What the model sees in the images, as the selectors need it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import filterfalse, islice

import numpy as np

from askbox.answers import Box
from askbox.boxes import Detections, Floats
from askbox.detector import regions
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.geometry import xyxy_of
from askbox.detector.grid import REDUCED
from askbox.detector.model import Model
from askbox.detector.training import Trained
from askbox.errors import UnreadableImage
from askbox.knowledge import Knowledge
from askbox.progress import Track
from askbox.selectors.cem import Labelled
from askbox.selectors.mix import Mix
from askbox.selectors.teaching import shuffled
from askbox.situation import Situation

MIN_OBSERVED, MAX_OBSERVED = 150, 1000  # images scored in a round; a larger pool rotates through
OBSERVED_PER_PICK = 4
MAX_LABELLED_NODES_FROM = 600  # images


def images_to_observe(
    situation: Situation, mix: Mix, store: FeatureStore, recipe: Recipe, compute_at_most: int
) -> list[int]:
    """Those whose features are cached, and others up to `compute_at_most` in all."""
    is_random = mix.policy.ranking == "random" and not mix.policy.only_questions
    if is_random:
        wanted = mix.queue_length
    else:
        picks = OBSERVED_PER_PICK * mix.images_per_round
        wanted = int(mix.seconds / mix.costs.yes_no) if mix.policy.only_questions else picks
        wanted = min(max(wanted, MIN_OBSERVED), MAX_OBSERVED)
    pool = shuffled(
        situation.incomplete, mix.settings.seed, *([] if is_random else [situation.round])
    )
    pool.sort(key=lambda image: image in situation.skipped_images)
    cached = list(islice((image for image in pool if store.has(image, recipe)), wanted))
    others = filterfalse(set(cached).__contains__, pool)
    return [*cached, *islice(others, max(min(wanted, compute_at_most) - len(cached), 0))]


def observe(
    model: Model, store: FeatureStore, images: list[int], track: Track
) -> tuple[dict[int, Detections], dict[int, Floats]]:
    """Each image's detections, and its signature."""
    found, signatures = {}, {}
    for image in track(images, "Scoring images"):
        grid = model.grid(store, image)
        found[image], signatures[image] = model.detect(grid), grid.signature().cpu().numpy()
    return found, signatures


def readable(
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


def asked_boxes(situation: Situation) -> dict[int, list[Box]]:
    """The boxes of every question so far, whatever came of it."""
    asked: dict[int, list[Box]] = defaultdict(list)
    for answer in situation.answers:
        if answer.kind.is_question:
            asked[answer.image] += answer.boxes + answer.denied
    for ask in (*situation.pending, *situation.skipped):
        if ask.kind.is_question:
            asked[ask.image] += ask.boxes
    return asked


def labelled_nodes(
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
