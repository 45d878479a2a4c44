"""An export's folder, which remembers the files that askbox wrote and touches no other.

New files wait in a hidden folder until all are ready, and then take their places by renames.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import AfterValidator, BaseModel, ValidationError

from askbox.core.answers import Box
from askbox.core.depth import DisplayRange
from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.core.files import write_atomically
from askbox.core.images import content_digest
from askbox.datasets.split import SplitRecord

MANIFEST_FORMAT = 2  # format 1 had no split
HIDDEN = ".askbox"


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in PurePosixPath(path).parts or "\\" in path:
        raise ValueError("leaves the folder")
    return path


Relative = Annotated[str, AfterValidator(_inside)]


class Picture(BaseModel):
    origin: str  # a digest of its address
    path: Relative
    digest: str
    length: int
    size_wh: tuple[int, int]
    source: str | None = None  # the digest of the file that it was made from; 0.2.0 kept none
    display_range: DisplayRange | None = None  # if that file was a deep image
    is_withheld: bool = False  # a split leaves it out, so the folder has no file for it


class Manifest(BaseModel):
    format: int = MANIFEST_FORMAT
    holds: str
    files: dict[Relative, list[str]] = {}  # the digests that each may have, in order of writing
    pictures: dict[int, Picture] = {}
    made: dict[str, tuple[Box, ...]] = {}  # the model's boxes, by a digest of what they rest on
    split: SplitRecord | None = None
    is_unsplit: bool = False  # someone asked for no split


class ExportFolder:
    def __init__(self, root: Path, holds: str) -> None:
        self.root, self.staging = root, root / HIDDEN / "staged"
        self._manifest_path = root / HIDDEN / "manifest.json"
        self._saved = self._manifest_path.read_bytes() if self._manifest_path.exists() else b""
        try:
            found = Manifest.model_validate_json(self._saved) if self._saved else None
        except ValidationError as error:
            raise AskboxError(f"{self._manifest_path} is damaged. Choose a new folder.") from error
        if found and found.format > MANIFEST_FORMAT:
            raise from_newer_askbox(f"{root} was written by")
        if found and found.files and found.holds != holds:
            raise AskboxError(f"{root} holds {found.holds}. Choose another folder.")
        self.manifest = found if found and found.holds == holds else Manifest(holds=holds)
        self.manifest.format = MANIFEST_FORMAT

    def save(self) -> None:
        if (content := self.manifest.model_dump_json().encode()) != self._saved:
            write_atomically(self._manifest_path, content)
            self._saved = content

    def holds(self, picture: Picture) -> bool:
        """In its place or staged, as far as can be told without reading it."""
        path = self.root / picture.path
        return self._staged(picture.path, picture.digest).exists() or (
            self.manifest.files.get(picture.path) == [picture.digest]
            and path.is_file()
            and path.stat().st_size == picture.length
        )

    def read(self, picture: Picture) -> bytes | None:
        """Its content, from its place or staged. None if it is gone, or has been edited."""
        for path in (self._staged(picture.path, picture.digest), self.root / picture.path):
            if path.is_file() and content_digest(content := path.read_bytes()) == picture.digest:
                return content
        return None

    def move(self, picture: Picture, path: str, content: bytes) -> None:
        """Stages a picture under another path."""
        self._staged(picture.path, picture.digest).unlink(missing_ok=True)
        self.stage(path, content)
        picture.path = path

    def check_unedited(self) -> None:
        """Raises if someone has edited a file that askbox wrote."""
        for path in self.manifest.files:
            self._check(path, self._digest(path))

    def stage(self, path: str, content: bytes) -> str:
        """Returns the digest. What is already there, unchanged, is not written again."""
        digest, found = content_digest(content), self._digest(path)
        if found != digest:
            self._check(path, found)
            write_atomically(self._staged(path, digest), content)
        return digest

    def commit(
        self, files: dict[str, str], caches: Callable[[str], Iterable[str]] | None = None
    ) -> tuple[int, int]:
        """Makes these, by digest, the whole dataset. Returns how many were written and removed.

        `caches` names the files in which a trainer keeps its copy of a file. They go with it.
        """
        ours = self.manifest.files
        new = {
            path: digest for path, digest in files.items() if self._staged(path, digest).exists()
        }
        for path, digest in new.items():
            if (found := self._digest(path)) != digest:
                self._check(path, found)
        gone = [p for p in reversed(ours) if p not in files and self._digest(p) in ours[p]]
        # A top-level file tells readers that a dataset is there, so a new one comes last.
        order = sorted(new, key=lambda path: "/" not in path and path not in ours)

        stale = {cache for path in (*new, *gone) for cache in caches(path)} if caches else set()

        def drop_caches() -> None:
            for path in stale:
                (self.root / path).unlink(missing_ok=True)

        def rename() -> None:
            for path, digest in new.items():
                ours[path] = [*ours.get(path, ()), digest]
            self.save()  # so that a kill leaves no file that we would take for someone else's
            drop_caches()  # in case of a kill
            for path in order:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                self._staged(path, new[path]).replace(self.root / path)
            for path in gone:
                (self.root / path).unlink()
            drop_caches()  # in case a trainer started meanwhile
            self.manifest.files = {path: [d] for path, d in files.items() if path in ours}
            self.save()
            shutil.rmtree(self.staging, ignore_errors=True)

        with ThreadPoolExecutor(1) as uninterrupted:  # Ctrl-C reaches only the main thread
            uninterrupted.submit(rename).result()
        return len(new), len(gone)

    def _staged(self, path: str, digest: str) -> Path:
        return self.staging / content_digest(f"{path} {digest}".encode())

    def _digest(self, path: str) -> str | None:
        file = self.root / path
        return content_digest(file.read_bytes()) if file.exists() else None

    def _check(self, path: str, found: str | None) -> None:
        if found and found not in self.manifest.files.get(path, ()):
            cause = "was edited" if path in self.manifest.files else "was not written by askbox"
            raise AskboxError(
                f"{self.root / path} {cause}. Move it away, or choose another folder."
            )


@contextmanager
def export_folder(root: Path, holds: str) -> Iterator[ExportFolder]:
    (root / HIDDEN).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(root / HIDDEN / "lock").acquire(blocking=False)
    except Timeout:
        raise AskboxError(f"Another askbox is writing to {root}.") from None
    with lock:
        folder = ExportFolder(root, holds)
        try:
            yield folder
        finally:  # the next run then finds what is staged
            folder.save()
