"""Comparing names that people typed."""

import unicodedata


def folded(text: str) -> str:
    """The text without the differences that people do not see or mean: case, form and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()
