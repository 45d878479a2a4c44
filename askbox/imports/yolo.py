"""YOLO."""

import math
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from askbox.answers import Xyxy
from askbox.errors import AskboxError
from askbox.imports.finder import IMAGE_SUFFIXES, files_under, folded
from askbox.imports.items import UNFINISHED, Dataset, Item, read_json, read_text, validated

NAME_LISTS = ("classes.txt", "obj.names", "classes.names")
MAX_FRACTION = 1.5  # a box may hang over the edge; beyond this, the file is in pixels


class _Description(BaseModel):
    names: list[str] | dict[int, str]
    kpt_shape: Any = None  # with it, key points follow each box


class _State(BaseModel):
    state: str


class _Provenance(BaseModel):
    images: dict[str, _State]


def names_file(folder: Path) -> Path | None:
    """In the folder or, for one split of a dataset, up to two levels above it."""
    for place in (folder, *folder.parents[:2]):
        files = {path.name.lower(): path for path in sorted(place.iterdir()) if path.is_file()}
        described = [name for name in files if name.endswith((".yaml", ".yml"))]
        others = described if place == folder and len(described) == 1 else []
        for name in ("data.yaml", "data.yml", "dataset.yaml", *NAME_LISTS, *others):
            if name in files:
                return files[name]
    return None


def read(path: Path, images: Path | None) -> Dataset:
    path = path.absolute()
    folder, listing = (path, names_file(path)) if path.is_dir() else (path.parent, path)
    if listing is None:
        raise AskboxError(f"{path} has neither data.yaml nor classes.txt to name its classes.")
    description, dataset = _describe(listing), Dataset()
    names = description.names
    names = dict(enumerate(names)) if isinstance(names, list) else names
    labels = {
        _key(file, listing.parent): file
        for file in files_under(listing.parent, [".txt"])
        if file.name.lower() not in NAME_LISTS
    }
    states = {}
    if (ours := folder / "provenance.json").exists():
        states = validated(_Provenance, read_json(ours), f"{ours} is damaged").images
    root = images.absolute() if images else listing.parent
    for image in files_under(root if images else folder, IMAGE_SUFFIXES):
        file = labels.pop(_key(image, root), None)
        boxes = _boxes(file, names, description.kpt_shape is not None) if file else None
        is_unfinished = image.name in states and states[image.name].state in UNFINISHED
        dataset.items.append(Item(image, None if is_unfinished else boxes, in_fractions=True))
    for file in labels.values():
        if file.is_relative_to(folder) and "labels" in map(folded, file.relative_to(folder).parts):
            dataset.problems[file.name] = "skipped: no image has its name"
    return dataset


def _key(file: Path, root: Path) -> tuple[str, ...]:
    """The same for an image and its labels, beside it or in a parallel `labels` folder."""
    parts = map(folded, file.relative_to(root).parent.parts)
    return *(part for part in parts if part not in ("images", "labels")), file.stem.casefold()


def _describe(listing: Path) -> _Description:
    text = read_text(listing)
    if listing.suffix.lower() not in (".yaml", ".yml"):
        return _Description(names=[line.strip() for line in text.splitlines() if line.strip()])
    try:
        content = yaml.load(text, yaml.BaseLoader)  # all strings: a class may be "no" or "1.10"
    except (yaml.YAMLError, RecursionError) as error:
        raise AskboxError(f"{listing} is not YAML: {' '.join(str(error).split())}.") from error
    return validated(_Description, content, f"{listing} does not name the classes")


def _boxes(file: Path, names: dict[int, str], has_points: bool) -> list[tuple[str, Xyxy]]:
    boxes = []
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        words = [word for word in re.split(r",?[\s;]+", line.strip(", \t")) if word]
        # Between spaces, a comma is a decimal one.
        words = words[0].split(",") if len(words) == 1 else [w.replace(",", ".") for w in words]
        if not words or words[0].startswith("#"):
            continue
        try:
            boxes.append(_box(words[:5] if has_points else words, names))
        except ValueError as error:
            raise AskboxError(f"{file}, line {number}: {error}.") from error
    return boxes


def _box(words: list[str], names: dict[int, str]) -> tuple[str, Xyxy]:
    label, *values = map(float, words)
    if label not in names:
        raise ValueError(f"there is no class {words[0]}; the {len(names)} classes count from 0")
    if len(values) < 4 or len(values) % 2:
        raise ValueError("expected a class and then x, y, width and height, or a polygon")
    if not all(math.isfinite(value) and abs(value) <= MAX_FRACTION for value in values):
        raise ValueError("coordinates must be fractions of the image, from 0 to 1")
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    xs, ys = values[::2], values[1::2]
    return names[int(label)], (min(xs), min(ys), max(xs), max(ys))
