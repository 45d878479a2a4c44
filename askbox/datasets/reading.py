"""Reading a dataset of any format from a file, a folder or a zip file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from askbox.core.errors import AskboxError
from askbox.core.names import some
from askbox.datasets.archives import open_archives
from askbox.datasets.finder import IMAGE_SUFFIXES, files_under
from askbox.datasets.formats import coco, labelme, voc, yolo, yolo_classes
from askbox.datasets.items import Dataset
from askbox.datasets.source import NamedFormat
from askbox.datasets.stated_splits import choose_split, coco_splits, splits_of

NAMED_FILES = 5  # of each kind that is passed over
UNWRITABLE = re.compile("[\x00-\x1f\ud800-\udfff]")  # in a labeling config
TEXT_SUFFIXES = (  # labels, and the notes and caches that come with them
    *(".json", ".xml", ".txt", ".yaml", ".yml", ".names", ".labels"),
    *(".data", ".md", ".cache"),
)
TRAINING_IMAGES = (
    "These images are in the dataset's train split. A model that was trained on them scores "
    "higher here than on new images."
)


class ImportFormat(NamedFormat):
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"
    LABELME = "labelme"


READERS = {
    ImportFormat.COCO: coco.read,
    ImportFormat.YOLO: yolo.read,
    ImportFormat.VOC: voc.read,
    ImportFormat.LABELME: labelme.read,
}


@contextmanager
def open_dataset(
    path: Path, form: str | None = None, images: Path | None = None
) -> Iterator[Dataset]:
    """As `read_dataset`, but either path may be a zip file, whose images last until the exit."""
    with open_archives() as archives:
        dataset = read_dataset(archives.unpacked(path), form, images and archives.unpacked(images))
        dataset.problems = {name: archives.shown(why) for name, why in dataset.problems.items()}
        yield dataset


def read_dataset(path: Path, form: str | None = None, images: Path | None = None) -> Dataset:
    dataset = READERS[_format(path, form)](_absolute(path), images and _absolute(images))
    passed_over = _passed_over(dataset)
    if not dataset.items:
        causes = [*list(dataset.problems.items())[:1], *passed_over.items()]
        why = "".join(f" {name}: {problem}." for name, problem in causes)
        advice = "" if images else " If they are elsewhere, add --images."
        raise AskboxError(f"None of the images of {path} were found.{why}{advice}")
    names = (box[0] for item in dataset.items for box in (*(item.boxes or ()), *item.predicted))
    if odd := next((name for name in names if UNWRITABLE.search(name.strip())), None):
        raise AskboxError(f"The class {odd!a} in {path} has a control character. Rename it.")
    dataset.problems |= passed_over
    return dataset


def read_split(
    path: Path, form: str | None, images: Path | None, wanted: str | None
) -> tuple[Dataset, str | None, list[str]]:
    """The part of a dataset to score on, the name of that split, and what to tell the user."""
    form = _format(path, form)
    if form is ImportFormat.COCO:
        return _read_coco_split(path, images, wanted)
    whole = read_dataset(path, form, images)
    splits = splits_of(whole, _absolute(path), images and _absolute(images))
    if (split := choose_split(splits, wanted, path)) is None:
        return whole, None, [f"{kind}: {why}." for kind, why in _passed_over(whole).items()]
    trained = {item.file for item in splits["train"].items} if "train" in splits else set()
    is_trained_on = any(item.file in trained for item in splits[split].items)
    return replace(splits[split], seen=whole.seen), split, [TRAINING_IMAGES] * is_trained_on


def _read_coco_split(
    path: Path, images: Path | None, wanted: str | None
) -> tuple[Dataset, str | None, list[str]]:
    """Each split has a file of its own, and the others' files are not read."""
    files = coco_splits(path) if path.is_dir() else {}
    split = choose_split(files, wanted, path)
    if not files:
        return read_dataset(path, ImportFormat.COCO, images), None, []
    dataset = Dataset()
    for name in [split] if split else files:
        file, *rivals = files[name]
        if rivals:
            raise AskboxError(f"The {name} split could be {file} or {rivals[0]}. Name the file.")
        is_apart = file.parent.name.lower() == "labels"  # the reader looks beside the file
        part = read_dataset(file, ImportFormat.COCO, images or (path if is_apart else None))
        dataset.items += part.items
        dataset.problems |= part.problems
        dataset.seen |= part.seen if split else {}
    return dataset, split, [TRAINING_IMAGES] * (split == "train")


def _format(path: Path, form: str | None) -> ImportFormat:
    if not path.exists():
        raise AskboxError(f"{path} does not exist.")
    return ImportFormat.named(form) if form else _format_of(_absolute(path))


def _absolute(path: Path) -> Path:
    """Links stay as they are, since a linked file's neighbours lie beside the link."""
    return Path(os.path.normpath(path.absolute()))


def _passed_over(dataset: Dataset) -> dict[str, str]:
    """A problem for each kind of file that lies among the images and does not come in."""
    used, kinds = {item.file for item in dataset.items}, defaultdict(list)
    for file, name in dataset.seen.items():
        if file not in used and file.suffix.lower() not in TEXT_SUFFIXES:
            kinds[file.suffix.lower()].append(name)
    problems = {}
    for suffix, names in kinds.items():
        why = "no labels name" if suffix in IMAGE_SUFFIXES else "askbox cannot read"
        kind = f"{len(names)} {suffix or 'other'} file{'s' * (len(names) > 1)}"
        problems[kind] = f"passed over, since {why} {some(names, NAMED_FILES)}"
    return problems


def _format_of(path: Path) -> ImportFormat:
    files = files_under(path) if path.is_dir() else [path]
    suffixes = {file.suffix.lower() for file in files}
    found = {ImportFormat.VOC} if ".xml" in suffixes else set()
    if any(map(labelme.is_labelme, files)):
        found.add(ImportFormat.LABELME)
    if path.is_file():
        is_yolo = path.suffix.lower() in yolo_classes.SUFFIXES
    else:
        has_others = found or ".json" in suffixes
        is_yolo = (not has_others or yolo.has_labels(files)) and yolo_classes.is_described(path)
    if is_yolo:
        found.add(ImportFormat.YOLO)
    if not found and ".json" in suffixes:  # beside another format, JSON files are its notes
        found.add(ImportFormat.COCO)
    if len(found) > 1:
        raise AskboxError(f"{path} holds {' and '.join(sorted(found))} files. Add --format.")
    if not found:
        raise AskboxError(
            f"Cannot tell the format of {path}. Give a COCO file, a folder of Pascal VOC or "
            "labelme files, or a YOLO folder with its own data.yaml or classes.txt."
        )
    return found.pop()
