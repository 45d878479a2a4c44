"""A dataset on its way in, whatever its format."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from askbox.core.answers import Xyxy
from askbox.core.errors import AskboxError
from askbox.core.labels import ImageState
from askbox.datasets.source import PREDICTED

MAX_JSON_BYTES, MAX_LABEL_BYTES = 2_000_000_000, 10_000_000  # a whole dataset's, and one image's
UNFINISHED = (ImageState.PARTIAL, PREDICTED)  # states in our own exports; they must not teach

T = TypeVar("T")


@dataclass(frozen=True)
class Item:
    file: Path
    boxes: list[tuple[str, Xyxy]] | None  # in pixels; None for an image that is not labelled
    size_wh: tuple[float, float] | None = None  # as the labels state it
    in_fractions: bool = False  # instead of pixels


@dataclass
class Dataset:
    items: list[Item] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by file name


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


def validated(shape: type[T], content: Any, complaint: str) -> T:
    try:
        return TypeAdapter(shape).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        raise AskboxError(f"{complaint}: {where}: {first['msg']}.") from error
