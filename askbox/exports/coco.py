"""COCO: `annotations.json` beside `images/`."""

import json
from collections.abc import Sequence

from askbox.answers import Xyxy
from askbox.boxes import in_pixels
from askbox.exports.dataset import EXPORT_FORMAT, Category, Entry, Files, origin

IMAGES = "images"


def files(entries: Sequence[Entry], categories: Sequence[Category]) -> Files:
    yield from ((f"{IMAGES}/{entry.file_name}", None) for entry in entries)
    yield "annotations.json", _document(entries, categories)


def placed(xyxy: Xyxy) -> dict[str, object]:
    """An annotation's geometry, from pixels."""
    x0, y0, x1, y1 = (round(value, 2) for value in xyxy)
    width, height = round(x1 - x0, 2), round(y1 - y0, 2)
    return {"bbox": [x0, y0, width, height], "area": round(width * height, 2), "iscrowd": 0}


def _document(entries: Sequence[Entry], categories: Sequence[Category]) -> bytes:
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
            annotations.append(
                {
                    "image_id": entry.image.id,
                    "category_id": categories[box.label or 0].id,
                    **placed(in_pixels(box.xyxy, entry.size_wh)),
                    **origin(box, provenance),
                }
            )
    dataset = {
        "info": {"description": "Exported by askbox", "askbox_format": EXPORT_FORMAT},
        "categories": [category._asdict() for category in sorted(categories)],
        "images": images,
        "annotations": [{"id": number, **each} for number, each in enumerate(annotations, start=1)],
    }
    return json.dumps(dataset).encode()
