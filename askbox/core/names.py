"""Comparing and listing names that people typed."""

import unicodedata
from collections.abc import Sequence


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
