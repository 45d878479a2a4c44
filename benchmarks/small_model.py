"""Trains on random boxed images of a set's pool, and ships both the best and the small model.

    python -m benchmarks.small_model DATASET OUT [--objects N] [--part IMAGES]

OUT gets `trained`, `best` and `small`, for `benchmarks.shipping` to measure.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from askbox.cli.common import networks
from askbox.core.answers import Answer, Kind
from askbox.core.environment import Environment, feature_folder
from askbox.core.progress import silently
from askbox.core.sampling import shuffled
from askbox.core.settings import Settings
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.learner import with_finetuned
from askbox.detector.finetuned.spell import Spell
from askbox.detector.head_learner import HeadLearner
from askbox.detector.shipping.conversion import convert
from askbox.detector.storage import save_model
from askbox.distillation import distil, write_small
from askbox.selectors.state import LoopState
from askbox.simulation.dataset import Split


def boxed_until(objects: int, pool: Split, images: Iterable[int]) -> list[Answer]:
    """The true boxes of the first of these images, until they hold that many objects."""
    answers: list[Answer] = []
    for image in images:
        if sum(len(each.boxes) for each in answers) < objects:
            answers.append(Answer(Kind.BOXES, image, tuple(pool.objects[image])))
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--objects", type=int, default=150, help="to box")
    parser.add_argument("--part", type=int, help="of the pool's images, to use")
    options = parser.parse_args()

    pool = Split.load(options.dataset / "pool.json")
    images = shuffled(pool.files, 0, 1)[: options.part]
    state = LoopState(pool.classes, images, boxed_until(options.objects, pool, images), Settings())
    store = FeatureStore(feature_folder(), networks(Environment.load()), pool)

    heads = HeadLearner(store).fit(state.classes, state.labels, state.settings, silently, False)
    heads.prepare(images, silently)
    spell = Spell.due(state, {}, heads.model, store, None, is_last=True)
    checkpoint = spell.finish(silently) if spell else None
    best = with_finetuned(heads, checkpoint, silently)
    save_model(best.files(list(enumerate(pool.classes))), options.out / "trained")
    card = convert(options.out / "trained", options.out / "best", silently)
    student = distil(state, {}, best.model, store, checkpoint, silently)
    write_small(student, card, options.out / "small")


if __name__ == "__main__":
    main()
