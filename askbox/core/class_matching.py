"""Matching a model's class names with those of a project or a dataset."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from askbox.core.errors import AskboxError
from askbox.core.names import folded, tidied


def labels_by_name(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """The label of each of another model's names that means exactly one of the classes.

    Failing an equal name, letter case and word breaks are ignored, as in "Traffic_Light".
    """

    alike = defaultdict(list)
    for label, name in enumerate(classes):
        alike[_unbroken(name)].append(label)
    found = {n: [classes.index(n)] if n in classes else alike[_unbroken(n)] for n in names}
    return {name: labels[0] for name, labels in found.items() if len(labels) == 1}


def match_classes(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """For each of our class names that the other list has too, that list's spelling of it.

    Equal names pair first, since a list may tell A from a. Among the rest, letter case and word
    breaks are forgiven. Raises AskboxError where that leaves a choice.
    """
    sides = dict.fromkeys(ours), dict.fromkeys(theirs)
    pairs = {}
    for form in (str, tidied, folded, _unbroken):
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


def _unbroken(name: str) -> str:
    """Without case and word breaks. CD4- is not CD4, though, and 1_2 is not 12."""
    without_hyphens = re.sub(r"(?<=[^\W\d])-(?=\w)| - ", " ", folded(name))
    return re.sub(r"(?<!\d)[ _]|[ _](?!\d)", "", without_hyphens).replace(" ", "_")
