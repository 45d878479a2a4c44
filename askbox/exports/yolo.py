"""YOLO: `data.yaml`, `images/` and `labels/`, with `provenance.json` for what they cannot hold."""

import json
from collections.abc import Sequence

import yaml

from askbox.exports.dataset import EXPORT_FORMAT, Category, Entry, Files, origin

IMAGES = "images"
NOTE = (
    "# askbox makes no split. Copy this file, and point val at images that you do not train on.\n"
)


def files(entries: Sequence[Entry], categories: Sequence[Category]) -> Files:
    ordered = sorted(categories)  # YOLO allows no gap between ids
    numbers = [ordered.index(category) for category in categories]
    names = [category.name for category in ordered]
    description = {"train": IMAGES, "val": IMAGES, "nc": len(names), "names": names}
    yield "data.yaml", (NOTE + yaml.safe_dump(description, allow_unicode=True)).encode()
    for entry in entries:
        lines = []
        for box, _ in entry.image.boxes:
            x0, y0, x1, y1 = box.xyxy
            values = (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0
            lines.append(f"{numbers[box.label or 0]} {' '.join(f'{v:.6f}' for v in values)}\n")
        # Its labels come first, since an image without them would train as background.
        yield f"labels/{entry.stem}.txt", "".join(lines).encode()
        yield f"{IMAGES}/{entry.file_name}", None
    images = {
        entry.file_name: {
            "state": entry.image.state,
            "boxes": [origin(*each) for each in entry.image.boxes],
        }
        for entry in entries
    }
    yield "provenance.json", json.dumps({"askbox_format": EXPORT_FORMAT, "images": images}).encode()
