"""Finding files in a folder by names that were written elsewhere. No name can leave the folder."""

import operator
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

from askbox.errors import AskboxError, UnreadableImage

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


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """From subfolders too, linked ones included. Hidden files are left out."""
    if not folder.is_dir():
        raise AskboxError(f"{folder} is not a folder.")
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        found += [Path(parent, name) for name in names if is_new and not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()


class Finder:
    def __init__(self, files: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._by_stem[folded(path.stem)].append(path)

    def has(self, name: PurePath) -> bool:
        return folded(name.stem) in self._by_stem

    def find(self, name: PurePath | str, near: Path = Path()) -> Path:
        """The file that shares most of the name's end, or else most of the way to `near`."""
        if isinstance(name, str):
            name = PurePosixPath(name.replace("\\", "/"))
        wanted = [folded(part) for part in reversed(name.parent.parts)]

        def likeness(path: Path) -> tuple[int, ...]:
            folders = [folded(part) for part in reversed(path.parent.parts)]
            return (
                _shared(folders, wanted),
                _shared(path.parts, near.parts),
                folded(path.name) == folded(name.name),
                path.name == name.name,
                folded(path.parent.name) in folded(near.stem),  # val2017/ for val2017.json
                folded(path.parent.name) in ("images", "jpegimages"),
            )

        ranked = sorted(self._by_stem.get(folded(name.stem), ()), key=likeness, reverse=True)
        if not ranked:
            raise UnreadableImage(f"no file is called {name.name}")
        if len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1]):
            raise UnreadableImage(f"{name.name} could be {ranked[0]} or {ranked[1]}")
        return ranked[0]


def _shared(a: Iterable[str], b: Iterable[str]) -> int:
    return len(list(takewhile(bool, map(operator.eq, a, b))))
