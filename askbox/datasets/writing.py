"""Bringing a folder into line with a source. An export and a sync are the same work."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from askbox.core.answers import Box
from askbox.core.boxes import LIKELY
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import content_digest
from askbox.core.labels import ImageLabels, ImageState
from askbox.core.logs import project_log
from askbox.core.progress import Track, silently
from askbox.datasets.folder import ExportFolder, export_folder
from askbox.datasets.formats import coco, voc, yolo
from askbox.datasets.merging import filled, is_complete, is_drawn, merged
from askbox.datasets.near_copies import thumbnail
from askbox.datasets.picture_copies import PictureCopies
from askbox.datasets.source import Entry, Format, LabelledImage, Side, Source, file_stem, path_in
from askbox.datasets.split import Candidate, SplitRecord, shared_with_project

if TYPE_CHECKING:
    from askbox.datasets.box_maker import BoxMaker

FORMATS = {Format.COCO: coco, Format.YOLO: yolo, Format.VOC: voc}
USUAL_VAL = {Format.YOLO: 0.2}  # its trainers demand a validation side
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
    val: float | None = None  # the validation side's share; None keeps the folder's, or is usual

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise AskboxError("The least score must be a number from 0 to 1.")
        if not 0 <= (self.val or 0) < 1:
            raise AskboxError("The validation share must be from 0 to under 1, as in 0.2.")


@dataclass(frozen=True)
class Exported:
    images: int
    boxes: dict[str, int]  # by provenance
    left_out: int  # images with answers that were not written
    problems: dict[int, str]  # by task id
    written: int  # files
    removed: int
    val_images: int | None = None  # of `images`; None without a split
    withheld: int = 0  # images that the split puts on neither side
    cut_groups: tuple[str, ...] = ()  # each was the whole project, so both sides have parts of it


def write_dataset(source: Source, out: Path, choices: Choices, track: Track = silently) -> Exported:
    loop_state, layout = source.loop_state, FORMATS[choices.format]
    if choices.fill and not (loop_state.can_train and source.images):
        raise AskboxError("Filling in needs a model, and so the images and some drawn boxes.")
    holds = f"a {choices.format} export of {source.name}{'' if source.images else ', labels only'}"
    for notice in source.notices:
        project_log(None).warning("%s", notice)
    with export_folder(out, holds) as folder:
        split, writer = _split_for(folder, choices), _Writer(source, folder, choices, track)
        entries = writer.entries(split)
        kept = {entry.image.id for entry in entries} | writer.withheld
        left_out = (loop_state.labels.keys() | writer.doubted) - kept
        follows_deletion = folder.manifest.files and not (left_out or choices.reread)
        if not entries and not follows_deletion:
            raise NothingToExport(_why_nothing(len(left_out), writer))
        folder.manifest.made, folder.manifest.split = writer.made, split
        folder.manifest.pictures = {i: p for i, p in folder.manifest.pictures.items() if i in kept}
        digests = {picture.path: picture.digest for picture in folder.manifest.pictures.values()}
        files = {
            path: digests[path] if content is None else folder.stage(path, content)
            for path, content in layout.files(entries, source.categories, split is not None)
            if content is not None or path in digests
        }
        written, removed = folder.commit(
            files, yolo.caches if choices.format is Format.YOLO else None
        )
        for side in Side if split else [None]:
            (out / layout.image_folder(side)).mkdir(parents=True, exist_ok=True)
    boxes = Counter(provenance.value for entry in entries for _, provenance in entry.image.boxes)
    val_images = sum(entry.side is Side.VAL for entry in entries) if split else None
    return Exported(
        len(entries),
        dict(boxes),
        len(left_out),
        writer.problems,
        written,
        removed,
        val_images,
        len(writer.withheld),
        tuple(split.cuts) if split else (),
    )


def _split_for(folder: ExportFolder, choices: Choices) -> SplitRecord | None:
    """The folder's split, or a new one if it has none and one is wanted."""
    if split := folder.manifest.split:
        if choices.val not in (None, split.share):
            raise AskboxError(
                f"{folder.root} has a validation share of {split.share}, and its images never "
                "change sides. Leave out --val, or choose another folder."
            )
        return split
    if choices.val is not None:
        folder.manifest.is_unsplit = not choices.val
    share = None if folder.manifest.is_unsplit else choices.val or USUAL_VAL.get(choices.format)
    if share and folder.manifest.files:
        folder.check_unedited()  # an edit would be left behind, in a file that nobody reads
        project_log(None).warning(
            "%s gets a split. A model that was trained on it before has seen the validation side.",
            folder.root,
        )
    return SplitRecord(share=share) if share else None


def _why_nothing(left_out: int, writer: _Writer) -> str:
    problems = list(writer.problems.items())[:NAMED_PROBLEMS]
    named = [f"Task {task}: {why}." for task, why in problems]
    if writer.withheld:
        return " ".join(["Nothing was exported, since the split withholds every image.", *named])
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
        self.withheld: set[int] = set()
        self._stems: set[str] = set()
        self.layout = FORMATS[choices.format]
        self.copies = PictureCopies(
            source, folder, choices.format, self.layout.IMAGES, choices.reread
        )

    def entries(self, split: SplitRecord | None) -> list[Entry]:
        """The images to write, with their pictures staged."""
        images = self._images()
        sides = self._sides(images, split) if split else {}
        self.withheld = {image for image, side in sides.items() if side is None}
        for number in self.withheld:
            self.copies.withhold(number)
        entries = []
        for image in (each for each in images if sides.get(each.id) or not split):
            with self._skipping(image.id):
                entries.append(self._entry(image, sides.get(image.id)))
        self.problems = self.copies.problems | self.problems
        return entries

    def _images(self) -> list[LabelledImage]:
        images, saved = [], time.monotonic()
        wanted = self.source.urls if self.choices.fill else self.source.loop_state.labels
        for number in self.track(sorted(wanted), "Exporting images"):
            with self._skipping(number):
                if image := self._labelled(number):
                    if self.source.images:
                        self.copies.get(number)
                    elif number not in self.source.sizes_wh:
                        raise UnreadableImage("the file does not give its size; add --images")
                    images.append(image)
            if time.monotonic() - saved > SAVE_SECONDS:
                self.folder.save()
                saved = time.monotonic()
        return images

    def _entry(self, image: LabelledImage, side: Side | None) -> Entry:
        if not self.source.images:
            return Entry(image, self._own_name(image.id), self.source.sizes_wh[image.id], side)
        picture = self.copies.put(image.id, self.layout.image_folder(side))
        return Entry(image, PurePosixPath(picture.path).name, picture.size_wh, side)

    def _sides(self, images: Sequence[LabelledImage], split: SplitRecord) -> dict[int, Side | None]:
        answers = self.source.loop_state.answers
        finished = dict.fromkeys(each.image for each in answers if not each.kind.is_question)
        order = {image: place for place, image in enumerate(finished)}
        oldest_first = sorted(images, key=lambda image: order.get(image.id, len(order)))
        with shared_with_project(split, self.source.splits):
            groups, candidates = split.grouped(self.source.loop_state.groups, self.source.urls), {}
            for image in self.track(oldest_first, "Comparing images"):
                with self._skipping(image.id):
                    candidates[image.id] = self._candidate(image, groups.get(image.id), split)
            return dict(zip(candidates, split.assign(list(candidates.values())), strict=True))

    def _candidate(self, image: LabelledImage, group: str | None, split: SplitRecord) -> Candidate:
        key, pixels = self.source.digests.get(image.id), b""
        if self.source.images:
            picture = self.copies.get(image.id)
            key = picture.source or key or picture.digest
            placed = split.images.get(key)
            pixels = placed.thumbnail if placed else thumbnail(self.copies.content(image.id))
        key = key or content_digest(self.source.urls[image.id].encode())
        return Candidate(key, group, pixels, [box.xyxy for box, _ in image.boxes], is_drawn(image))

    @contextmanager
    def _skipping(self, image: int) -> Iterator[None]:
        try:
            yield
        except UnreadableImage as error:
            self.problems[image] = f"image skipped: {error}"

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
    def _maker(self) -> BoxMaker:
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
        shown = self.copies.get(image).digest  # read first, so that the model sees this version
        key = content_digest(repr((self._model_name, shown, given)).encode())[:24]
        earlier = self.folder.manifest.made
        if key not in earlier:
            earlier[key] = make()
        self.made[key] = earlier[key]
        return self.made[key]

    def _own_name(self, image: int) -> str:
        """Without images, the labels take the names that Label Studio knows the files by."""
        url = self.source.urls[image]
        path = path_in(url)
        is_plain = (
            path.stem.strip(".") and path.name.isprintable() and len(path.name.encode()) < 200
        )
        name = path.name
        if not is_plain or path.stem.casefold() in self._stems:
            name = f"{file_stem(image, url)}{path.suffix if is_plain else '.jpg'}"
            self.problems[image] = f"written as {name}, since its name is taken or unusable"
        self._stems.add(PurePosixPath(name).stem.casefold())
        return name
