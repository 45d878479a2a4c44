"""A labelled dataset, read as the ground truth to score a model against."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image

from askbox.core.answers import Box, Xyxy
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import DAMAGE, decode, read_image_file
from askbox.core.names import some, tidied
from askbox.core.progress import Track, silently
from askbox.datasets.archives import open_archives
from askbox.datasets.items import Dataset, Item
from askbox.datasets.pictures import check_shape
from askbox.datasets.reading import read_split
from askbox.datasets.stated_splits import missing_images

# By EXIF orientation: whether x and y are reversed, after they have changed places.
QUARTER_TURNS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


@dataclass(frozen=True)
class TruthImage:
    name: str
    file: Path
    objects: list[Box]  # as labelled, so one may reach outside the image
    ignored: list[Box]  # crowd regions and difficult objects


@dataclass(frozen=True)
class GroundTruth:
    classes: list[str]  # those with a box, by label
    images: list[TruthImage]
    split: str | None  # None: the whole dataset
    skipped: dict[str, str]  # why each missing or unreadable image is so, by name
    notices: list[str]  # what the user should know about a score on it


@contextmanager
def open_ground_truth(
    path: Path,
    form: str | None = None,
    images: Path | None = None,
    split: str | None = None,
    skip_unreadable: bool = False,
    track: Track = silently,
) -> Iterator[GroundTruth]:
    """Reads and checks every image. Those from a zip file last until the exit."""
    with open_archives() as archives:
        inside = images and archives.unpacked(images)
        dataset, chosen, notices = read_split(archives.unpacked(path), form, inside, split)
        skipped = missing_images(dataset)
        classes: dict[str, int] = {}
        found, faulty, names = [], [], _names(dataset)
        labelled = [item for item in dataset.items if item.as_test or item.boxes is not None]
        for item in track(labelled, "Reading images"):
            try:
                image, size_wh = _truth_image(item, names[item.file], classes)
            except UnreadableImage as error:
                skipped[names[item.file]] = str(error)
                continue
            found.append(image)
            faulty += [image.name for box in image.objects if not _is_visible(box, size_wh)]
        skipped = {name: archives.shown(why) for name, why in skipped.items()}
        if skipped and not (skip_unreadable and found):
            listed = some([f"{name}: {why}" for name, why in skipped.items()], separator="; ")
            raise AskboxError(
                f"Images of {path} are missing or cannot be read ({listed}). "
                "Put them right, or add --skip-unreadable to score the others."
            )
        notices += _notices(dataset, names, skipped, faulty)
        objects = sum(len(image.objects) for image in found)
        if 2 * len(faulty) >= objects:
            raise AskboxError(" ".join([f"{path} has too few usable boxes to score on.", *notices]))
        yield GroundTruth(list(classes), found, chosen, skipped, notices)


def _names(dataset: Dataset) -> dict[Path, str]:
    """Each image goes by its file's name, or by its path in the dataset if names repeat."""
    files = {item.file for item in dataset.items}
    if len({file.name for file in files}) == len(files):
        return {file: file.name for file in files}
    return {file: dataset.seen.get(file, str(file)) for file in files}


def _truth_image(
    item: Item, name: str, classes: dict[str, int]
) -> tuple[TruthImage, tuple[int, int]]:
    """The image and its upright size. Adds any new class to `classes`."""
    content = read_image_file(item.file)
    size_wh, turn = decode(content).size, None
    try:
        check_shape(size_wh, item.size_wh or size_wh)
    except UnreadableImage:  # some tools label the stored pixels and ignore their EXIF turn
        if (turn := _quarter_turn(content)) is None:
            raise
        check_shape(size_wh[::-1], item.size_wh or size_wh)
    width, height = (1.0, 1.0) if item.in_fractions else item.size_wh or size_wh

    def box(name: str, xyxy: Xyxy) -> Box:
        x0, y0, x1, y1 = xyxy[0] / width, xyxy[1] / height, xyxy[2] / width, xyxy[3] / height
        if turn:
            (x0, x1), (y0, y1) = (
                (1 - high, 1 - low) if is_reversed else (low, high)
                for (low, high), is_reversed in zip(((y0, y1), (x0, x1)), turn, strict=True)
            )
        return Box((x0, y0, x1, y1), classes.setdefault(tidied(name), len(classes)))

    objects, ignored = item.as_test or (item.boxes or [], [])
    return TruthImage(
        name, item.file, [box(*each) for each in objects], [box(*each) for each in ignored]
    ), size_wh


def _quarter_turn(content: bytes) -> tuple[bool, bool] | None:
    with suppress(*DAMAGE):
        exif = Image.open(io.BytesIO(content)).getexif()
        return QUARTER_TURNS.get(exif.get(ExifTags.Base.Orientation, 1))
    return None


def _is_visible(box: Box, size_wh: tuple[int, int]) -> bool:
    x0, y0, x1, y1 = (min(max(value, 0), 1) for value in box.xyxy)
    sides = (x1 - x0) * size_wh[0], (y1 - y0) * size_wh[1]
    return min(sides) > 0 and max(sides) >= 1


def _notices(
    dataset: Dataset, names: dict[Path, str], skipped: dict[str, str], faulty: list[str]
) -> list[str]:
    unlabelled = [item for item in dataset.items if item.boxes is None]
    cases = {
        "Left out, since they are missing or cannot be read": list(skipped),
        "Left out, since their labels are incomplete or are a model's": [
            names[item.file] for item in unlabelled if not item.as_test
        ],
        "A model made some of the boxes, which favours models like it, in": [
            names[item.file] for item in dataset.items if item.undrawn and item.boxes
        ],
        "Counted as empty, since they have no label file": [
            names[item.file] for item in unlabelled if item.as_test == ([], [])
        ],
        "Boxes that lie outside the image or are smaller than a pixel count as missed, in": list(
            dict.fromkeys(faulty)
        ),
    }
    return [f"{what}: {some(files)}." for what, files in cases.items() if files]
