"""How long work reports its steps, to a progress bar or to a project's status."""

from collections.abc import Iterable, Sequence
from typing import Protocol


class Track(Protocol):
    """Yields the items while reporting on them. It may raise, to cancel the work."""

    def __call__[T](self, items: Sequence[T], description: str, /) -> Iterable[T]: ...


def silently[T](items: Sequence[T], description: str, /) -> Iterable[T]:
    return items
