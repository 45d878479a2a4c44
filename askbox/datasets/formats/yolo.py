"""YOLO: `data.yaml`, `images/` and `labels/`, with `provenance.json` for what they cannot hold."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from pydantic import BaseModel

from askbox.core.answers import Xyxy
from askbox.core.errors import AskboxError
from askbox.datasets.finder import IMAGE_SUFFIXES, files_under, folded
from askbox.datasets.items import UNFINISHED, Dataset, Item, read_json, read_text, validated
from askbox.datasets.source import EXPORT_FORMAT, Category, Entry, Files, origin

IMAGES = "images"
NOTE = (
    "# askbox makes no split. Copy this file, and point val at images that you do not train on.\n"
)
NAME_LISTS = ("classes.txt", "obj.names", "classes.names")
IMAGE_LISTS = ("train.txt", "val.txt", "valid.txt", "test.txt")
NOT_LABELS = (*NAME_LISTS, *IMAGE_LISTS, "readme.txt", "readme.dataset.txt", "readme.roboflow.txt")
PARALLEL = ("images", "jpegimages", "labels", "annotations")
JPEG_END = b"\xff\xd9"
MAX_FRACTION = 1.5  # a box may hang over the edge; beyond this, the file is in pixels


class _Description(BaseModel):
    names: list[str] | dict[int, str]
    kpt_shape: Any = None  # with it, key points follow each box


class _State(BaseModel):
    state: str


class _Provenance(BaseModel):
    images: dict[str, _State]


def names_file(folder: Path) -> Path | None:
    """In the folder, among its labels or, for one split of a dataset, up to two levels above."""
    for place in filter(Path.is_dir, (folder, folder / "labels", *folder.parents[:2])):
        files = {path.name.lower(): path for path in sorted(place.iterdir()) if path.is_file()}
        described = [name for name in files if name.endswith((".yaml", ".yml"))]
        others = described if place == folder and len(described) == 1 else []
        for name in ("data.yaml", "data.yml", "dataset.yaml", *NAME_LISTS, *others):
            if name in files:
                return files[name]
    return None


def read(path: Path, images: Path | None) -> Dataset:
    path = path.absolute()
    if path.name.lower() in IMAGE_LISTS:
        raise AskboxError(f"{path} lists images. Give its folder, or the file of class names.")
    folder, listing = (path, names_file(path)) if path.is_dir() else (path.parent, path)
    if listing is None:
        raise AskboxError(f"{path} has neither data.yaml nor classes.txt to name its classes.")
    description, dataset = _describe(listing), Dataset()
    names = description.names
    names = dict(enumerate(names)) if isinstance(names, list) else names
    root = listing.parent if folder.is_relative_to(listing.parent) else folder
    texts = [f for f in files_under(root, [".txt"]) if f.name.lower() not in NOT_LABELS]
    pictures = files_under(images.absolute() if images else folder, IMAGE_SUFFIXES)
    labels = _paired(pictures, texts)
    unmatched = [f for f in sorted(set(texts) - set(labels.values())) if f.is_relative_to(folder)]
    if pictures and unmatched and not labels:
        raise AskboxError(f"No image has the name of a label file, such as {unmatched[0]}.")
    dataset.problems = {file.name: "skipped: no image has its name" for file in unmatched}
    states = {}
    if (ours := listing.parent / "provenance.json").exists():
        states = validated(_Provenance, read_json(ours), f"{ours} is damaged").images
    for image in pictures:
        is_unfinished = image.name in states and states[image.name].state in UNFINISHED
        file = None if is_unfinished else labels.get(image)
        boxes = _boxes(file, names, description.kpt_shape is not None) if file else None
        dataset.items.append(Item(image, boxes, in_fractions=True))
    return dataset


def _paired(images: list[Path], texts: list[Path]) -> dict[Path, Path]:
    """Labels lie beside their image or in a parallel folder, or else have a name of their own."""

    def key(file: Path) -> tuple[str, ...]:
        folders = (part for part in map(folded, file.parent.parts) if part not in PARALLEL)
        return *folders, folded(file.stem)

    by_key, by_stem = {key(f): f for f in texts}, {folded(f.stem): f for f in texts}
    counts = Counter(folded(file.stem) for file in (*images, *texts))
    paired = {}
    for image in images:
        stem = folded(image.stem)
        if file := by_key.get(key(image)) or (by_stem.get(stem) if counts[stem] == 2 else None):
            paired[image] = file
    return paired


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


def caches(path: str) -> list[str]:
    """Where Ultralytics keeps its copies of a file. It does not notice a change of content."""
    is_image = path.startswith(f"{IMAGES}/")
    return ["labels.cache", *([str(PurePosixPath(path).with_suffix(".npy"))] if is_image else [])]


def with_end_marker(jpeg: bytes) -> bytes:
    """The same picture, in a file that Ultralytics will not rewrite.

    It takes a JPEG for corrupt unless the end marker comes last, and phones put data after that.
    """
    return jpeg if jpeg.endswith(JPEG_END) else jpeg + JPEG_END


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
