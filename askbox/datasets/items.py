"""A dataset on its way in, whatever its format."""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from askbox.core.answers import Provenance, Xyxy
from askbox.core.errors import AskboxError
from askbox.core.labels import ImageState
from askbox.datasets.finder import IMAGE_SUFFIXES, files_under
from askbox.datasets.source import PREDICTED

MAX_JSON_BYTES, MAX_LABEL_BYTES = 2_000_000_000, 10_000_000  # a whole dataset's, and one image's
UNFINISHED = (ImageState.PARTIAL, PREDICTED)  # states in our own exports; they must not teach
MODEL_MADE = (Provenance.CLICK, Provenance.CONFIRMED, Provenance.PREDICTED)  # in our own exports
INCOMPLETE = "so the image is not fully labelled, and its other boxes are only predictions"


@dataclass(frozen=True)
class Item:
    """One image of a dataset, with its labels."""

    file: Path
    boxes: list[tuple[str, Xyxy]] | None  # in pixels; None for an image that is not labelled
    size_wh: tuple[float, float] | None = None  # as the labels state it
    in_fractions: bool = False  # instead of pixels
    predicted: Sequence[tuple[str, Xyxy, float]] = ()  # a model's boxes, with their scores
    classes: Sequence[str] | None = None  # all that were looked for, if the format lists them
    is_unfinished: bool = False  # something is marked on it that gives no box
    # Its objects and its regions to ignore, where a test reads its labels otherwise than `boxes`.
    as_test: tuple[list[tuple[str, Xyxy]], list[tuple[str, Xyxy]]] | None = None
    undrawn: Collection[int] = ()  # the places in `boxes` of those that a model made

    @classmethod
    def scored(
        cls,
        file: Path,
        boxes: Sequence[tuple[str, Xyxy, float | None]],
        size_wh: tuple[float, float] | None,
    ) -> Item:
        """An image whose boxes may carry scores.

        A score marks a model's box, which nobody has checked. The image is then unlabelled, and
        its drawn boxes join the predicted ones with a score of 1, so that they are not lost.
        """
        if all(score is None for *_, score in boxes):
            return cls(file, [(name, xyxy) for name, xyxy, _ in boxes], size_wh)
        predicted = [(name, xyxy, 1.0 if score is None else score) for name, xyxy, score in boxes]
        return cls(file, None, size_wh, predicted=predicted)

    def unfinished(self) -> Item:
        """The image as an unlabelled one, whose boxes are kept as predictions."""
        drawn = [(name, xyxy, 1.0) for name, xyxy in self.boxes or ()]
        return replace(self, boxes=None, predicted=drawn or self.predicted, is_unfinished=True)


@dataclass
class Dataset:
    items: list[Item] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by file name
    seen: dict[Path, str] = field(default_factory=dict)  # each file among the images, and its name

    def images_under(self, folder: Path) -> list[Path]:
        """The image files in a folder. All its files are noted, to tell which were passed over."""
        files = files_under(folder)
        self.seen |= {file: "/".join(file.parts[len(folder.parts) :]) for file in files}
        return [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]


def undrawn_among(provenances: Iterable[object]) -> list[int]:
    """From what an image's boxes state of their origin, the places of those that a model made."""
    return [place for place, each in enumerate(provenances) if each in MODEL_MADE]


def around(points: Iterable[tuple[float, float]]) -> Xyxy:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def upright(xyxy: Xyxy, degrees: float) -> Xyxy:
    """The upright box around one that is rotated about its centre, as CVAT stores it."""
    if not degrees % 180:
        return xyxy
    x0, y0, x1, y1 = xyxy
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, dx, dy = (x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2
    dx, dy = dx * cos + dy * sin, dx * sin + dy * cos
    return x - dx, y - dy, x + dx, y + dy


def read_file(path: Path, limit: int = MAX_LABEL_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise AskboxError(f"{path} is larger than {limit:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise AskboxError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    try:
        return read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AskboxError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_file(path, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise AskboxError(f"{path} is not JSON: {error}.") from error


def validated[T](shape: type[T], content: Any, complaint: str) -> T:
    """The content as that type, or an error that starts with the complaint and names the place."""
    try:
        return TypeAdapter(shape).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        raise AskboxError(f"{complaint}: {where}: {first['msg']}.") from error
