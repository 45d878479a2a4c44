"""Which images teach the model: random ones at first, and a bounded sample of many."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

from askbox.knowledge import Knowledge

MAX_TRAINED, ALWAYS_TRAINED = 2000, 64  # images


def is_taught(known: Mapping[int, Knowledge], objects_needed: int) -> bool:
    return sum(len(each.drawn or ()) for each in known.values()) >= objects_needed


def training_sample(known: Mapping[int, Knowledge], seed: int) -> list[int]:
    """In their own order. The first boxed images stay, since they set the scale."""
    boxed = [image for image, each in known.items() if each.drawn]
    unchecked = [i for i, each in known.items() if len(each.clicks or ()) > len(each.confirmed)]
    wanted = boxed[:ALWAYS_TRAINED] + shuffled(boxed, seed)[: MAX_TRAINED // 2]
    wanted += shuffled(unchecked, seed) + shuffled(known, seed)
    kept = set(list(dict.fromkeys(wanted))[:MAX_TRAINED])
    return [image for image in known if image in kept]


def shuffled(images: Iterable[int], *seed: int) -> list[int]:
    """A random order in which any two images keep their places as others come and go."""
    return sorted(
        images, key=lambda image: blake2b(f"{seed} {image}".encode(), digest_size=8).digest()
    )
