"""The train, val and test splits of a dataset, in each way that the formats record them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePath

import yaml

from askbox.core.errors import AskboxError
from askbox.core.names import folded
from askbox.datasets.finder import ANY_TYPE, SPLIT, Finder, as_path, files_under, telling_parts
from askbox.datasets.formats.yolo_classes import YAML, is_class_list
from askbox.datasets.items import Dataset, read_text

SPLITS = ("test", "val", "train")  # the first that a dataset has is the one to score on
ALL = "all"
SKIPPED = "skipped: "  # how the readers start the problem of labels that have no image


def split_named(name: str) -> str | None:
    """The split that a folder's or a list's name means: "val" for valid and for val2017."""
    found = SPLIT.fullmatch(folded(name))
    return found[1] if found else None


def choose_split(present: Collection[str], wanted: str | None, path: Path) -> str | None:
    """The split to score on, or None for the whole dataset."""
    if wanted is None:
        return next((split for split in SPLITS if split in present), None)
    if folded(wanted) == ALL:
        return None
    if (split := split_named(wanted)) not in present:
        choices = ", ".join([*(each for each in SPLITS if each in present), ALL])
        raise AskboxError(f"{path} has no split called {wanted!r}. Choose from: {choices}.")
    return split


def coco_splits(folder: Path) -> dict[str, list[Path]]:
    """The COCO files of each split, as in instances_val2017.json and valid/_annotations.json."""
    splits = defaultdict(list)
    for file in files_under(folder, [".json"]):
        words = [*re.split(r"[\W_]+", file.stem), *reversed(file.relative_to(folder).parts[:-1])]
        if split := next(filter(None, map(split_named, words)), None):
            splits[split].append(file)
    return {
        split: [file for file in files if file.name.startswith("instances_")] or files
        for split, files in splits.items()
    }


def missing_images(dataset: Dataset) -> dict[str, str]:
    """Why each of the labels that have no image has none, by the name that the reader gave."""
    problems = dataset.problems.items()
    return {name: why.removeprefix(SKIPPED) for name, why in problems if why.startswith(SKIPPED)}


def splits_of(dataset: Dataset, path: Path, images: Path | None) -> dict[str, Dataset]:
    """The splits of a dataset with a label file for each image, by its lists or its folders."""
    folder = path if path.is_dir() else path.parent
    places = _described(path) or _listed(path)
    splits = {split: _part(dataset, each) for split, each in places.items()}
    splits = {split: part for split, part in splits.items() if part.items or part.problems}
    return _by_folder(dataset, images or folder) | splits


def _described(path: Path) -> dict[str, list[Path]]:
    """The folders and the lists of images that a YOLO dataset's YAML file names for each split."""
    files = files_under(path, YAML) if path.is_dir() else [path]
    files = [file for file in files if file.suffix.lower() in YAML and is_class_list(file)]
    if not files:
        return {}
    file = min(files, key=lambda each: len(each.parts))
    try:
        content = yaml.load(read_text(file), yaml.BaseLoader)
    except yaml.YAMLError, RecursionError:  # the reader has refused it, if it is the dataset's
        return {}
    content = content if isinstance(content, dict) else {}
    root = as_path(content["path"] if isinstance(content.get("path"), str) else "")
    places = {}
    for split in SPLITS:
        entries = content.get(split)
        stated = entries if isinstance(entries, list) else [entries]
        names = [root / as_path(each) for each in stated if each and isinstance(each, str)]
        if found := [place for name in names if (place := _locate(name, file.parent))]:
            places[split] = found
    return places


def _locate(name: PurePath, folder: Path) -> Path | None:
    """The longest end of a path that exists in the folder, since a dataset may have been moved."""
    parts = [part for part in name.parts if part not in ("/", "..")]
    ends = [parts[start:] for start in range(len(parts))]
    if any(map(split_named, parts[-2:])):  # test/images is not images
        ends = [end for end in ends if any(map(split_named, end))]
    return next(filter(os.path.exists, (folder.joinpath(*end) for end in ends)), None)


def _listed(path: Path) -> dict[str, list[Path]]:
    """The lists of each split: Pascal VOC's ImageSets/Main/val.txt, or Darknet's valid.txt."""
    if path.is_file() and path.suffix.lower() in (".xml", ".json"):
        return {}
    folder = path.parent if path.is_file() or folded(path.name) == "annotations" else path
    lists = defaultdict(list)
    for file in files_under(folder, [".txt"]):
        if not (split := split_named(file.stem)):
            continue
        parts = [folded(part) for part in file.parent.parts]
        is_voc = parts[-2:] == ["imagesets", "main"] or parts[-1] == "imagesets"
        if is_voc or re.match(r"\s*\S.*\.[a-zA-Z]{3,4}\s*$", read_text(file), re.MULTILINE):
            lists[split].append(file)
    return lists


def _part(dataset: Dataset, places: Sequence[Path]) -> Dataset:
    """The images that lie in these folders or are on these lists, and the missing ones."""
    folders = [place for place in places if place.is_dir()]
    names = {
        line: _name_in(place, line)
        for place in places
        if place not in folders
        for line in filter(None, map(str.strip, read_text(place).splitlines()))
    }
    located = Finder(item.file for item in dataset.items).assign(names)
    listed, stems = set(located.values()), {folded(name.stem) for name in names.values()}
    ends = [telling_parts(folder) for folder in folders]

    def has_labels(name: PurePath) -> bool:
        inner = telling_parts(name.parent)
        starts = [inner[:depth] for depth in range(1, len(inner) + 1)] or [()]
        is_inside = any(end[len(end) - len(s) :] == s for end in ends for s in starts)
        return is_inside or folded(name.stem) in stems

    lost = {name: why for name, why in missing_images(dataset).items() if has_labels(as_path(name))}
    told = {folded(as_path(name).stem) for name in lost}
    for line, why in located.items():
        if isinstance(why, str) and folded(names[line].stem) not in told:
            lost[line] = "its split lists it, but its image or its labels are missing"
    items = [
        item
        for item in dataset.items
        if item.file in listed or any(map(item.file.is_relative_to, folders))
    ]
    return Dataset(items, _as_problems(lost))


def _name_in(listing: Path, line: str) -> PurePath:
    """The image that a line means. Pascal VOC leaves out the suffix, and YOLO gives a path."""
    is_voc = "imagesets" in map(folded, listing.parts[-3:-1])
    return as_path(line + ANY_TYPE if is_voc else line)


def _by_folder(dataset: Dataset, root: Path) -> dict[str, Dataset]:
    def split_of(parts: Iterable[str]) -> str | None:
        return next(filter(None, map(split_named, parts)), None)

    splits: dict[str | None, Dataset] = defaultdict(Dataset)
    for item in dataset.items:
        splits[split_of(item.file.parts[len(root.parts) : -1])].items.append(item)
    for name, why in missing_images(dataset).items():
        split = split_of(as_path(name).parts[:-1])
        for each in [split] if split else list(splits):  # it may be of any split
            splits[each].problems |= _as_problems({name: why})
    return {split: part for split, part in splits.items() if split}


def _as_problems(missing: Mapping[str, str]) -> dict[str, str]:
    return {name: SKIPPED + why for name, why in missing.items()}
