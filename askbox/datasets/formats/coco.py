"""COCO: `annotations.json` beside `images/`, or a file for each side in `annotations/`."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from askbox.core.answers import Xyxy
from askbox.core.boxes import in_pixels
from askbox.core.errors import AskboxError
from askbox.core.names import folded
from askbox.datasets.finder import SPLIT, Finder, as_path, files_under
from askbox.datasets.items import (
    INCOMPLETE,
    UNFINISHED,
    Dataset,
    Item,
    read_json,
    undrawn_among,
    upright,
    validated,
)
from askbox.datasets.source import EXPORT_FORMAT, Category, Entry, Files, Side, origin

IMAGES = "images"
SPLIT_FILE = re.compile(r"instances_.+|_annotations\.coco")  # ours, CVAT's and Roboflow's
Length = Annotated[FiniteFloat, Field(ge=0)]
Id = Annotated[int | str, Field(union_mode="left_to_right")]


class Image(BaseModel):
    id: Id
    file_name: str
    width: Length | None = None
    height: Length | None = None
    state: object = None

    @property
    def size_wh(self) -> tuple[float, float] | None:
        return (self.width, self.height) if self.width and self.height else None


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: int
    name: str


class _Attributes(BaseModel):
    rotation: FiniteFloat | None = None


class Annotation(BaseModel):
    image_id: Id
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = False
    score: FiniteFloat | None = None
    provenance: object = None
    attributes: _Attributes | list[object] | None = None

    @property
    def xyxy(self) -> Xyxy:
        x, y, width, height = self.bbox
        degrees = self.attributes.rotation if isinstance(self.attributes, _Attributes) else None
        return upright((x, y, x + width, y + height), degrees or 0)


class Coco(BaseModel):
    images: list[Image]
    categories: list[_Category]
    annotations: list[Annotation]


def read_coco(path: Path) -> Coco:
    return checked_coco(read_json(path), str(path))


def checked_coco(content: object, name: str) -> Coco:
    """A COCO file's content. `name` stands for the file in messages."""
    coco = validated(Coco, content, f"{name} is not a COCO file")
    images, categories = ({each.id for each in part} for part in (coco.images, coco.categories))
    if len(images) < len(coco.images) or len(categories) < len(coco.categories):
        raise AskboxError(f"{name} gives two images, or two categories, the same id.")
    for each in coco.annotations:
        if each.image_id not in images or each.category_id not in categories:
            raise AskboxError(
                f"{name} has a box of category {each.category_id} on image {each.image_id}, "
                "but does not list both."
            )
    return coco


def read(path: Path, images: Path | None) -> Dataset:
    if path.is_dir():
        files, root = files_under(path, [".json"]), path
        if len(files) != 1 and not (files and all(SPLIT_FILE.fullmatch(f.stem) for f in files)):
            found = ", ".join(str(file.relative_to(path)) for file in files[:5]) or "none"
            raise AskboxError(f"Name the COCO file to import. In {path} there are: {found}.")
    else:
        files, root = [path], path.parent
    dataset = Dataset()
    around = root.parent if root.name.lower() == "annotations" else root
    finder = Finder(dataset.images_under(images or around), images or around)
    documents = {file: read_coco(file) for file in files}
    names = {}
    for file, coco in documents.items():
        folder = _folder(file, finder, may_be_missing=images is None)
        for image in coco.images:
            name = as_path(image.file_name)
            names[file, image.id] = (
                name if name.parent.parts[:1] == (folder.name,) else folder / name
            )
    located = finder.assign(names, around)
    for file, coco in documents.items():
        where = f" in {file.relative_to(root)}" if len(files) > 1 else ""
        _add(dataset, coco, {image.id: located[file, image.id] for image in coco.images}, where)
    return dataset


def _add(dataset: Dataset, coco: Coco, located: dict[int | str, Path | str], where: str) -> None:
    names = {category.id: category.name for category in coco.categories}
    by_image, classes = defaultdict(list), tuple(names.values())
    for each in coco.annotations:
        by_image[each.image_id].append(each)
    has_scores = any(each.score is not None for each in coco.annotations)
    for image in coco.images:
        own = by_image[image.id]
        boxes = [(names[a.category_id], a.xyxy, a.score) for a in own if not a.iscrowd]
        if isinstance(file := located[image.id], str):
            dataset.problems[image.file_name + where] = f"skipped: {file}"
            continue
        undrawn = undrawn_among(a.provenance for a in own if not a.iscrowd)
        item = replace(Item.scored(file, boxes, image.size_wh), classes=classes, undrawn=undrawn)
        if len(boxes) < len(own):
            dataset.problems[image.file_name + where] = f"it has a crowd region, {INCOMPLETE}"
            crowds = [(names[a.category_id], a.xyxy) for a in own if a.iscrowd]
            as_test = None if item.boxes is None else (item.boxes, crowds)
            item = replace(item.unfinished(), as_test=as_test)
        # An image is not empty if it was a model that found nothing.
        if image.state in UNFINISHED or (not boxes and has_scores):
            item = replace(item, boxes=None, as_test=None)
        dataset.items.append(item)


def _folder(path: Path, finder: Finder, may_be_missing: bool) -> Path:
    """Where a COCO file's names start: val2017/ for instances_val2017.json, or else beside it."""
    stem = folded(path.stem)
    ends = (stem[word.start() :] for word in re.finditer(r"[^\W_]+", stem))
    own = (e for e in ends if e in finder.folders or (may_be_missing and SPLIT.fullmatch(e)))
    name = next(own, "")
    is_inside = name == folded(path.parent.name) and not (path.parent / name).is_dir()
    return path.parent if is_inside else path.parent / name


def image_folder(side: Side | None) -> str:
    return IMAGES


def files(
    entries: Sequence[Entry], categories: Sequence[Category], is_split: bool = False
) -> Files:
    yield from ((f"{IMAGES}/{entry.file_name}", None) for entry in entries)
    for side in Side if is_split else [None]:
        own = [entry for entry in entries if entry.side is side]
        name = f"annotations/instances_{side}" if side else "annotations"
        yield f"{name}.json", _document(own, categories)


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
