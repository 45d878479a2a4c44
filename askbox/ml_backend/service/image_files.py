"""Fetching a project's image files, several at once, to see what they are today."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from askbox.core.depth import is_deep
from askbox.core.errors import UnreadableImage
from askbox.core.images import ImageSource, content_digest, needs_rendition
from askbox.core.progress import Track
from askbox.core.threads import mapped

DOWNLOADS = 4  # at once; with remote storage, most of the time is spent waiting


@dataclass(frozen=True)
class ImageFile:
    digest: str
    needs_rendition: bool
    is_deep: bool


def examine(
    source: ImageSource, images: Sequence[int], track: Track, description: str, deadline: float
) -> tuple[dict[int, ImageFile], dict[int, str]]:
    """The readable files, and why the others are not. It starts no download after `deadline`."""

    def file_of(image: int) -> ImageFile | str | None:
        if time.monotonic() >= deadline:
            return None
        try:
            content = source.read(image)
        except UnreadableImage as error:
            return str(error)
        return ImageFile(content_digest(content), needs_rendition(content), is_deep(content))

    results = mapped(file_of, images, ThreadPoolExecutor(DOWNLOADS, "files"), track, description)
    found = dict(zip(images, results, strict=True))
    return (
        {image: each for image, each in found.items() if isinstance(each, ImageFile)},
        {image: each for image, each in found.items() if isinstance(each, str)},
    )
