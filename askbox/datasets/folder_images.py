"""A folder as the source of the images that tasks name."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from askbox.core.errors import UnreadableImage
from askbox.core.images import content_digest, inline_image, read_image_file
from askbox.datasets.finder import IMAGE_SUFFIXES, Finder, files_under
from askbox.datasets.source import path_in


class FolderImages:
    """The images of a JSON file's tasks, found in a folder by their addresses or their content.

    `labelled` has the digests of the files that answers were given on, by image; no other file
    will do for those. `originals` has the digests of the files that `askbox import` was given,
    which it may have uploaded in another format.
    """

    def __init__(
        self,
        folder: Path | None,
        urls: Mapping[int, str],
        originals: Mapping[int, str],
        labelled: Mapping[int, str],
    ) -> None:
        self._all = files_under(folder, IMAGE_SUFFIXES) if folder else []
        paths = {path: path for path in map(path_in, urls.values())}
        self.files = Finder(self._all, folder).assign(paths)
        self.urls, self._originals, self._labelled = urls, originals, labelled
        self._digests: dict[int, str] = {}

    def read(self, image: int) -> bytes:
        if (content := inline_image(self.urls[image])) is None:
            content = self._file(image)
        self._digests[image] = content_digest(content)
        return content

    def digest(self, image: int) -> str | None:
        return self._digests.get(image)

    def _file(self, image: int) -> bytes:
        named, wanted = self.files[path_in(self.urls[image])], self._labelled.get(image)
        if isinstance(named, Path):
            content = read_image_file(named)
            if wanted in (None, content_digest(content)):
                return content
            named = f"{named.name} is not the file that was labelled"
        for digest in filter(None, (wanted, self._originals.get(image))):
            if digest in self._by_digest:
                return read_image_file(self._by_digest[digest])
        raise UnreadableImage(named)

    @cached_property
    def _by_digest(self) -> dict[str, Path]:
        files = {}
        for path in self._all:
            with suppress(UnreadableImage):
                files[content_digest(read_image_file(path))] = path
        return files
