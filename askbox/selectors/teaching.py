"""The first stage: random images, fully boxed, until a model can be trained."""

import random
from collections.abc import Iterable, Mapping

from askbox.answers import Knowledge
from askbox.settings import Settings

MIN_IMAGES = 3  # with objects; cross-validation needs one for each fold


def objects_needed(settings: Settings, classes: int) -> int:
    """By default 50 for three classes and 110 for twenty."""
    return settings.teach_objects or int(40 + 3.5 * classes)


def is_taught(known: Mapping[int, Knowledge], settings: Settings, classes: int) -> bool:
    counts = [len(each.drawn) for each in known.values() if each.drawn]
    return len(counts) >= MIN_IMAGES and sum(counts) >= objects_needed(settings, classes)


def shuffled(images: Iterable[int], *seed: int) -> list[int]:
    """A random order in which any two images keep their places as others come and go."""
    return sorted(images, key=lambda image: random.Random(f"{seed} {image}").random())
