"""Generated images with known objects, for the demo and the tests."""

import colorsys
import json
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from askbox.core.files import write_atomically

CLASSES = ["circle", "square", "triangle"]
SUPERSAMPLING = 2


def write_sample(
    folder: Path, name: str, count: int, size_wh: tuple[int, int] = (560, 420)
) -> Path:
    """Writes `images/`, and returns the COCO file `<name>.json`. The name is the seed."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for number in range(1, count + 1):
        file_name = f"{name}-{number:03}.jpg"
        picture, objects = _scene(random.Random(file_name), size_wh)
        picture.save(folder / "images" / file_name, quality=90)
        images.append(
            {"id": number, "file_name": file_name, "width": size_wh[0], "height": size_wh[1]}
        )
        annotations += [
            {
                "image_id": number,
                "category_id": label + 1,
                "bbox": xywh,
                "area": xywh[2] * xywh[3],
                "iscrowd": 0,
            }
            for label, xywh in objects
        ]
    coco = {
        "images": images,
        "annotations": [{"id": i, **each} for i, each in enumerate(annotations, start=1)],
        "categories": [{"id": i, "name": each} for i, each in enumerate(CLASSES, start=1)],
    }
    write_atomically(folder / f"{name}.json", json.dumps(coco).encode())
    return folder / f"{name}.json"


def _scene(
    rng: random.Random, size_wh: tuple[int, int]
) -> tuple[Image.Image, list[tuple[int, list[float]]]]:
    """Shapes of any colour on a mottled ground, among scribbles that are not objects."""
    width, height = (SUPERSAMPLING * side for side in size_wh)
    mottle = np.array(
        [[_colour(rng, 0.12, 0.9) for _ in range(5)] for _ in range(4)], dtype=np.uint8
    )
    picture = Image.fromarray(mottle).resize((width, height), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for _ in range(4):
        points = [(rng.uniform(0, width), rng.uniform(0, height)) for _ in range(2)]
        draw.line(points, _colour(rng, 0.3, 0.7), width=width // 200)

    objects: list[tuple[int, list[float]]] = []
    cells = rng.sample(
        [(column, row) for column in range(3) for row in range(2)], rng.randint(2, 5)
    )
    for column, row in cells:
        side = rng.uniform(0.35, 0.9) * min(width / 3, height / 2)
        x = rng.uniform(column * width / 3, (column + 1) * width / 3 - side)
        y = rng.uniform(row * height / 2, (row + 1) * height / 2 - side)
        label, fill = rng.randrange(len(CLASSES)), _colour(rng, 0.8, 0.75)
        if CLASSES[label] == "triangle":
            draw.polygon([(x + side / 2, y), (x + side, y + side), (x, y + side)], fill)
        else:
            (draw.ellipse if CLASSES[label] == "circle" else draw.rectangle)(
                (x, y, x + side, y + side), fill
            )
        objects.append((label, [round(value / SUPERSAMPLING, 1) for value in (x, y, side, side)]))
    return picture.filter(ImageFilter.SMOOTH).reduce(SUPERSAMPLING), objects


def _colour(rng: random.Random, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(rng.random(), saturation, value))
