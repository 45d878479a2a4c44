"""One pool of several scenes and many classes, made of parts of other sets' pools.

python -m benchmarks.mixed_pool DATA OUT [SET:IMAGES ...]
"""

import argparse
import json
import random
import shutil
from pathlib import Path
from typing import Any

PARTS = ("bccd:60", "diagrams:60", "chess:60", "neu-det:60")


def add(mixed: dict[str, list[dict[str, Any]]], dataset: Path, count: int, folder: Path) -> None:
    """Adds a part of the set's pool, under new ids, and copies its images into the folder."""
    pool = json.loads((dataset / "pool.json").read_bytes())
    categories, images = {}, {}
    for category in pool["categories"]:
        categories[category["id"]] = new = len(mixed["categories"]) + 1
        mixed["categories"].append({"id": new, "name": f"{dataset.name} {category['name']}"})
    for image in random.Random(0).sample(pool["images"], count):
        images[image["id"]] = new = len(mixed["images"]) + 1
        name = f"{dataset.name}_{Path(image['file_name']).name}"
        shutil.copyfile(dataset / "images" / image["file_name"], folder / name)
        mixed["images"].append({**image, "id": new, "file_name": name})
    for each in pool["annotations"]:
        if image := images.get(each["image_id"]):
            ids = {"id": len(mixed["annotations"]) + 1, "image_id": image}
            mixed["annotations"].append(
                {**each, **ids, "category_id": categories[each["category_id"]]}
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="SET:IMAGES")
    options = parser.parse_args()
    (options.out / "images").mkdir(parents=True, exist_ok=True)
    mixed: dict[str, list[dict[str, Any]]] = {"images": [], "annotations": [], "categories": []}
    for name, count in (part.split(":") for part in options.parts):
        add(mixed, options.data / name, int(count), options.out / "images")
    (options.out / "pool.json").write_text(json.dumps(mixed))


if __name__ == "__main__":
    main()
