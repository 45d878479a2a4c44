"""Finding files in a folder by names that were written elsewhere. No name can leave the folder."""

import operator
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

from askbox.core.errors import AskboxError, UnreadableImage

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
ANY_TYPE = ".*"
MAX_FOLDERS = 6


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
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in files:
            for ending in _endings(path):
                self._by_ending[ending].append(path)

    def has(self, name: PurePath) -> bool:
        return (folded(name.stem),) in self._by_ending

    def find(self, name: PurePath, near: Path = Path()) -> Path:
        """The file that shares most of the name's end, or else most of the way to `near`.

        A name that ends in ANY_TYPE matches any suffix.
        """

        def likeness(path: Path) -> tuple[int, ...]:
            return (
                _shared(path.parts, near.parts),
                path.name == name.name,
                folded(path.parent.name) in folded(near.stem),  # val2017/ for val2017.json
                folded(path.parent.name) in ("images", "jpegimages"),
            )

        for ending in reversed(_endings(name)):
            alike = self._by_ending.get(ending, ())
            found = [p for p in alike if name.suffix.lower() in (p.suffix.lower(), ANY_TYPE)]
            found.sort(key=likeness, reverse=True)
            if len(found) > 1 and likeness(found[0]) == likeness(found[1]):
                raise UnreadableImage(f"{name.name} could be {found[0]} or {found[1]}")
            if found:
                return found[0]
        raise UnreadableImage(f"no file is called {name.name}")

    def assign(self, names: Mapping[str, PurePath], near: Path = Path()) -> dict[str, Path | str]:
        """For each key its file, or why it has none. A file goes to the name that fits it best."""
        outcomes: dict[str, Path | str] = {}
        claims = defaultdict(list)
        for key, name in names.items():
            try:
                outcomes[key] = file = self.find(name, near)
                claims[file].append((_shared(_endings(file), _endings(name)), key))
            except UnreadableImage as error:
                outcomes[key] = str(error)
        for file, rivals in claims.items():
            best, *others = sorted(rivals, reverse=True)
            for _, key in rivals if others and others[0][0] == best[0] else others:
                outcomes[key] = f"{file} may belong to another image of that name"
        return outcomes


def as_path(name: str) -> PurePath:
    return PurePosixPath(name.replace("\\", "/"))


def _endings(path: PurePath) -> list[tuple[str, ...]]:
    """The stem alone, and then with more and more of its folders."""
    parts = [folded(part) for part in (path.stem, *reversed(path.parent.parts[-MAX_FOLDERS:]))]
    return [tuple(parts[:count]) for count in range(1, len(parts) + 1)]


def _shared(a: Iterable[object], b: Iterable[object]) -> int:
    return len(list(takewhile(bool, map(operator.eq, a, b))))
