"""Matching another model's class names with a project's classes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from askbox.core.names import folded


def labels_by_name(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """The label of each of another model's names that means exactly one of the classes.

    Failing an equal name, letter case and word breaks are ignored, as in "Traffic_Light".
    """

    def bare(name: str) -> str:
        return re.sub(r"[\s_-]", "", folded(name))

    alike = defaultdict(list)
    for label, name in enumerate(classes):
        alike[bare(name)].append(label)
    found = {n: [classes.index(n)] if n in classes else alike[bare(n)] for n in names}
    return {name: labels[0] for name, labels in found.items() if len(labels) == 1}
