"""The note in an imported annotation that says which classes its datasets looked for.

It is the `meta` of the annotation's first result, so every JSON export holds it, and it changes in
the same request as the boxes. An annotation with no box gets a result that holds only the note.
"""

import json
import zlib
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from askbox.core.errors import from_newer_askbox
from askbox.label_config.copies import GEOMETRY
from askbox.label_config.marker import KEY
from askbox.questions.results import Json

NOTE_FORMAT = 1
# Label Studio checks every other type, except relations, against the labeling config. Its editor
# and its exports pass over a result that names no tag.
HOLDER: Json = {"type": "pairwise", "value": {}}


class ImportNote(BaseModel, frozen=True):
    format: int = NOTE_FORMAT
    datasets: list[list[str]] = []  # the classes of each; the project need not have them yet
    assumed: list[str] = []  # the project's other classes, for a format that lists none
    examples: dict[str, str] = {}  # a box's id for each class, which shows the class's later name
    shapes: int = 0  # a checksum of the boxes without their classes, so it outlasts a rename

    @property
    def listed(self) -> set[str]:
        return set[str]().union(*self.datasets)

    @property
    def looked_for(self) -> set[str]:
        return self.listed | {*self.assumed}

    def added_to(self, result: Sequence[Json], examples: Mapping[str, str]) -> list[Json]:
        first, *rest = result or [HOLDER]
        note = self.model_dump() | {"examples": dict(examples), "shapes": _shapes(result)}
        return [{**first, "meta": {KEY: note}}, *rest]


def read_import_note(annotation: Json) -> ImportNote | None:
    """None unless the annotation came from a dataset, and nobody has edited it since."""
    result = annotation["result"] or []
    try:
        stored = result[0]["meta"][KEY]
        if stored["format"] > NOTE_FORMAT:
            raise from_newer_askbox("This project holds labels from")
        note = ImportNote.model_validate(stored)
        return None if annotation.get("lead_time") or note.shapes != _shapes(result) else note
    except AttributeError, LookupError, TypeError, ValueError:
        return None


def _shapes(result: Sequence[Json]) -> int:
    values = (item["value"] for item in result if item.get("value"))
    rounded = [[round(float(value.get(key, 0)), 4) for key in GEOMETRY] for value in values]
    return zlib.crc32(json.dumps(rounded).encode())
