"""Pascal VOC: `JPEGImages/`, `Annotations/` and `ImageSets/Main/`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lxml import etree
from lxml.builder import E

from askbox.core.answers import Xyxy
from askbox.core.boxes import in_pixels
from askbox.core.errors import AskboxError
from askbox.datasets.finder import ANY_TYPE, Finder, as_path, files_under
from askbox.datasets.items import UNFINISHED, Dataset, Item, read_file, undrawn_among, upright
from askbox.datasets.source import EXPORT_FORMAT, Category, Entry, Files, Side, origin

IMAGES = "JPEGImages"


def read(path: Path, images: Path | None) -> Dataset:
    folder = path if path.is_dir() else path.parent
    start = folder.parent if folder.name.lower() == "annotations" else folder
    dataset = Dataset()
    finder = Finder(dataset.images_under(images or start), images or start)
    names, labels = {}, {}
    for file in files_under(path, [".xml"]) if path.is_dir() else [path]:
        root = _parse(file)
        if root.tag == "annotations":
            raise AskboxError(f"{file} is in CVAT's own format. Export COCO, YOLO or Pascal VOC.")
        if root.tag != "annotation":
            raise AskboxError(f"{file} is not a Pascal VOC file: it has no <annotation>.")
        boxes, plain, difficult = (list[tuple[str, Xyxy]]() for _ in range(3))
        for each in (objects := _objects(file, root)):
            if not (name := each.findtext("name", "").strip()):
                raise AskboxError(f"{file}, line {each.sourceline}: the object has no <name>.")
            x0, y0, x1, y1 = (
                _number(file, each, f"bndbox/{end}") for end in ("xmin", "ymin", "xmax", "ymax")
            )
            # VOC counts from 1, and includes both ends. Fractions must not grow to a pixel by that.
            first = 0 if max(x1, y1) <= 1 and min(x0, y0) < 1 else 1
            xyxy = x0 - first, y0 - first, x1, y1
            degrees = _number(file, each, "attributes/attribute[name='rotation']/value", "0")
            boxes.append((name, upright(xyxy, degrees)))
            is_difficult = each.findtext("difficult", "").strip().lower() in ("1", "1.0", "true")
            (difficult if is_difficult else plain).append(boxes[-1])
        width, height = (_number(file, root, f"size/{side}", "0") for side in ("width", "height"))
        # <filename> is often stale, from before the files were renamed.
        named = file.name if finder.has(file) else root.findtext("filename", "").strip()
        names[file] = file.parent / (as_path(named or file.name).stem + ANY_TYPE)
        is_labelled = root.findtext("state") not in UNFINISHED
        size_wh = (width, height) if min(width, height) > 0 else None
        as_test = (plain, difficult) if is_labelled and difficult else None
        undrawn = undrawn_among(each.findtext("provenance", "").strip() for each in objects)
        found = boxes if is_labelled else None
        labels[file] = Item(file, found, size_wh, as_test=as_test, undrawn=undrawn)
    for file, image in finder.assign(names, start).items():
        if isinstance(image, str):
            dataset.problems[file.relative_to(folder).as_posix()] = f"skipped: {image}"
        else:
            dataset.items.append(replace(labels[file], file=image))
    return dataset


def _parse(file: Path) -> etree._Element:
    try:
        root = etree.fromstring(read_file(file).lstrip(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise AskboxError(f"{file} is not valid XML: {error.msg}.") from error
    if list(root.iter(etree.Entity)):
        raise AskboxError(f"{file} uses entities of its own, which askbox does not expand.")
    for tag in root.iter(etree.Element):
        tag.tag = etree.QName(tag).localname.lower()
    return root


def _objects(file: Path, root: etree._Element) -> list[etree._Element]:
    """The objects at any depth. What lies inside an object is one of its parts."""

    def outermost(tag: str) -> list[etree._Element]:
        return [each for each in root.iter(tag) if not list(each.iterancestors("object"))]

    if strays := outermost("bndbox"):
        raise AskboxError(f"{file}, line {strays[0].sourceline}: the box is in no <object>.")
    return outermost("object")


def _number(file: Path, parent: etree._Element, path: str, default: str = "") -> float:
    text = parent.findtext(path, "").strip() or default
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise AskboxError(f"{file}, line {parent.sourceline}: {path} must be a number, not {text!r}.")


def image_folder(side: Side | None) -> str:
    return IMAGES


def files(
    entries: Sequence[Entry], categories: Sequence[Category], is_split: bool = False
) -> Files:
    for entry in entries:
        try:
            annotation = _annotation(entry, categories)
        except ValueError as error:
            raise AskboxError(
                f"Task {entry.image.id} has a name with a control character, which XML cannot hold."
            ) from error
        yield f"Annotations/{entry.stem}.xml", annotation
        yield f"{IMAGES}/{entry.file_name}", None
    lists = {side.value: [each for each in entries if each.side is side] for side in Side}
    for name, own in {**(lists if is_split else {"train": entries}), "trainval": entries}.items():
        yield f"ImageSets/Main/{name}.txt", "".join(f"{each.stem}\n" for each in own).encode()


def _annotation(entry: Entry, categories: Sequence[Category]) -> bytes:
    width, height = entry.size_wh
    root = E.annotation(
        E.folder(IMAGES),
        E.filename(entry.file_name),
        E.size(*_tags(width=width, height=height, depth=3)),
        *_tags(segmented=0, state=entry.image.state, askbox_format=EXPORT_FORMAT),
    )
    for box, provenance in entry.image.boxes:
        x0, y0, x1, y1 = map(round, in_pixels(box.xyxy, entry.size_wh))
        # VOC counts pixels from 1, and a box includes both of its ends.
        xmin, ymin = min(x0 + 1, width), min(y0 + 1, height)
        name = categories[box.label or 0].name
        root.append(
            E.object(
                *_tags(name=name, pose="Unspecified", truncated=0, difficult=0),
                E.bndbox(*_tags(xmin=xmin, ymin=ymin, xmax=max(x1, xmin), ymax=max(y1, ymin))),
                *_tags(**origin(box, provenance)),
            )
        )
    return etree.tostring(root, encoding="utf-8", pretty_print=True)


def _tags(**values: object) -> list[etree._Element]:
    return [E(name, str(value)) for name, value in values.items()]
