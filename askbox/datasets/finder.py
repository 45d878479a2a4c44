"""Finding files in a folder by names that were written elsewhere. No name can leave the folder."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.names import folded

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".avif",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
)
ANY_TYPE = ".*"  # as a name's suffix, it matches every suffix
MAX_DEPTH = 7  # how many of a path's last parts are compared
MAX_RIVALS = 8  # among more files that fit a name equally, none is chosen
IMAGE_FOLDERS = ("images", "jpegimages")
PARALLEL = (*IMAGE_FOLDERS, "labels", "annotations")  # these say nothing of which image is meant
SPLIT = re.compile(r"(?:obj_)?(train|val|test)(?:ing|id|idation)?[\d_-]*(?:data|set)?")
UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(?:-|__)(?=.)")  # Label Studio puts it before a file's name
KIND_WORD = re.compile(  # in a folder's name, it tells the kind of its files and not their source
    r"(?:image|img|jpe?g|jpegimage|png|tiff?|photo|picture|pic|frame|raw|original|file|data|dataset"
    r"|label|annotation|annot|anno|ann|xml|txt|text|json|b?box|b?boxe|gt|export|output|obj"
    r"|yolo|voc|coco|labelme)s?"
)

Trail = tuple[str, ...]  # a file's stem, and then its folders from the inside out


def files_under(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """The files in a folder and its subfolders, linked ones included and hidden ones left out."""
    if not folder.is_dir():
        raise AskboxError(f"{folder} is not a folder.")
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        found += [Path(parent, name) for name in names if is_new and not name.startswith(".")]
    return sorted(path for path in found if suffixes is None or path.suffix.lower() in suffixes)


def as_path(name: str) -> PurePath:
    return PurePosixPath(name.replace("\\", "/"))


def telling_parts(folder: PurePath) -> tuple[str, ...]:
    """A folder's parts, without those in which an image's path differs from its label's."""
    return tuple(name for name in map(folded, folder.parts) if name not in (*PARALLEL, "/", ".."))


class _Match(NamedTuple):
    file: Path
    depth: int  # how much of their trails the name and the file share


class Finder:
    """An index of files by the ends of their paths."""

    def __init__(self, files: Iterable[Path], root: Path | None = None) -> None:
        """`root` is the folder that was searched. Its subfolders tell namesakes apart."""
        self._root = root
        self._trails = {file: _trail(file) for file in files}
        self.folders = {folder for trail in self._trails.values() for folder in trail[1:]}
        self._by_trail: dict[tuple[str, Trail], list[Path]] = defaultdict(list)
        self._by_upload: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for file, trail in self._trails.items():
            for suffix in (file.suffix.lower(), ANY_TYPE):
                self._by_upload[suffix, _as_uploaded(trail[0])].append(file)
                for depth in range(1, len(trail[:MAX_DEPTH]) + 1):
                    self._by_trail[suffix, trail[:depth]].append(file)

    def has(self, name: PurePath) -> bool:
        """Whether any file has this name's stem."""
        return (ANY_TYPE, (folded(name.stem),)) in self._by_trail

    def assign[Key](
        self, names: Mapping[Key, PurePath], start: Path | None = None
    ) -> dict[Key, Path | str]:
        """For each key, its file or the reason why it has none.

        A name gets the file that shares most of its path's end. A dataset may have been moved, so
        the folders need not agree, unless there is a sign that the file is only a namesake.
        `start` is the dataset's folder. A name that lies outside it comes from another machine.
        """
        trails = {key: _trail(name) for key, name in names.items()}
        prefixes = (UPLOAD_PREFIX.match(trail[0]) for trail in trails.values())
        has_uploads = any(each and not each[0][:8].isdigit() for each in prefixes)  # not dates
        outcomes: dict[Key, Path | str] = {}
        matches: dict[Key, _Match] = {}
        deepest: dict[Trail, int] = defaultdict(int)  # among the names of one folder
        for key, trail in trails.items():
            try:
                matches[key] = self._match(names[key], trail, has_uploads or "upload" in trail[1:])
                deepest[trail[1:]] = max(deepest[trail[1:]], matches[key].depth)
            except UnreadableImage as error:
                outcomes[key] = str(error)
        named = {folder for trail in trails.values() for folder in trail[1:]}
        claims = defaultdict(list)
        for key, (file, depth) in matches.items():
            trail = trails[key]
            if depth and (
                depth < deepest[trail[1:]]
                or self._is_apart(trail, file, depth, named)
                or self._has_other_source(names[key], file, start)
            ):
                outcomes[key] = f"its image is missing, and {file} belongs to another folder"
            else:
                claims[file].append((depth, key))
        for file, rivals in claims.items():
            best = max(depth for depth, _ in rivals)
            winners = [key for depth, key in rivals if depth == best]
            for _, key in rivals:
                is_its = winners == [key]
                outcomes[key] = file if is_its else f"{file} may be another image of that name"
        return {key: outcomes[key] for key in names}

    def _match(self, name: PurePath, trail: Trail, may_be_upload: bool) -> _Match:
        suffix = name.suffix.lower()
        for depth in range(len(trail[:MAX_DEPTH]), 0, -1):
            if files := self._by_trail.get((suffix, trail[:depth])):
                return _Match(_likeliest(name, files), depth)
        shown = name.stem if suffix == ANY_TYPE else name.name
        if may_be_upload and (prefix := UPLOAD_PREFIX.match(trail[0])):
            shown = shown[prefix.end() :]
            files = self._by_upload.get((suffix, _as_uploaded(trail[0][prefix.end() :])), [])
            if len(files) > 1:  # an upload's name says nothing of its folder
                raise UnreadableImage(f"{shown} could be {files[0]} or {files[1]}")
            if files:
                return _Match(files[0], 0)
        raise UnreadableImage(f"no image is called {shown}")

    def _is_apart(self, trail: Trail, file: Path, depth: int, named: set[str]) -> bool:
        """Whether the two paths part at folders that are known to be different ones."""
        wanted, found = trail[depth:], self._trails[file][depth:]
        if not wanted or not found or depth == MAX_DEPTH:
            return False
        if wanted[0] in self.folders and wanted[0] not in found:
            return True
        if found[0] in named and found[0] not in wanted:
            return True
        ours, theirs = SPLIT.fullmatch(wanted[0]), SPLIT.fullmatch(found[0])
        return bool(ours and theirs and ours[1] != theirs[1])

    def _has_other_source(self, name: PurePath, file: Path, start: Path | None) -> bool:
        """Whether each of the two lies in a subfolder that the other does not, as day1 and day2."""
        if self._root is None:
            return False
        found = _sources(file.parent.relative_to(self._root))
        inner = name.parent.relative_to(start) if start and name.is_relative_to(start) else None
        is_local = inner is not None and not any(p == ".." or ":" in p for p in inner.parts)
        wanted = _sources(inner if inner is not None else name.parent)
        extra, lacking = found - wanted, wanted - found
        if not is_local:  # most of its folders mean nothing here, so only a numbered sibling tells
            lacking &= _sources(PurePath(*telling_parts(name.parent)[-2:]))
            return bool({*map(_unnumbered, extra)} & {*map(_unnumbered, lacking)})
        splits = [{m[1] for m in map(SPLIT.fullmatch, each) if m} for each in (lacking, extra)]
        if start and not (self._root.is_relative_to(start) or splits[1]):
            splits[1] = splits[0]  # images that are kept elsewhere need not be sorted into splits
        lacking -= splits[1]  # val2017 is a val
        extra -= splits[0]
        return bool(extra and lacking)


def _sources(folder: PurePath) -> set[str]:
    """The names in a folder's path, less the words that tell only the kind of its files."""
    words = (re.findall(r"[^\W\d_]+|\d+", part) for part in telling_parts(folder))
    names = ("".join(word for word in each if not KIND_WORD.fullmatch(word)) for each in words)
    return {re.sub(r"^(train|val|test)(ing|id|idation|set)$", r"\1", n) for n in names if n}


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _likeliest(name: PurePath, files: list[Path]) -> Path:
    def likeness(file: Path) -> tuple[bool, ...]:
        is_beside = file.parent.name == name.parent.name
        return is_beside, folded(file.parent.name) in IMAGE_FOLDERS, file.stem == name.stem

    if len(files) == 1:
        return files[0]
    best, second, *_ = sorted(files[:MAX_RIVALS], key=likeness, reverse=True)
    if len(files) > MAX_RIVALS or likeness(best) == likeness(second):
        raise UnreadableImage(f"its image could be {best} or {second}")
    return best


def _trail(path: PurePath) -> Trail:
    return folded(path.stem), *reversed(telling_parts(path.parent))


def _as_uploaded(stem: str) -> str:
    """A name as Label Studio stores it: spaces become underscores, and punctuation goes."""
    return re.sub(r"[^-\w.]", "", stem.replace(" ", "_"))
