"""Tensors on disk, in a folder that projects and workers share. Any entry may vanish."""

import os
import random
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from askbox.core.files import write_atomically

CHECKSUM = "checksum"
ABANDONED_SECONDS = 3600  # a temporary file this old was left by a killed process
SPARE_BYTES = 1e9  # left free: Label Studio's database may be on the same disk
LEAST_BYTES = 5e8  # what a round needs, however full the disk
TRIMMED_SHARE, TRIMS_PER_FILL = 0.9, 150  # the last tenth then sees 15 trims, on average

Tensors = dict[str, Tensor]


def read_entry(path: Path) -> Tensors:
    """Empty where it is missing or damaged. Reading marks it as recently used."""
    try:
        tensors = load(path.read_bytes())
    except FileNotFoundError, SafetensorError:
        return {}
    with suppress(OSError):
        os.utime(path)
    stored = tensors.pop(CHECKSUM, None)
    return tensors if stored is not None and int(stored) == _checksum(tensors) else {}


def write_entry(path: Path, tensors: Tensors, max_bytes: float) -> None:
    """`path` is three levels below the cache's folder, all of which `max_bytes` caps."""
    content = save({**tensors, CHECKSUM: torch.tensor(_checksum(tensors))})
    # By chance, so that the processes that share the folder need no common count.
    is_turn = random.random() < TRIMS_PER_FILL * len(content) / max_bytes
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_turn or shutil.disk_usage(path.parent).free < SPARE_BYTES:
        trim(path.parents[2], TRIMMED_SHARE * max_bytes)
    write_atomically(path, content)


def trim(folder: Path, max_bytes: float) -> None:
    """Deletes the entries that were used longest ago, also to leave others room on the disk."""
    entries = []
    for path in folder.glob("v*/*/*"):
        with suppress(FileNotFoundError):
            found = path.stat()
            if path.suffix == ".safetensors":
                entries.append((found.st_mtime, found.st_size, path))
            elif path.suffix == ".tmp" and time.time() - found.st_mtime > ABANDONED_SECONDS:
                path.unlink()
    total = sum(size for _, size, _ in entries)
    room = total + shutil.disk_usage(folder).free - 1.1 * SPARE_BYTES
    max_bytes = min(max_bytes, max(room, LEAST_BYTES))
    for _, size, path in sorted(entries):
        if total <= max_bytes:
            break
        path.unlink(missing_ok=True)
        total -= size


def _checksum(tensors: Tensors) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().data, zlib.crc32(name.encode(), checksum))
    return checksum
