"""The first stage: random images, fully boxed, until a model can be trained."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

from askbox.knowledge import Knowledge


def is_taught(known: Mapping[int, Knowledge], objects_needed: int) -> bool:
    return sum(len(each.drawn or ()) for each in known.values()) >= objects_needed


def shuffled(images: Iterable[int], *seed: int) -> list[int]:
    """A random order in which any two images keep their places as others come and go."""
    return sorted(
        images, key=lambda image: blake2b(f"{seed} {image}".encode(), digest_size=8).digest()
    )
