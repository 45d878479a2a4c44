"""What `askbox up` remembers of a folder's files, and working out what has happened to them.

The record lies beside Label Studio's database, since it belongs with the labels.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from askbox.core.errors import AskboxError, UnreadableImage, from_newer_askbox
from askbox.core.files import write_atomically
from askbox.core.images import content_digest, read_image_file
from askbox.core.videos import is_video

RECORD_FORMAT = 1


class FileRecord(NamedTuple):
    digest: str
    stat: tuple[int, int, int] | None = None  # size, time and inode, as the digest was taken
    is_missing: bool = False  # at the last start


class _Versioned(BaseModel):
    format: int = RECORD_FORMAT


class _Record(_Versioned):
    SUFFIX: ClassVar[str]
    project: str  # its time of creation, since numbers can repeat

    @classmethod
    def load(cls, link: Path, project: str) -> Self | None:
        """None if there is none for this project, as after askbox 0.2.0."""
        if not (path := cls._path(link)).exists():
            return None
        try:
            if _Versioned.model_validate_json(content := path.read_bytes()).format != RECORD_FORMAT:
                raise from_newer_askbox(f"{path} was written by")
            record = cls.model_validate_json(content)
        except ValidationError as error:
            raise AskboxError(
                f"{path} is damaged. Delete it; images whose tasks were deleted then come back."
            ) from error
        return record if record.project == project else None

    def save(self, link: Path) -> None:
        write_atomically(self._path(link), self.model_dump_json().encode())

    @classmethod
    def _path(cls, link: Path) -> Path:
        return link.parent.parent / "folders" / f"{link.name}{cls.SUFFIX}"


class FolderRecord(_Record):
    SUFFIX = ".json"
    files: dict[str, FileRecord] = {}  # those that have a task, by path in the folder
    deleted: set[str] = set()  # the digests of files whose task someone deleted


class Video(BaseModel):
    group: str
    per_second: float = 0  # the highest rate at which it has been read
    frames: dict[str, str] = {}  # their digests, by path in the folder of frames


class VideoRecord(_Record):
    SUFFIX = ".videos.json"
    per_second: float | None = None  # as last chosen
    files: dict[str, FileRecord] = {}  # by path in the folder, or by absolute path
    videos: dict[str, Video] = {}  # by digest
    waiting: set[str] = set()  # frames that have never had a task


def scan(
    folder: Path, names: Iterable[str], known: Mapping[str, FileRecord]
) -> dict[str, FileRecord]:
    """The files that can be read. Only those that look changed since `known` are read again."""
    found = {}
    for name in names:
        with suppress(OSError, UnreadableImage):
            status = (folder / name).stat()
            stat = status.st_size, status.st_mtime_ns, status.st_ino
            is_unchanged = name in known and known[name].stat == stat
            found[name] = known[name] if is_unchanged else FileRecord(_digest(folder / name), stat)
    return found


def _digest(file: Path) -> str:
    if not is_video(file):
        return content_digest(read_image_file(file))
    with file.open("rb") as video:
        return hashlib.file_digest(video, "sha256").hexdigest()


def moves(
    before: Mapping[str, str], now: Mapping[str, str], taken: Collection[str]
) -> dict[str, str]:
    """The new path of each file that has moved, from the files' digests by path.

    `taken` are the paths that have a task. A file moves onto one only if that task moves too.
    """
    left = [path for path in before if path in taken and now.get(path) != before[path]]
    vacated, arrived = set(left), defaultdict[str, list[str]](list)
    for path, digest in now.items():
        if before.get(path) != digest and (path not in taken or path in vacated):
            arrived[digest].append(path)
    moved = {}
    for path in left:
        if places := arrived[before[path]]:
            name = path.rpartition("/")[2]  # among equal files, each keeps its name if it can
            moved[path] = min(places, key=lambda to: (to in taken, to.rpartition("/")[2] != name))
            places.remove(moved[path])
    sources = {to: path for path, to in moved.items()}
    for blocked in vacated - moved.keys():
        while blocked in sources:
            del moved[blocked := sources.pop(blocked)]
    return moved
