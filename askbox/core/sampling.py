"""Seeded random orders of images, and the bounded samples that a round works on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate

from askbox.core.answers import Box
from askbox.core.labels import ImageLabels

MAX_TRAINED, ALWAYS_TRAINED = 2000, 64  # images
CLASS_SAMPLE = 20  # objects

Drawn = Mapping[int, Sequence[Box]]  # by image


def training_sample(known: Mapping[int, ImageLabels], seed: int) -> dict[int, ImageLabels]:
    """At most MAX_TRAINED images, in their order. Those that choose the features always stay."""
    boxed = {image: each.drawn for image, each in known.items() if each.drawn}
    unchecked = [i for i, each in known.items() if len(each.clicks or ()) > len(each.confirmed)]
    wanted = list(boxed)[:ALWAYS_TRAINED] + list(first_of_each_class(boxed))[: MAX_TRAINED // 4]
    wanted += shuffled(boxed, seed)[: MAX_TRAINED // 2]
    wanted += shuffled(unchecked, seed) + shuffled(known, seed)
    kept = set(list(dict.fromkeys(wanted))[:MAX_TRAINED])
    return {image: each for image, each in known.items() if image in kept}


def first_objects(drawn: Drawn, count: int) -> dict[int, Sequence[Box]]:
    """As many of the first images as hold this number of objects."""
    before = accumulate(map(len, drawn.values()), initial=0)
    return {i: boxes for (i, boxes), n in zip(drawn.items(), before, strict=False) if n < count}


def first_of_each_class(drawn: Drawn) -> dict[int, Sequence[Box]]:
    """About CLASS_SAMPLE objects of each. A class may come late, as when an admin adds it."""
    counts, kept = Counter[int | None](), dict[int, Sequence[Box]]()
    for image, boxes in drawn.items():
        if wanted := [b for b in boxes if b.label is not None and counts[b.label] < CLASS_SAMPLE]:
            kept[image] = wanted
            counts.update(box.label for box in wanted)
    return kept


def shuffled(images: Iterable[int], *seed: int) -> list[int]:
    """A random order in which any two images keep their places as others come and go."""
    return sorted(
        images, key=lambda image: blake2b(f"{seed} {image}".encode(), digest_size=8).digest()
    )
