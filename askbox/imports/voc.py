"""Pascal VOC."""

import math
from pathlib import Path

from lxml import etree

from askbox.errors import AskboxError, UnreadableImage
from askbox.imports.finder import ANY_TYPE, IMAGE_SUFFIXES, Finder, as_path, files_under
from askbox.imports.items import UNFINISHED, Dataset, Item, read_file


def read(path: Path, images: Path | None) -> Dataset:
    path = path.absolute()
    folder = path if path.is_dir() else path.parent
    images = images or (folder.parent if folder.name.lower() == "annotations" else folder)
    finder, dataset = Finder(files_under(images.absolute(), IMAGE_SUFFIXES)), Dataset()
    for file in files_under(path, [".xml"]) if path.is_dir() else [path]:
        root = _parse(file)
        if root.tag != "annotation":
            raise AskboxError(f"{file} is not a Pascal VOC file: it has no <annotation>.")
        boxes = []
        for each in root.iterfind("object"):
            if not (name := each.findtext("name", "").strip()):
                raise AskboxError(f"{file}, line {each.sourceline}: the object has no <name>.")
            x0, y0, x1, y1 = (
                _number(file, each, f"bndbox/{end}") for end in ("xmin", "ymin", "xmax", "ymax")
            )
            boxes.append((name, (x0 - 1, y0 - 1, x1, y1)))  # from 1, with both ends included
        width, height = (_number(file, root, f"size/{side}", "0") for side in ("width", "height"))
        try:  # <filename> is often stale, from before the files were renamed
            named = file.name if finder.has(file) else root.findtext("filename", "").strip()
            image = finder.find(as_path(as_path(named or file.name).stem + ANY_TYPE), near=file)
        except UnreadableImage as error:
            dataset.problems[file.name] = f"skipped: {error}"
            continue
        is_labelled = root.findtext("state") not in UNFINISHED
        size_wh = (width, height) if min(width, height) > 0 else None
        dataset.items.append(Item(image, boxes if is_labelled else None, size_wh))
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


def _number(file: Path, parent: etree._Element, path: str, default: str = "") -> float:
    text = parent.findtext(path, "").strip() or default
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise AskboxError(f"{file}, line {parent.sourceline}: {path} must be a number, not {text!r}.")
