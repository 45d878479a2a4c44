"""YOLO: `data.yaml`, `images/` and `labels/`, with `provenance.json` for what they cannot hold."""

import json
import math
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import yaml
from pydantic import BaseModel

from askbox.core.answers import Xyxy
from askbox.core.errors import AskboxError
from askbox.core.names import folded
from askbox.datasets.finder import (
    ANY_TYPE,
    IMAGE_SUFFIXES,
    Finder,
    files_under,
    telling_parts,
)
from askbox.datasets.formats.yolo_classes import (
    BOX_ROW,
    ClassList,
    head_of,
    list_above,
    list_in,
    read_list,
)
from askbox.datasets.items import (
    UNFINISHED,
    Dataset,
    Item,
    around,
    read_json,
    read_text,
    undrawn_among,
    validated,
)
from askbox.datasets.source import EXPORT_FORMAT, Category, Entry, Files, Side, origin

IMAGES = "images"
NO_SPLIT = (
    "# There is no split. Copy this file, and point val at images that you do not train on.\n"
)
IMAGE_LISTS = ("train.txt", "val.txt", "valid.txt", "validation.txt", "test.txt")
NOT_LABELS = (
    "classes.txt",
    *IMAGE_LISTS,
    "readme.txt",
    "readme.dataset.txt",
    "readme.roboflow.txt",
)
LABEL_FOLDERS = ("labels", "obj_")  # how their names start
JPEG_END = b"\xff\xd9"
MAX_FRACTION = 1.5  # a box may hang over the edge; beyond this, the file is in pixels
POSE_SHARE = 0.8  # of the long rows; if so many read as a box with key points, they may all be
POSE_SLACK = 0.02  # of the image: how far a key point may lie off its box, or the box off the image
POSE_ADVICE = "If the rows hold key points, name the classes in a data.yaml that has kpt_shape"


class _Row(NamedTuple):
    line: int
    label: int
    xyxy: Xyxy
    length: int  # how many numbers follow the class
    may_be_pose: bool


class _Origin(BaseModel):
    provenance: str = ""


class _State(BaseModel):
    state: str = ""
    boxes: list[_Origin] = []

    def undrawn(self, rows: int) -> Sequence[int]:
        """The rows that a model made. Once rows were added or removed, any of them may be."""
        places = undrawn_among(each.provenance for each in self.boxes)
        return range(rows) if places and rows != len(self.boxes) else places


class _Provenance(BaseModel):
    images: dict[str, _State]


def has_labels(files: Sequence[Path]) -> bool:
    """Whether any of the files is placed as a label file would be."""
    stems = {file.stem for file in files if file.suffix.lower() in IMAGE_SUFFIXES}
    texts = (file for file in files if _may_be_labels(file))
    return any(f.stem in stems or folded(f.parent.name).startswith(LABEL_FOLDERS) for f in texts)


def read(path: Path, images: Path | None) -> Dataset:
    if path.name.lower() in IMAGE_LISTS:
        raise AskboxError(f"{path} lists images. Give its folder, or the file of class names.")
    folder, dataset = path if path.is_dir() else path.parent, Dataset()
    outer = (list_in(folder) or list_above(folder)) if path.is_dir() else read_list(path)
    root = outer.file.parent if outer else folder

    @cache
    def nearest_list(place: Path) -> ClassList | None:
        return outer if place == root else list_in(place) or nearest_list(place.parent)

    pictures = dataset.images_under(images or folder)
    own = telling_parts(folder)
    texts = [
        file
        for file in files_under(root, [".txt"])
        if _may_be_labels(file) and file != path and telling_parts(file.parent)[: len(own)] == own
    ]
    rows: dict[Path, tuple[Path, list[_Row]]] = {}  # by image, with the label file
    lists: dict[Path, ClassList] = {}  # by image
    names = {file: file.with_suffix(ANY_TYPE) for file in texts}
    for file, image in Finder(pictures, images or folder).assign(names, root).items():
        if isinstance(image, str):
            dataset.problems[file.relative_to(root).as_posix()] = f"skipped: {image}"
            continue
        # labelImg leaves its list with the labels or with the images. The deeper one counts.
        places = [each.parent for each in (file, image) if each.is_relative_to(root)]
        if not (found := [each for each in map(nearest_list, places) if each]):
            raise AskboxError(f"{file} has no data.yaml or classes.txt to name its classes.")
        lists[image] = max(found, key=lambda each: len(each.file.parts))
        rows[image] = file, _rows(file, lists[image].has_points)
    if pictures and texts and not rows:
        name, problem = next(iter(dataset.problems.items()))
        raise AskboxError(f"No image has the name of a label file ({name}: {problem}).")
    _refuse_poses(
        [(f, row) for i, (f, own) in rows.items() if not lists[i].tells_shapes for row in own]
    )
    boxes = _named(rows, lists)
    declared = {each.file: tuple(filter(None, each.names.values())) for each in lists.values()}
    exported = cache(_exported)
    for image in pictures:
        item = Item(image, None, in_fractions=True)
        if image not in rows:  # YOLO's own tools take an image without a label file for empty
            dataset.items.append(replace(item, as_test=([], [])))
            continue
        stated = exported(lists[image].file.parent).get(image.name, _State())
        if stated.state not in UNFINISHED:
            classes, undrawn = declared[lists[image].file], stated.undrawn(len(boxes[image]))
            item = replace(item, boxes=boxes[image], classes=classes, undrawn=undrawn)
        dataset.items.append(item)
    return dataset


def _may_be_labels(file: Path) -> bool:
    """A name such as test.txt may also belong to the labels of test.jpg, so its content tells."""
    if file.name.lower() not in NOT_LABELS:
        return file.suffix.lower() == ".txt"
    if (head := head_of(file)).removeprefix(BOM_UTF8).strip():
        return bool(BOX_ROW.match(head))
    is_among_labels = any(folded(part).startswith(LABEL_FOLDERS) for part in file.parts[-3:-1])
    suffixes = (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))
    return is_among_labels or any(file.with_suffix(suffix).exists() for suffix in suffixes)


def _refuse_poses(rows: Sequence[tuple[Path, _Row]]) -> None:
    """A pose and a polygon are both a row of fractions, but poses all have the same length."""
    long = [(file, row) for file, row in rows if row.length > 4]
    poses = [(file, row) for file, row in long if row.may_be_pose]
    if len({row.length for _, row in long}) == 1 and len(poses) >= POSE_SHARE * len(long):
        file, row = poses[0]
        raise AskboxError(
            f"{file}, line {row.line} could be a polygon, or a box with key points. "
            f"{POSE_ADVICE}; for polygons, in one that does not."
        )


def _may_be_pose(values: Sequence[float]) -> bool:
    """Whether the numbers read as a box on the image, with most of its key points inside it."""
    x, y, width, height, *rest = values
    if abs(x - 0.5) + width / 2 > 0.5 + POSE_SLACK or abs(y - 0.5) + height / 2 > 0.5 + POSE_SLACK:
        return False
    has_flags = len(rest) % 3 == 0 and all(flag in (0, 1) for flag in rest[2::3])
    step = 3 if has_flags else 2
    inside = [
        abs(px - x) <= width / 2 + POSE_SLACK and abs(py - y) <= height / 2 + POSE_SLACK
        for px, py in zip(rest[::step], rest[1::step], strict=True)
        if px > 0 or py > 0  # else it is hidden
    ]
    return not inside or sum(inside) > len(inside) / 2


def _exported(folder: Path) -> dict[str, _State]:
    """What askbox noted of the images that it exported to this folder, by name."""
    if not (ours := folder / "provenance.json").exists():
        return {}
    return validated(_Provenance, read_json(ours), f"{ours} is damaged").images


def _named(
    rows: dict[Path, tuple[Path, list[_Row]]], lists: dict[Path, ClassList]
) -> dict[Path, list[tuple[str, Xyxy]]]:
    """Each image's boxes, with the names that its class list gives their numbers."""
    used: dict[Path, set[int]] = defaultdict(set)
    for image, (_, own) in rows.items():
        used[lists[image].file].update(row.label for row in own)
    distinct = {each.file: each for each in lists.values()}
    numbered = {file: each.numbered(used[file]) for file, each in distinct.items()}
    boxes = {}
    for image, (file, own) in rows.items():
        names = numbered[lists[image].file]
        if stray := next((row for row in own if row.label not in names), None):
            raise AskboxError(
                f"{file}, line {stray.line}: there is no class {stray.label}; "
                f"the {len(names)} classes of {lists[image].file} count from 0."
            )
        boxes[image] = [(names[row.label], row.xyxy) for row in own]
    return boxes


def _rows(file: Path, has_points: bool) -> list[_Row]:
    rows = []
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        words = [word for word in re.split(r",?[\s;]+", line.strip(", \t")) if word]
        # Between spaces, a comma is a decimal one.
        words = words[0].split(",") if len(words) == 1 else [w.replace(",", ".") for w in words]
        if not words or words[0].startswith("#"):
            continue
        try:
            rows.append(_row(number, words[:5] if has_points else words))
        except ValueError as error:
            advice = f" {POSE_ADVICE}." if len(words) > 6 and not has_points else ""
            raise AskboxError(f"{file}, line {number}: {error}.{advice}") from error
    return rows


def _row(line: int, words: list[str]) -> _Row:
    label, *values = map(float, words)
    if not label.is_integer() or len(values) < 4 or len(values) % 2:
        raise ValueError("expected a class and then x, y, width and height, or a polygon")
    if not all(math.isfinite(value) and abs(value) <= MAX_FRACTION for value in values):
        raise ValueError("coordinates must be fractions of the image, from 0 to 1")
    length, may_be_pose = len(values), len(values) > 4 and _may_be_pose(values)
    if length == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    xyxy = around(zip(values[::2], values[1::2], strict=True))
    return _Row(line, int(label), xyxy, length, may_be_pose)


def caches(path: str) -> list[str]:
    """Where Ultralytics keeps its copies of a file. It does not notice a change of content."""
    is_image = path.startswith(f"{IMAGES}/")
    decoded = [str(PurePosixPath(path).with_suffix(".npy"))] if is_image else []
    return [*(f"{_folder('labels', side)}.cache" for side in (None, *Side)), *decoded]


def with_end_marker(jpeg: bytes) -> bytes:
    """The same picture, in a file that Ultralytics will not rewrite.

    It takes a JPEG for corrupt unless the end marker comes last, and phones put data after that.
    """
    return jpeg if jpeg.endswith(JPEG_END) else jpeg + JPEG_END


def image_folder(side: Side | None) -> str:
    return _folder(IMAGES, side)


def _folder(kind: str, side: Side | None) -> str:
    return f"{kind}/{side}" if side else kind


def files(
    entries: Sequence[Entry], categories: Sequence[Category], is_split: bool = False
) -> Files:
    ordered = sorted(categories)  # YOLO allows no gap between ids
    numbers = [ordered.index(category) for category in categories]
    names = [category.name for category in ordered]
    folders = {side.value: image_folder(side if is_split else None) for side in Side}
    description = yaml.safe_dump({**folders, "nc": len(names), "names": names}, allow_unicode=True)
    yield "data.yaml", (description if is_split else NO_SPLIT + description).encode()
    for entry in entries:
        lines = []
        for box, _ in entry.image.boxes:
            x0, y0, x1, y1 = box.xyxy
            values = (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0
            lines.append(f"{numbers[box.label or 0]} {' '.join(f'{v:.6f}' for v in values)}\n")
        # Its labels come first, since an image without them would train as background.
        yield f"{_folder('labels', entry.side)}/{entry.stem}.txt", "".join(lines).encode()
        yield f"{image_folder(entry.side)}/{entry.file_name}", None
    images = {
        entry.file_name: {
            "state": entry.image.state,
            "boxes": [origin(*each) for each in entry.image.boxes],
        }
        for entry in entries
    }
    yield "provenance.json", json.dumps({"askbox_format": EXPORT_FORMAT, "images": images}).encode()
