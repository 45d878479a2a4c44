"""What askbox writes into its own tasks, so that each answer can be read from its task alone."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from askbox.core.answers import Ask, Box, Kind, Purpose, Xyxy
from askbox.core.depth import DisplayRange
from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.label_config.classes import ClassTable
from askbox.questions.results import Json

KEY = "askbox"  # in a task's data, and in its meta
TASK_FORMAT = 4  # format 3 has no validation tasks
SHARED_FORMAT = 2  # tasks of this format stand in the user's own project
NO_CLASS = -1  # on a shortlist: the class has been removed
MAX_ADDRESS = 2000  # characters; a longer one is an inline image


class Marker(BaseModel, frozen=True):
    """The question that a work task asks. It names classes by key, since their order may change."""

    format: int = TASK_FORMAT
    kind: Kind
    source_task: int  # the image's task in the user's project
    source_image: str  # image_fingerprint; it outlives the task ids when a project is copied
    address: str = ""  # of the image, so that a work project's JSON export can stand alone
    digest: str | None = None  # of the file that the task shows
    policy: str = ""  # with the goal: under another one, the task is withdrawn
    is_first_pass: bool = False  # a new image, for boxes or clicks as its prediction says
    purpose: Purpose = Purpose.LEARN
    box: Xyxy | None = None
    label: str | None = None  # the one asked about, or for a class question the model's guess
    audited: list[tuple[Xyxy, str]] = []  # the boxes that an audit or a recheck shows
    shortlist: list[str] = []
    tiles: list[Marker] = []

    @classmethod
    def of(
        cls, ask: Ask, keys: list[str], urls: Mapping[int, str], digests: Mapping[int, str]
    ) -> Marker:
        named = [(box.xyxy, keys[box.label]) for box in ask.boxes if box.label is not None]
        is_question, url = ask.kind.is_question and not ask.tiles, urls[ask.image]
        return cls(
            kind=ask.kind if ask.kind.is_question else Kind.BOXES,
            source_task=ask.image,
            source_image=image_fingerprint(url),
            address=url if len(url) <= MAX_ADDRESS else "",
            digest=digests.get(ask.image),
            purpose=ask.purpose,
            box=ask.boxes[0].xyxy if is_question else None,
            label=named[0][1] if is_question and named else None,
            audited=named if ask.purpose in (Purpose.AUDIT, Purpose.NEW_CLASS) else [],
            shortlist=[keys[label] for label in ask.shortlist],
            tiles=[cls.of(tile, keys, urls, digests) for tile in ask.tiles],
        )

    def ask(self, image_of: Callable[[Marker], int], label_of: Callable[[str], int | None]) -> Ask:
        boxes = [Box(self.box, label_of(self.label or ""))] if self.box else []
        boxes += [Box(xyxy, i) for xyxy, key in self.audited if (i := label_of(key)) is not None]
        return Ask(
            self.kind,
            image_of(self),
            tuple(boxes),
            self.purpose,
            tuple(NO_CLASS if (i := label_of(key)) is None else i for key in self.shortlist),
            tuple(tile.ask(image_of, label_of) for tile in self.tiles),
        )

    def stored(self, **changes: Any) -> Json:
        fields = self.model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)
        return {**fields, "format": TASK_FORMAT}


class Copied(BaseModel, frozen=True):
    """Says that a task's answer has been copied into the user's project."""

    task: int  # the one that holds the copy
    until: str  # if a person deletes the copy, the answers up to this time go with it
    is_final: bool = True  # False while the task waits for another annotator


class Notes(BaseModel, frozen=True):
    """A work task's meta, which annotators never see."""

    classes: ClassTable | None = None  # when the task was made, for reading a JSON export
    display_range: DisplayRange | None = None  # likewise
    copied: Copied | None = None
    # For a task that came from another project, since an import loses every time stamp:
    asked_at: str | None = None
    answered_at: dict[int, str] = {}  # by the old annotation's id, which is the new import_id

    def stored(self) -> Json:
        return {KEY: self.model_dump(mode="json", exclude_defaults=True)}


def read_marker(data: Json) -> Marker | None:
    """None on a task that a user imported."""
    marker = data.get(KEY)
    if not isinstance(marker, dict) or "source_task" not in marker:
        return None
    if marker.get("format") not in range(SHARED_FORMAT, TASK_FORMAT + 1):
        raise from_newer_askbox("This project holds tasks from")
    try:
        return Marker.model_validate(marker)
    except ValidationError as error:
        raise AskboxError(
            f"A question about task {marker['source_task']!r} has damaged data. Delete it."
        ) from error


def imported_digest(task: Json) -> str | None:
    """The digest of the dataset's file, on a task that `askbox import` made."""
    mark = task["data"].get(KEY)
    return mark.get("imported") if isinstance(mark, dict) else None


def read_notes(task: Json) -> Notes:
    try:
        return Notes.model_validate((task.get("meta") or {}).get(KEY, {}))
    except (AttributeError, ValidationError) as error:
        raise AskboxError(f"Task {task['id']} has damaged meta data. Delete it.") from error


def image_url(data: Json, key: str) -> str | None:
    """The address under a data key, which may be a path, as in $photo.url."""
    first, _, rest = key.partition(".")
    if key not in data and isinstance(data.get(first), dict):
        return image_url(data[first], rest)
    value = data.get(key)
    return value if isinstance(value, str) and value else None


def image_fingerprint(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:20]
