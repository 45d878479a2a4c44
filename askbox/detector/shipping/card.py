"""The `model.json` of a shipped model: what a program needs to know beside the ONNX file."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from askbox.core.depth import DisplayRange
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically

SHIPPED_FORMAT = 1
CARD, GRAPH = "model.json", "model.onnx"
INPUT, OUTPUTS = "image", ("boxes", "scores", "labels")  # of the graph

Score = Annotated[float, Field(ge=0, le=1)]


class MeasuredAccuracy(BaseModel, frozen=True, from_attributes=True):
    """The mAP at IoU 0.5 to expect on new images, with its 90% interval, in points."""

    map50: float
    low: float
    high: float
    measured_on: Literal["validation", "test set"] = "validation"


class _Header(BaseModel, frozen=True):
    kind: Literal["onnx"]  # a trained model's card has the same file name, and no kind
    format: int


class ShippedCard(_Header, frozen=True):
    kind: Literal["onnx"] = "onnx"
    format: int = SHIPPED_FORMAT
    classes: list[str]  # the graph's labels index this list and the next two
    category_ids: list[int]  # as the project's exports number the classes
    thresholds: list[Score]  # the score from which a detection is worth keeping
    accuracy: MeasuredAccuracy | None = None  # None if the project could not measure it yet
    # Of a small model: its mAP50 against its teacher's boxes on other images of the pool.
    agreement: float | None = None
    display_range: DisplayRange | None = None  # maps a deep image to 8 bits
    high_byte: bool = False  # or else the model takes each value's high byte, as 0.2.0 trained it
    tiles: str  # for people: what to do about large images

    @model_validator(mode="after")
    def _lists_match(self) -> Self:
        if not len(self.classes) == len(self.category_ids) == len(self.thresholds):
            raise ValueError("classes, category_ids and thresholds must have the same length")
        return self


def is_shipped(folder: Path) -> bool:
    """Whether the folder has a shipped model's card, of any format."""
    with suppress(OSError, ValidationError):
        return bool(_Header.model_validate_json(_text(folder)))
    return False


def read_card(folder: Path) -> ShippedCard:
    try:
        if (found := _Header.model_validate_json(_text(folder)).format) != SHIPPED_FORMAT:
            raise AskboxError(f"{folder} holds a shipped model of format {found}. Upgrade askbox.")
        return ShippedCard.model_validate_json(_text(folder))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(map(str, [*first["loc"], first["msg"]]))
        raise AskboxError(f"{folder / CARD} is damaged ({cause}).") from error


def write_card(card: ShippedCard, folder: Path) -> None:
    write_atomically(folder / CARD, card.model_dump_json(indent=2).encode())


def check_replaceable(out: Path) -> None:
    """Refuses a folder in which shipping would overwrite anything but an earlier shipped model."""
    if not (nearest := next(each for each in (out, *out.parents) if each.exists())).is_dir():
        raise AskboxError(f"{nearest} is a file. Give --out a folder.")
    for file in (out / CARD, out / GRAPH):
        if file.exists() and not is_shipped(out):
            raise AskboxError(f"{file} was not written by `askbox model`. Choose another --out.")


def _text(folder: Path) -> str:
    return (folder / CARD).read_text("utf-8-sig", errors="replace")
