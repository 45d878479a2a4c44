"""labelme: one JSON file for each image. askbox reads this format, and does not write it."""

import math
import re
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, Field, FiniteFloat

from askbox.core.errors import AskboxError
from askbox.datasets.finder import ANY_TYPE, Finder, as_path, files_under
from askbox.datasets.items import INCOMPLETE, Dataset, Item, around, read_json, validated

OWN_KEY = re.compile(rb'"(shapes|imagePath|imageData)"\s*:')
HEAD_BYTES = 10_000  # one of its own keys comes this early
OUTLINES = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle")
IGNORED = "__ignore__"
NO_OBJECTS = ("_background_", IGNORED)  # labelme's names for regions that are no object


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=1)
    shape_type: str | None = None  # early versions drew only polygons
    group_id: int | str | None = None
    score: FiniteFloat | None = None

    @property
    def outline(self) -> list[tuple[float, float]]:
        if self.shape_type != "circle":
            return self.points
        (x, y), radius = self.points[0], math.dist(self.points[0], self.points[-1])
        return [(x - radius, y - radius), (x + radius, y + radius)]


class _File(BaseModel):
    shapes: list[_Shape]
    image: str = Field("", alias="imagePath")
    width: FiniteFloat | None = Field(None, alias="imageWidth")
    height: FiniteFloat | None = Field(None, alias="imageHeight")


def is_labelme(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    try:
        with file.open("rb") as content:
            return bool(OWN_KEY.search(content.read(HEAD_BYTES)))
    except OSError as error:
        raise AskboxError(f"Cannot read {file}: {error.strerror}.") from error


def read(path: Path, images: Path | None) -> Dataset:
    folder, dataset = path if path.is_dir() else path.parent, Dataset()
    pictures = dataset.images_under(images or folder)
    finder, labels, names = Finder(pictures, images or folder), {}, {}
    for file in files_under(path, [".json"]) if path.is_dir() else [path]:
        if path.is_dir() and not (finder.has(file) or is_labelme(file)):
            continue
        labels[file] = validated(_File, read_json(file), f"{file} is not a labelme file")
        # imagePath is stale once the files were renamed.
        stated = as_path(labels[file].image)
        stem = file.stem if finder.has(file) or not stated.stem else stated.stem
        names[file] = file.parent / (stem + ANY_TYPE)
    for file, image in finder.assign(names, folder).items():
        name = file.relative_to(folder).as_posix()
        if isinstance(image, str):
            dataset.problems[name] = f"skipped: {image}"
            continue
        item, problem = _item(image, labels[file])
        dataset.items.append(item)
        if problem:
            dataset.problems[name] = problem
    if path.is_dir() and dataset.items:
        labelled = {item.file for item in dataset.items}
        dataset.items += [Item(image, None) for image in pictures if image not in labelled]
    return dataset


def _item(image: Path, labels: _File) -> tuple[Item, str | None]:
    size_wh = (labels.width, labels.height) if labels.width and labels.height else None
    shapes = [shape for shape in labels.shapes if shape.label not in NO_OBJECTS]
    objects, marks = defaultdict(list), []
    for number, shape in enumerate(shapes):
        if (shape.shape_type or "polygon") in OUTLINES:
            # Polygons of one group are the visible parts of one object.
            is_part = shape.group_id is not None and shape.shape_type in ("polygon", None)
            objects[shape.label, is_part, shape.group_id if is_part else number].append(shape)
        else:
            marks.append(shape)
    boxes = [
        (label, around(point for part in parts for point in part.outline), parts[0].score)
        for (label, *_), parts in objects.items()
    ]
    item, classes = Item.scored(image, boxes, size_wh), {label for label, *_ in objects}
    for mark in marks:  # beside boxes, a point with a name of its own is a landmark
        if not (objects and mark.shape_type == "point" and mark.label not in classes):
            why = f"its {mark.shape_type} {mark.label!r} gives no box"
            return item.unfinished(), f"{why}, {INCOMPLETE}"
    if any(shape.label == IGNORED for shape in labels.shapes) or (labels.shapes and not objects):
        return item.unfinished(), f"it has a region to ignore, {INCOMPLETE}"
    return item, None
