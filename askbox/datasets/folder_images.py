"""A folder as the source of the images that tasks name."""

from collections.abc import Mapping
from pathlib import Path

from askbox.core.errors import UnreadableImage
from askbox.core.images import content_digest, inline_image, read_image_file
from askbox.datasets.finder import ANY_TYPE, IMAGE_SUFFIXES, Finder, files_under
from askbox.datasets.source import path_in


class FolderImages:
    """The images of a JSON file's tasks, found in a folder by their addresses.

    `askbox import` uploads some files, such as TIFF, in another format. `originals` has the digests
    of the files that it was given, by image, so that those are found too.
    """

    def __init__(
        self,
        folder: Path | None,
        urls: Mapping[int, str],
        originals: Mapping[int, str] | None = None,
    ) -> None:
        originals = originals or {}
        finder = Finder(files_under(folder, IMAGE_SUFFIXES) if folder else ())
        self.files = finder.assign({path: path for path in map(path_in, urls.values())})
        paths = {image: path for image in originals if (path := path_in(urls[image])).stem}
        self._namesakes = finder.assign(
            {i: path.with_suffix(ANY_TYPE) for i, path in paths.items()}
        )
        self._originals = originals
        self.urls, self._digests = urls, dict[int, str]()

    def read(self, image: int) -> bytes:
        if (content := inline_image(self.urls[image])) is None:
            if isinstance(file := self.files[path_in(self.urls[image])], str):
                content = self._original(image, otherwise=file)
            else:
                content = read_image_file(file)
        self._digests[image] = content_digest(content)
        return content

    def _original(self, image: int, otherwise: str) -> bytes:
        if isinstance(file := self._namesakes.get(image), Path):
            content = read_image_file(file)
            if content_digest(content) == self._originals[image]:
                return content
        raise UnreadableImage(otherwise)

    def digest(self, image: int) -> str | None:
        return self._digests.get(image)
