"""A folder as the source of the images that tasks name."""

from collections.abc import Mapping
from pathlib import Path

from askbox.core.errors import UnreadableImage
from askbox.core.images import content_digest, inline_image, read_image_file
from askbox.datasets.finder import IMAGE_SUFFIXES, Finder, files_under
from askbox.datasets.source import path_in


class FolderImages:
    """The images of a JSON file's tasks, found in a folder by their addresses."""

    def __init__(self, folder: Path | None, urls: Mapping[int, str]) -> None:
        finder = Finder(files_under(folder, IMAGE_SUFFIXES) if folder else ())
        self.files = finder.assign({path: path for path in map(path_in, urls.values())})
        self.urls, self._digests = urls, dict[int, str]()

    def read(self, image: int) -> bytes:
        if (content := inline_image(self.urls[image])) is None:
            if isinstance(file := self.files[path_in(self.urls[image])], str):
                raise UnreadableImage(file)
            content = read_image_file(file)
        self._digests[image] = content_digest(content)
        return content

    def digest(self, image: int) -> str | None:
        return self._digests.get(image)
