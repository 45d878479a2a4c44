"""A dataset on its way out, whatever its format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self
from urllib.parse import parse_qs, unquote, urlsplit

from askbox.core.answers import Box, Provenance
from askbox.core.depth import DisplayRange
from askbox.core.errors import AskboxError
from askbox.core.images import ImageSource
from askbox.selectors.state import LoopState

EXPORT_FORMAT = 1
MAX_STEM_BYTES = 150
PREDICTED = "predicted"  # an image's state, beside those of ImageState: the model completed it

# A format's files by relative path; None stands for the image of that name. A reader must find a
# valid dataset after each one of them.
Files = Iterator[tuple[str, bytes | None]]


class NamedFormat(StrEnum):
    """A choice of formats that users name in any letter case."""

    @classmethod
    def named(cls, name: str) -> Self:
        try:
            return cls(name.strip().lower())
        except ValueError:
            *others, last = cls
            raise AskboxError(
                f"The format must be {', '.join(others)} or {last}, not {name!r}."
            ) from None


class Format(NamedFormat):
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"


class Side(StrEnum):
    """One side of a split."""

    TRAIN = "train"
    VAL = "val"


class Category(NamedTuple):
    id: int
    name: str


@dataclass(frozen=True)
class Source:
    """A live project, or a file that Label Studio exported."""

    name: str
    loop_state: LoopState
    categories: list[Category]  # by label
    urls: Mapping[int, str]
    problems: Mapping[int, str]  # by task id
    images: ImageSource | None  # None: only the labels are written, with `sizes_wh`
    sizes_wh: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    model: Path | None = None  # without one, a model is trained when it is needed
    digests: Mapping[int, str] = field(default_factory=dict)  # of the files that were labelled
    notices: Sequence[str] = ()  # what the user should know about the whole export
    display_range: DisplayRange | None = None  # for deep images
    click_boxes: Mapping[int, tuple[Box, ...]] = field(default_factory=dict)  # made by the rounds
    splits: Path | None = None  # the folder in which a project remembers its images' sides


@dataclass(frozen=True)
class LabelledImage:
    id: int
    state: str
    boxes: list[tuple[Box, Provenance]]  # each has a label


@dataclass(frozen=True)
class Entry:
    image: LabelledImage
    file_name: str
    size_wh: tuple[int, int]
    side: Side | None = None  # None in a dataset without a split

    @property
    def stem(self) -> str:
        return PurePosixPath(self.file_name).stem


def origin(box: Box, provenance: Provenance) -> dict[str, str | float]:
    """What every format records of where a box came from."""
    is_made = provenance in (Provenance.CLICK, Provenance.PREDICTED)
    return {"provenance": provenance, **({"confidence": round(box.score, 3)} if is_made else {})}


def path_in(url: str) -> PurePosixPath:
    """The file that a task's address names. It is empty for an inline image."""
    if url.lower().startswith("data:"):
        return PurePosixPath()
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return PurePosixPath()
    query = parse_qs(parts.query)  # ?d= names a local file, and ?filepath= an upload in a bucket
    path = (query.get("d") or query.get("filepath") or [unquote(parts.path)])[0]
    return PurePosixPath(path.replace("\\", "/"))


def _without_upload_prefix(path: PurePosixPath) -> PurePosixPath:
    """The path without the eight hex digits that Label Studio puts before an upload's name."""
    if "upload" not in path.parts[:-1]:
        return path
    return path.parent / re.sub(r"^[0-9a-f]{8}-(?=.)", "", path.name)


def file_stem(image: int, url: str) -> str:
    """An exported file's stem. The id keeps equal names apart, and no name leaves the folder."""
    stem = re.sub(r"[^\w\-.]", "_", _without_upload_prefix(path_in(url)).stem)
    return f"{image}-{stem.encode()[:MAX_STEM_BYTES].decode(errors='ignore')}".rstrip("-.")
