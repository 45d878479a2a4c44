"""Comparing and listing names that people typed."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from askbox.core.errors import AskboxError


def tidied(text: str) -> str:
    """The text without the differences that people do not see: Unicode form and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """The text without the differences that people do not see or mean: case, form and spacing."""
    return tidied(text).casefold()


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


def match_classes(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """For each of our class names that the other list has too, that list's spelling of it.

    Equal names pair first, since a list may tell A from a. Among the rest, letter case and spacing
    are forgiven. Raises AskboxError where that leaves a choice.
    """
    sides = dict.fromkeys(ours), dict.fromkeys(theirs)
    pairs = {}
    for form in (str, tidied, folded):
        alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate(sides):
            for name in names:
                alike[form(name)][side].append(name)
        for own, other in filter(all, alike.values()):
            if len(own) + len(other) > 2:
                one, many = sorted((own, other), key=len)
                choices = " or ".join(map(repr, many))
                raise AskboxError(f"The class {one[0]!r} could be {choices}. Rename one of them.")
            pairs[own[0]] = other[0]
            del sides[0][own[0]], sides[1][other[0]]
    return pairs
