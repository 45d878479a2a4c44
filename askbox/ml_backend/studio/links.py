"""Links that make a user's folder appear among the files that Label Studio serves."""

import sys
from pathlib import Path

from askbox.core.errors import AskboxError


def is_link(path: Path) -> bool:
    """Whether this is a symbolic link or a Windows junction, even if its folder is gone."""
    try:
        path.readlink()
    except OSError, ValueError:
        return False
    return True


def make_link(link: Path, folder: Path) -> None:
    """Makes `link` lead to `folder`. It replaces a link to another place, and nothing else."""
    folder = folder.resolve()
    try:
        if is_link(link):
            if link.resolve() == folder:
                return
            link.unlink()
        try:
            link.symlink_to(folder, target_is_directory=True)
        except OSError:
            if sys.platform != "win32" or link.exists():
                raise
            _make_junction(link, folder)
    except OSError as error:
        raise AskboxError(
            f"Cannot make a link from {link} to {folder}: {error.strerror}. "
            "Choose a --studio-dir on a disk that allows links."
        ) from error


def _make_junction(link: Path, folder: Path) -> None:
    """Windows lets any user make a junction, but it leads to local disks only."""
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(str(folder), str(link))
    if not link.is_dir():
        link.unlink()
        raise AskboxError(
            f"Windows refuses a link to {folder}. "
            "Turn on Developer Mode in its settings, or copy the images to a local disk."
        )
