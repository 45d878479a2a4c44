"""COCO: `annotations.json` beside `images/`."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from askbox.core.answers import Xyxy
from askbox.core.boxes import in_pixels
from askbox.core.errors import AskboxError
from askbox.datasets.finder import IMAGE_SUFFIXES, SPLIT, Finder, as_path, files_under, folded
from askbox.datasets.items import UNFINISHED, Dataset, Item, read_json, validated
from askbox.datasets.source import EXPORT_FORMAT, Category, Entry, Files, origin

IMAGES = "images"
Side = Annotated[FiniteFloat, Field(ge=0)]
Id = Annotated[int | str, Field(union_mode="left_to_right")]


class Image(BaseModel):
    id: Id
    file_name: str
    width: Side | None = None
    height: Side | None = None
    state: object = None

    @property
    def size_wh(self) -> tuple[float, float] | None:
        return (self.width, self.height) if self.width and self.height else None


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: int
    name: str


class Annotation(BaseModel):
    image_id: Id
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = False

    @property
    def xyxy(self) -> Xyxy:
        x, y, width, height = self.bbox
        return x, y, x + width, y + height


class Coco(BaseModel):
    images: list[Image]
    categories: list[_Category]
    annotations: list[Annotation]


def read_coco(path: Path) -> Coco:
    coco = validated(Coco, read_json(path), f"{path} is not a COCO file")
    images, categories = ({each.id for each in part} for part in (coco.images, coco.categories))
    if len(images) < len(coco.images) or len(categories) < len(coco.categories):
        raise AskboxError(f"{path} gives two images, or two categories, the same id.")
    for each in coco.annotations:
        if each.image_id not in images or each.category_id not in categories:
            raise AskboxError(
                f"{path} has a box of category {each.category_id} on image {each.image_id}, "
                "but does not list both."
            )
    return coco


def read(path: Path, images: Path | None) -> Dataset:
    if path.is_dir():
        files = files_under(path, [".json"])
        if len(files) != 1:
            found = ", ".join(str(file.relative_to(path)) for file in files[:5]) or "none"
            raise AskboxError(f"Name the COCO file to import. In {path} there are: {found}.")
        path, images = files[0], images or path
    coco, dataset = read_coco(path), Dataset()
    is_apart = path.absolute().parent.name.lower() == "annotations"
    images = images or path.absolute().parents[1 if is_apart else 0]
    finder = Finder(files_under(images.absolute(), IMAGE_SUFFIXES))
    names = {category.id: category.name for category in coco.categories}
    wanted = {each.file_name: as_path(each.file_name) for each in coco.images}
    folder = _folder(path, finder)
    located = finder.assign({key: folder / name for key, name in wanted.items()})
    by_image = defaultdict(list)
    for each in coco.annotations:
        by_image[each.image_id].append(each)
    for image in coco.images:
        own = by_image[image.id]
        boxes = [(names[each.category_id], each.xyxy) for each in own if not each.iscrowd]
        if len(boxes) < len(own):
            dataset.problems[image.file_name] = "its crowd regions are left out"
        if isinstance(file := located[image.file_name], str):
            dataset.problems[image.file_name] = f"skipped: {file}"
            continue
        # With nothing but a crowd, it is not an empty image.
        is_labelled = image.state not in UNFINISHED and (boxes or not own)
        dataset.items.append(Item(file, boxes if is_labelled else None, image.size_wh))
    return dataset


def _folder(path: Path, finder: Finder) -> Path:
    """Where a COCO file's names start: val2017/ for instances_val2017.json, or else beside it."""
    stem = folded(path.stem)
    ends = (stem[word.start() :] for word in re.finditer(r"[^\W_]+", stem))
    own = next((end for end in ends if end in finder.folders or SPLIT.fullmatch(end)), "")
    return path.absolute().parent / own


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
