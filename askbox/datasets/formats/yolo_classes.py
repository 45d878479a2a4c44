"""The class names of a YOLO dataset: which file holds them, and what each number means."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import yaml
from pydantic import BaseModel

from askbox.core.errors import AskboxError
from askbox.datasets.finder import SPLIT, as_path, files_under, telling_parts
from askbox.datasets.items import read_file, read_text, validated

YAML = (".yaml", ".yml")
SUFFIXES = (*YAML, ".names", ".labels", ".txt")
USUAL_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt")
NAMES_KEY = re.compile(rb"^\W*names\W*:", re.MULTILINE)
BOX_ROW = re.compile(rb"\W*\d[\d.]*(?:[ \t,;]+-?\.?\d[-+.\deE]*){4}")
HEAD_BYTES = 200
HERE = PurePath()
LEVELS_UP = 2  # from a split's folder to its dataset's


class _Description(BaseModel):
    names: list[str] | dict[int, str]
    kpt_shape: Any = None
    path: Any = None
    train: Any = None
    val: Any = None
    test: Any = None


@dataclass(frozen=True)
class ClassList:
    file: Path
    names: dict[int, str]  # a blank line has an empty name
    has_points: bool = False  # key points follow each box
    splits: tuple[PurePath, ...] = ()  # the folders that it says it describes, from `root`
    root: PurePath = HERE

    @property
    def tells_shapes(self) -> bool:
        """Whether this kind of list would mention key points."""
        return self.file.suffix.lower() in YAML

    def numbered(self, used: Collection[int]) -> dict[int, str]:
        """The names by number. Some tools count a blank line, so the numbers in use must tell."""
        counted = {number: name for number, name in self.names.items() if name}
        if len(counted) == len(self.names):
            return counted
        closed_up = dict(enumerate(counted.values()))
        fitting = [each for each in (counted, closed_up) if all(n in each for n in used)]
        if len({tuple(each[n] for n in used) for each in fitting}) == 1:
            return fitting[0]
        line = 1 + min(self.names.keys() - counted.keys())
        raise AskboxError(
            f"{self.file}, line {line} is blank, so the numbers of the later classes are unclear. "
            "Delete the line, or put a name on it."
        )


def head_of(file: Path) -> bytes:
    try:
        with file.open("rb") as content:
            return content.read(HEAD_BYTES)
    except OSError as error:
        raise AskboxError(f"Cannot read {file}: {error.strerror}.") from error


def is_class_list(file: Path) -> bool:
    name, suffix = file.name.lower(), file.suffix.lower()
    if name in USUAL_NAMES or suffix in (".names", ".labels"):
        return suffix != ".txt" or not BOX_ROW.match(head_of(file))  # the labels of classes.jpg
    return suffix in YAML and bool(NAMES_KEY.search(read_file(file)))


def is_described(folder: Path) -> bool:
    return any(map(is_class_list, files_under(folder, SUFFIXES))) or bool(list_above(folder))


def list_in(folder: Path) -> ClassList | None:
    """The class list directly in a folder. If there are several, they must agree."""
    files = (f for f in sorted(folder.iterdir()) if f.suffix.lower() in SUFFIXES and f.is_file())
    lists = [read_list(f) for f in files if not f.name.startswith(".") and is_class_list(f)]
    for other in lists[1:]:
        if other.names != lists[0].names:
            raise AskboxError(
                f"{lists[0].file} and {other.file.name} name different classes. "
                "Give the right one in place of the folder."
            )
    return max(lists, key=lambda each: each.file.suffix.lower() in YAML, default=None)


def list_above(folder: Path) -> ClassList | None:
    """The class list of the dataset that this folder is a split of, if it is one."""
    for parent in folder.parents[:LEVELS_UP]:
        try:
            found = list_in(parent)
        except AskboxError, OSError:  # what lies above may have nothing to do with YOLO
            return None
        if found:
            return found if _describes(found, folder) else None
    return None


def read_list(file: Path) -> ClassList:
    text = read_text(file)
    if file.suffix.lower() not in YAML:
        return ClassList(file, dict(enumerate(map(str.strip, text.rstrip().splitlines()))))
    try:
        content = yaml.load(text, yaml.BaseLoader)  # all strings: a class may be "no" or "1.10"
    except (yaml.YAMLError, RecursionError) as error:
        raise AskboxError(f"{file} is not YAML: {' '.join(str(error).split())}.") from error
    found = validated(_Description, content, f"{file} does not name the classes")
    names = dict(enumerate(found.names)) if isinstance(found.names, list) else found.names
    if not all(name.strip() for name in names.values()):
        raise AskboxError(f"{file} has a class with no name.")
    root = as_path(found.path if isinstance(found.path, str) else "")
    splits = tuple(
        as_path(each.removesuffix(".txt"))
        for split in (found.train, found.val, found.test)
        for each in (split if isinstance(split, list) else [split])
        if each and isinstance(each, str)
    )
    return ClassList(file, names, found.kpt_shape is not None, splits, root)


def _describes(classes: ClassList, folder: Path) -> bool:
    """Whether the list is about this folder, which lies below the list's own."""
    home = classes.file.parent
    inner = folder.relative_to(home)
    parts = telling_parts(inner)
    if not classes.splits:
        return all(SPLIT.fullmatch(part) for part in parts)

    def is_meant(split: PurePath) -> bool:
        stated = Path(os.path.normpath(home / classes.root / split))
        if stated.is_relative_to(folder) or (stated != home and stated == folder.parent):
            return True
        if stated.is_relative_to(home) and stated.is_dir():  # it has not been moved
            own = telling_parts(stated.relative_to(home))
            return own == parts or (not parts and all(map(SPLIT.fullmatch, own)))
        # The dataset's own folder may have been anywhere, but the way from there must agree.
        is_absolute = split.is_absolute() or ":" in "".join(split.parts[:1])
        way = () if is_absolute else telling_parts(split)
        return (
            _ends_with(telling_parts(classes.root / split), parts)
            and _ends_with(telling_parts(folder), way)
        ) or (bool(split.parts) and (inner.is_relative_to(split) or split.is_relative_to(inner)))

    return any(map(is_meant, classes.splits))


def _ends_with(parts: tuple[str, ...], end: tuple[str, ...]) -> bool:
    return not end or parts[-len(end) :] == end
