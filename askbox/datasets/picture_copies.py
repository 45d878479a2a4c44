"""An export's copies of the images: fetched when new or stale, and staged in its folder."""

from pathlib import PurePosixPath

from askbox.core.errors import UnreadableImage
from askbox.core.images import content_digest, needs_rendition
from askbox.datasets.folder import ExportFolder, Picture
from askbox.datasets.formats import yolo
from askbox.datasets.pictures import check_shape, portable
from askbox.datasets.source import Format, Source, file_stem


class PictureCopies:
    """Needs a source with images. Its methods raise UnreadableImage."""

    def __init__(
        self, source: Source, folder: ExportFolder, form: Format, place: str, reread: bool
    ) -> None:
        """A new copy goes to the subfolder `place`. With `reread`, every image is fetched once."""
        self.source, self.folder, self.form = source, folder, form
        self.place, self.reread = place, reread
        self.problems: dict[int, str] = {}
        self._read: set[int] = set()

    def get(self, image: int) -> Picture:
        folder, origin = self.folder, content_digest(self.source.urls[image].encode())[:20]
        picture, labelled = folder.manifest.pictures.get(image), self.source.digests.get(image)
        if picture and picture.origin != origin:
            picture = None
        if picture and not (picture.is_withheld or folder.holds(picture)):
            picture = None
        if picture and labelled and picture.source not in (None, labelled):
            picture = None
        is_unsure = picture and (
            (labelled and picture.source is None)
            or picture.display_range not in (None, self.source.display_range)
        )
        if picture is None or ((self.reread or is_unsure) and image not in self._read):
            self._read.add(image)
            try:
                picture = folder.manifest.pictures[image] = self._fetched(image, origin)
            except UnreadableImage as error:
                if picture is None:
                    raise
                self.problems[image] = f"the earlier copy of its image is kept: {error}"
        return picture

    def content(self, image: int) -> bytes:
        """The copy's file. It is fetched again if the folder lacks it."""
        if (content := self.folder.read(self.get(image))) is None:
            del self.folder.manifest.pictures[image]
            content = self.folder.read(self.get(image))
        assert content
        return content

    def put(self, image: int, place: str) -> Picture:
        """The copy, staged in this subfolder unless it is there already."""
        picture = self.get(image)
        if picture.is_withheld or str(PurePosixPath(picture.path).parent) != place:
            content, picture = self.content(image), self.get(image)
            self.folder.move(picture, f"{place}/{PurePosixPath(picture.path).name}", content)
            picture.is_withheld = False
        return picture

    def withhold(self, image: int) -> None:
        """Remembers the image without keeping its file, so that a sync need not fetch it again."""
        if picture := self.folder.manifest.pictures.get(image):
            picture.is_withheld = True

    def _fetched(self, image: int, origin: str) -> Picture:
        assert self.source.images
        original = self.source.images.read(image)
        if self.source.digests.get(image) not in (None, content_digest(original)):
            raise UnreadableImage("its file has changed since it was labelled")
        content, suffix, size_wh = portable(
            original, self.form is Format.VOC, display_range=self.source.display_range
        )
        if self.form is Format.YOLO and suffix == ".jpg":
            content = yolo.with_end_marker(content)
        check_shape(size_wh, self.source.sizes_wh.get(image, size_wh))
        earlier = self.folder.manifest.pictures.get(image)
        place = PurePosixPath(earlier.path).parent if earlier else self.place
        path = f"{place}/{file_stem(image, self.source.urls[image])}{suffix}"
        return Picture(
            origin=origin,
            path=path,
            digest=self.folder.stage(path, content),
            length=len(content),
            size_wh=size_wh,
            source=content_digest(original),
            display_range=self.source.display_range if needs_rendition(original) else None,
        )
