"""Bringing a folder into line with a source. An export and a sync are the same work."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from askbox.core.answers import Box
from askbox.core.boxes import LIKELY
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import content_digest, needs_rendition
from askbox.core.labels import ImageLabels, ImageState
from askbox.core.logs import project_log
from askbox.core.progress import Track, silently
from askbox.datasets.folder import ExportFolder, Picture, export_folder
from askbox.datasets.formats import coco, voc, yolo
from askbox.datasets.merging import filled, is_complete, merged
from askbox.datasets.pictures import check_shape, portable
from askbox.datasets.source import Entry, Format, LabelledImage, Source, file_stem, path_in

if TYPE_CHECKING:
    from askbox.datasets.box_maker import BoxMaker

FORMATS = {Format.COCO: coco, Format.YOLO: yolo, Format.VOC: voc}
SAVE_SECONDS = 20  # a killed run loses this much work at most
NAMED_PROBLEMS = 5  # in the message of an export that wrote nothing


class NothingToExport(AskboxError):
    """No image could be written. The folder stays as it was."""


@dataclass(frozen=True)
class Choices:
    format: Format = Format.COCO
    partial: bool = False
    fill: bool = False
    min_score: float = LIKELY
    reread: bool = True  # False makes a sync, which trusts that an address keeps its image

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise AskboxError("The least score must be a number from 0 to 1.")


@dataclass(frozen=True)
class Exported:
    images: int
    boxes: dict[str, int]  # by provenance
    left_out: int  # images with answers that were not written
    problems: dict[int, str]  # by task id
    written: int  # files
    removed: int


def write_dataset(source: Source, out: Path, choices: Choices, track: Track = silently) -> Exported:
    loop_state, layout = source.loop_state, FORMATS[choices.format]
    if choices.fill and not (loop_state.can_train and source.images):
        raise AskboxError("Filling in needs a model, and so the images and some drawn boxes.")
    holds = f"a {choices.format} export of {source.name}{'' if source.images else ', labels only'}"
    for notice in source.notices:
        project_log(None).warning("%s", notice)
    with export_folder(out, holds) as folder:
        writer = _Writer(source, folder, choices, track)
        entries = writer.entries()
        left_out = (loop_state.labels.keys() | writer.doubted) - {e.image.id for e in entries}
        follows_deletion = folder.manifest.files and not (left_out or choices.reread)
        if not entries and not follows_deletion:
            raise NothingToExport(_why_nothing(len(left_out), writer.problems))
        folder.manifest.made = writer.made
        pictures = {e.image.id: folder.manifest.pictures.get(e.image.id) for e in entries}
        folder.manifest.pictures = {image: each for image, each in pictures.items() if each}
        digests = {picture.path: picture.digest for picture in folder.manifest.pictures.values()}
        files = {
            path: digests[path] if content is None else folder.stage(path, content)
            for path, content in layout.files(entries, source.categories)
            if content is not None or path in digests
        }
        written, removed = folder.commit(
            files, yolo.caches if choices.format is Format.YOLO else None
        )
        (out / layout.IMAGES).mkdir(exist_ok=True)
    boxes = Counter(provenance.value for entry in entries for _, provenance in entry.image.boxes)
    return Exported(len(entries), dict(boxes), len(left_out), writer.problems, written, removed)


def _why_nothing(left_out: int, problems: dict[int, str]) -> str:
    named = [f"Task {task}: {why}." for task, why in list(problems.items())[:NAMED_PROBLEMS]]
    if not left_out:
        return " ".join(["Nothing was exported, since no image is labelled yet.", *named])
    causes = named or ["They are only partly labelled. Add --partial to write their boxes."]
    return " ".join([f"None of the {left_out} labelled images could be exported.", *causes])


class _Writer:
    def __init__(
        self, source: Source, folder: ExportFolder, choices: Choices, track: Track
    ) -> None:
        self.source, self.folder, self.choices, self.track = source, folder, choices, track
        self.problems = dict(source.problems)
        self.doubted = source.problems.keys() & source.urls.keys()  # a mark could not be read
        self.can_train = source.loop_state.can_train
        self.made: dict[str, tuple[Box, ...]] = {}
        self._stems: set[str] = set()
        self._read: set[int] = set()

    def entries(self) -> list[Entry]:
        entries, saved = [], time.monotonic()
        wanted = self.source.urls if self.choices.fill else self.source.loop_state.labels
        for number in self.track(sorted(wanted), "Exporting images"):
            try:
                if image := self._labelled(number):
                    entries.append(
                        self._copied(image) if self.source.images else self._named(image)
                    )
            except UnreadableImage as error:
                self.problems[number] = f"image skipped: {error}"
            if time.monotonic() - saved > SAVE_SECONDS:
                self.folder.save()
                saved = time.monotonic()
        return entries

    def _labelled(self, number: int) -> LabelledImage | None:
        loop_state, min_score = self.source.loop_state, self.choices.min_score
        known = loop_state.labels.get(number, ImageLabels())
        click_boxes: tuple[Box, ...] = ()
        if number in self.source.click_boxes:
            click_boxes = self.source.click_boxes[number]
        elif known.clicks and self.can_train and self.source.images:
            click_boxes = self._once(number, known, lambda: self._maker.from_clicks(number))
        elif known.clicks:
            lacking = "the images" if self.can_train else "some drawn boxes"
            self.problems[number] = f"its clicks cannot become boxes without {lacking}"
        image = merged(loop_state, number, click_boxes)
        if number in self.doubted and (
            number not in loop_state.labels or image.state == ImageState.EMPTY
        ):
            return None
        if is_complete(image):
            return image
        if known.unknown:
            names = ", ".join(self.source.categories[label].name for label in known.unknown)
            self.problems.setdefault(number, f"it is partial: nobody has looked for {names} in it")
        if self.choices.fill:
            found = self._once(number, min_score, lambda: self._maker.predicted(number, min_score))
            return filled(image, found, known)
        return image if self.choices.partial and image.boxes else None

    @cached_property
    def _maker(self) -> "BoxMaker":
        from askbox.datasets.box_maker import BoxMaker  # drawn boxes need no PyTorch

        return BoxMaker(self.source, self.track)

    @cached_property
    def _model_name(self) -> str:
        model, loop_state = self.source.model, self.source.loop_state
        trained = (model, model.stat().st_mtime) if model and model.exists() else loop_state.answers
        return content_digest(
            repr((trained, loop_state.classes, loop_state.settings.segmenter)).encode()
        )

    def _once(
        self, image: int, given: object, make: Callable[[], tuple[Box, ...]]
    ) -> tuple[Box, ...]:
        shown = self._picture(image).digest  # read first, so that the model sees this version
        key = content_digest(repr((self._model_name, shown, given)).encode())[:24]
        earlier = self.folder.manifest.made
        if key not in earlier:
            earlier[key] = make()
        self.made[key] = earlier[key]
        return self.made[key]

    def _copied(self, image: LabelledImage) -> Entry:
        picture = self._picture(image.id)
        return Entry(image, PurePosixPath(picture.path).name, picture.size_wh)

    def _picture(self, image: int) -> Picture:
        folder, origin = self.folder, content_digest(self.source.urls[image].encode())[:20]
        picture, labelled = folder.manifest.pictures.get(image), self.source.digests.get(image)
        if picture and not (picture.origin == origin and folder.holds(picture)):
            picture = None
        if picture and labelled and picture.source not in (None, labelled):
            picture = None
        is_unsure = picture and (
            (labelled and picture.source is None)
            or picture.display_range not in (None, self.source.display_range)
        )
        if picture is None or ((self.choices.reread or is_unsure) and image not in self._read):
            self._read.add(image)
            try:
                picture = folder.manifest.pictures[image] = self._fetched(image, origin)
            except UnreadableImage as error:
                if picture is None:
                    raise
                self.problems[image] = f"the earlier copy of its image is kept: {error}"
        return picture

    def _fetched(self, image: int, origin: str) -> Picture:
        assert self.source.images
        form, url = self.choices.format, self.source.urls[image]
        original = self.source.images.read(image)
        if self.source.digests.get(image) not in (None, content_digest(original)):
            raise UnreadableImage("its file has changed since it was labelled")
        content, suffix, size_wh = portable(
            original, form is Format.VOC, display_range=self.source.display_range
        )
        if form is Format.YOLO and suffix == ".jpg":
            content = yolo.with_end_marker(content)
        check_shape(size_wh, self.source.sizes_wh.get(image, size_wh))
        path = f"{FORMATS[form].IMAGES}/{file_stem(image, url)}{suffix}"
        digest = self.folder.stage(path, content)
        return Picture(
            origin=origin,
            path=path,
            digest=digest,
            length=len(content),
            size_wh=size_wh,
            source=content_digest(original),
            display_range=self.source.display_range if needs_rendition(original) else None,
        )

    def _named(self, image: LabelledImage) -> Entry:
        """Without images, the labels take the names that Label Studio knows the files by."""
        if image.id not in self.source.sizes_wh:
            raise UnreadableImage("the file does not give its size; add --images")
        url = self.source.urls[image.id]
        path = path_in(url)
        is_plain = (
            path.stem.strip(".") and path.name.isprintable() and len(path.name.encode()) < 200
        )
        name = path.name
        if not is_plain or path.stem.casefold() in self._stems:
            name = f"{file_stem(image.id, url)}{path.suffix if is_plain else '.jpg'}"
            self.problems[image.id] = f"written as {name}, since its name is taken or unusable"
        self._stems.add(PurePosixPath(name).stem.casefold())
        return Entry(image, name, self.source.sizes_wh[image.id])
