"""COCO: `annotations.json` beside `images/`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from askbox.answers import Provenance
from askbox.errors import AskboxError
from askbox.exports.dataset import LabelledImage
from askbox.files import write_atomically

EXPORT_FORMAT = 1
DESCRIPTION = "Exported by askbox"
FILE = "annotations.json"


@dataclass(frozen=True)
class Entry:
    image: LabelledImage
    file_name: str  # relative to images/
    size_wh: tuple[int, int]


def check_destination(folder: Path) -> None:
    """An earlier export may be replaced, but nobody else's annotations."""
    path = folder / FILE
    if path.exists():
        with path.open("rb") as existing:
            if DESCRIPTION.encode() not in existing.read(200):
                raise AskboxError(f"{path} was not written by askbox. Choose another --out folder.")


def write_annotations(
    folder: Path, entries: Sequence[Entry], categories: Sequence[tuple[int, str]]
) -> None:
    """`categories` holds an id and a name for each label."""
    images, annotations = [], []
    for entry in entries:
        width, height = entry.size_wh
        images.append(
            {
                "id": entry.image.id,
                "file_name": entry.file_name,
                "width": width,
                "height": height,
                "state": entry.image.state,
            }
        )
        for box, provenance in entry.image.boxes:
            x0, y0, x1, y1 = (
                round(value * side, 2)
                for value, side in zip(box.xyxy, entry.size_wh * 2, strict=True)
            )
            assert box.label is not None
            annotations.append(
                {
                    "image_id": entry.image.id,
                    "category_id": categories[box.label][0],
                    "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
                    "area": round((x1 - x0) * (y1 - y0), 2),
                    "iscrowd": 0,
                    "provenance": provenance,
                    **(
                        {"confidence": round(box.score, 3)}
                        if provenance is Provenance.CLICK
                        else {}
                    ),
                }
            )
    dataset = {
        "info": {"description": DESCRIPTION, "askbox_format": EXPORT_FORMAT},
        "categories": [{"id": number, "name": name} for number, name in sorted(categories)],
        "images": images,
        "annotations": [{"id": number, **each} for number, each in enumerate(annotations, start=1)],
    }
    write_atomically(folder / FILE, json.dumps(dataset).encode())
