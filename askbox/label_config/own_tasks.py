"""The tasks that askbox adds: questions, and images that come back for boxes.

Each carries all that is needed to read its answer, so nothing depends on askbox's home folder.
"""

import hashlib
from collections.abc import Callable, Mapping

from PIL import Image
from pydantic import BaseModel, ValidationError

from askbox.core.answers import Ask, Box, Kind, Purpose, Xyxy
from askbox.core.errors import AskboxError
from askbox.questions import crops
from askbox.questions.interface import Interface
from askbox.questions.kinds import question_for
from askbox.questions.results import Json

KEY = "askbox"  # in a task's data
TASK_FORMAT = 2
NO_CLASS = -1  # on a shortlist: the class has been removed


class Marker(BaseModel, frozen=True):
    """Classes are stored by name, since their order may change."""

    format: int = TASK_FORMAT
    kind: Kind
    source_task: int
    source_image: str  # image_fingerprint; outlives the task ids when a project is copied
    purpose: Purpose = Purpose.LEARN
    box: Xyxy | None = None
    label: str | None = None
    audited: list[tuple[Xyxy, str]] = []
    shortlist: list[str] = []
    tiles: list["Marker"] = []
    prompt: str = ""
    titles: list[str] = []  # of the shortlist, which the template shows

    def ask(self, image_of: Callable[["Marker"], int], interface: Interface) -> Ask:
        labels = {name: label for label, name in enumerate(interface.classes)}
        boxes = [Box(self.box, labels.get(self.label or ""))] if self.box else []
        boxes += [Box(xyxy, labels[name]) for xyxy, name in self.audited if name in labels]
        return Ask(
            self.kind,
            image_of(self),
            tuple(boxes),
            self.purpose,
            tuple(labels.get(name, NO_CLASS) for name in self.shortlist),
            tuple(tile.ask(image_of, interface) for tile in self.tiles),
        )


def read_marker(data: Json) -> Marker | None:
    """None on a task that a user imported."""
    marker = data.get(KEY)
    if not isinstance(marker, dict) or "source_task" not in marker:
        return None
    if marker.get("format") != TASK_FORMAT:
        raise AskboxError("This project holds tasks from a newer askbox. Upgrade askbox.")
    try:
        return Marker.model_validate(marker)
    except ValidationError as error:
        raise AskboxError(
            f"A question about task {marker['source_task']!r} has damaged data. Delete it."
        ) from error


def image_url(data: Json, key: str) -> str | None:
    """The key may be a path, as in $photo.url."""
    first, _, rest = key.partition(".")
    if key not in data and isinstance(data.get(first), dict):
        return image_url(data[first], rest)
    value = data.get(key)
    return value if isinstance(value, str) and value else None


def image_fingerprint(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:20]


def task_data(
    ask: Ask,
    sources: Mapping[int, Json],
    picture_of: Callable[[int], Image.Image],
    interface: Interface,
) -> Json:
    """The source's other keys come along, since the config's other tags require them."""
    data, marker = sources[ask.image], _marker(ask, sources, interface)
    page = question_for(ask).page(ask, interface, picture_of)
    if page.picture:
        data = _replaced(data, interface.image_key, crops.data_url(page.picture))
    marker = marker.model_copy(update={"prompt": page.prompt, "titles": list(page.titles)})
    stored = marker.model_dump(mode="json", exclude_defaults=True)
    return {**data, KEY: {"format": TASK_FORMAT, **stored}}


def _marker(ask: Ask, sources: Mapping[int, Json], interface: Interface) -> Marker:
    named = [(b.xyxy, interface.classes[b.label]) for b in ask.boxes if b.label is not None]
    is_question = ask.kind.is_question and not ask.tiles
    return Marker(
        kind=ask.kind,
        source_task=ask.image,
        source_image=image_fingerprint(image_url(sources[ask.image], interface.image_key) or ""),
        purpose=ask.purpose,
        box=ask.boxes[0].xyxy if is_question else None,
        label=named[0][1] if is_question and ask.kind is Kind.YES_NO else None,
        audited=named if ask.purpose is Purpose.AUDIT else [],
        shortlist=[interface.classes[label] for label in ask.shortlist],
        tiles=[_marker(tile, sources, interface) for tile in ask.tiles],
    )


def _replaced(data: Json, key: str, value: str) -> Json:
    if key in data:
        return {**data, key: value}
    first, rest = key.split(".", 1)
    return {**data, first: _replaced(data[first], rest, value)}
