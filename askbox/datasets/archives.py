"""Zip files, unpacked into a temporary folder within stated limits."""

import lzma
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from askbox.core.errors import AskboxError

MAX_ENTRIES = 500_000
MAX_BYTES = 100_000_000_000  # unpacked
MAX_RATIO = 200  # of the unpacked size to the zip file's
SMALL_BYTES = 100_000_000  # up to this unpacked size, any ratio is allowed
DAMAGE = (BadZipFile, EOFError, NotImplementedError, OSError, lzma.LZMAError, zlib.error)


class Archives:
    """The zip files that one command reads."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._folders = scratch, dict[Path, Path]()

    def unpacked(self, path: Path) -> Path:
        """Where `data.zip` or `data.zip/train` can be read. Any other path is returned as it is."""
        archive = next((p for p in (path, *path.parents) if _is_zip(p)), None)
        if archive is None:
            return path
        if archive not in self._folders:
            # Readers look two folders up, and must find nothing there.
            folder = self._scratch / f"zip {len(self._folders)}" / "unpacked" / archive.name
            _unpack(archive, folder)
            self._folders[archive] = folder
        return self._folders[archive] / path.relative_to(archive)

    def shown(self, message: str) -> str:
        """A message with the zip files' paths in place of their temporary folders."""
        for archive, folder in self._folders.items():
            message = message.replace(str(folder), str(archive))
        return message


@contextmanager
def open_archives() -> Iterator[Archives]:
    with tempfile.TemporaryDirectory(prefix="askbox-") as scratch:
        archives = Archives(Path(scratch))
        try:
            yield archives
        except AskboxError as error:
            error.args = (archives.shown(str(error)),)
            raise


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    try:
        with ZipFile(archive, metadata_encoding="utf-8") as zipped:
            _check_limits(archive, zipped.infolist(), shutil.disk_usage(folder).free)
            for parts, entry in _files(archive, zipped.infolist()).items():
                target = folder.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with zipped.open(entry) as content, target.open("xb") as file:
                    shutil.copyfileobj(content, file)  # it ends at the size that the entry states
    except UnicodeDecodeError as error:
        raise AskboxError(f"{archive} has names that are not UTF-8. Unzip it first.") from error
    except DAMAGE as error:
        raise AskboxError(f"Cannot unpack {archive}: {error}.") from error


def _check_limits(archive: Path, entries: list[ZipInfo], free: int) -> None:
    size = sum(entry.file_size for entry in entries)
    if len(entries) > MAX_ENTRIES:
        raise AskboxError(f"{archive} has more than {MAX_ENTRIES:,} entries. Unzip it first.")
    if size > MAX_BYTES:
        raise AskboxError(f"{archive} unpacks to more than {MAX_BYTES:,} bytes. Unzip it first.")
    if size > max(SMALL_BYTES, MAX_RATIO * archive.stat().st_size):
        raise AskboxError(f"{archive} unpacks to more than {MAX_RATIO} times its size.")
    if size > free:
        raise AskboxError(
            f"{archive} unpacks to {size:,} bytes, and {tempfile.gettempdir()} has only {free:,} "
            "free. Unzip it elsewhere first."
        )


def _files(archive: Path, entries: list[ZipInfo]) -> dict[tuple[str, ...], ZipInfo]:
    """The entries to unpack, by the parts of their paths."""
    files: dict[tuple[str, ...], ZipInfo] = {}
    for entry in entries:
        name = PureWindowsPath(entry.filename)  # it knows both separators, and drives
        if ".." in name.parts or any(PureWindowsPath(part).anchor for part in name.parts):
            raise AskboxError(f"{archive} has a path that leaves it: {entry.filename!r}.")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise AskboxError(f"{archive} holds a link, {entry.filename!r}. Unzip it first.")
        if entry.flag_bits & 1:
            raise AskboxError(f"{archive} needs a password. Unzip it first.")
        if entry.filename.endswith(("/", "\\")) or "__MACOSX" in name.parts:
            continue
        if files.setdefault(name.parts, entry).CRC != entry.CRC:
            raise AskboxError(f"{archive} holds two different files called {entry.filename!r}.")
    return files
