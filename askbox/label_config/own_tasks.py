"""The tasks that askbox adds: questions, and images that come back for boxes.

Each carries all that is needed to read its answer, so nothing depends on askbox's home folder.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby

from PIL import Image
from pydantic import BaseModel, ValidationError

from askbox.answers import Ask, Box, Kind, Purpose, Xyxy
from askbox.errors import AskboxError
from askbox.label_config import crops
from askbox.label_config.interface import Interface
from askbox.label_config.predictions import Json

KEY = "askbox"  # in a task's data
TASK_FORMAT = 2  # 1 had no purpose, tiles, shortlist or audited boxes
FIT = "Most of it, and little else, must be inside."
NO_CLASS = -1  # on a shortlist: the class has been removed
MIN_TILES, MAX_TILES = 3, crops.COLUMNS * crops.ROWS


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
    if marker.get("format") not in (1, TASK_FORMAT):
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


def in_grids(asks: Iterable[Ask]) -> list[Ask]:
    """In each run of questions, those for a yes or no about one class come to share pages."""
    result: list[Ask] = []
    for _, run in groupby(asks, key=lambda ask: ask.kind.is_question):
        pages: list[list[Ask]] = []
        filling: dict[int | None, list[Ask]] = {}
        for ask in run:
            if ask.kind is not Kind.YES_NO:
                pages.append([ask])
            elif 0 < len(page := filling.get(ask.boxes[0].label, [])) < MAX_TILES:
                page.append(ask)
            else:
                pages.append([ask])
                filling[ask.boxes[0].label] = pages[-1]
        for page in pages:
            is_grid = len(page) >= MIN_TILES
            result += [Ask(Kind.YES_NO, page[0].image, tiles=tuple(page))] if is_grid else page
    return result


def task_data(
    ask: Ask,
    sources: Mapping[int, Json],
    picture_of: Callable[[int], Image.Image],
    interface: Interface,
) -> Json:
    """The source's other keys come along, since the config's other tags require them."""
    data, marker = sources[ask.image], _marker(ask, sources, interface)
    if ask.kind.is_question:
        if ask.tiles:
            style = crops.TILE_WH, crops.TILE_CONTEXT
            tiles = [
                crops.crop_around(picture_of(t.image), t.boxes[0].xyxy, *style) for t in ask.tiles
            ]
            picture = crops.mosaic(tiles)
        else:
            picture = crops.crop_around(picture_of(ask.image), ask.boxes[0].xyxy)
        data = _replaced(data, interface.image_key, crops.data_url(picture))
        titles = [interface.titles[label] for label in ask.shortlist]
        marker = marker.model_copy(update={"prompt": _prompt(ask, interface), "titles": titles})
    stored = marker.model_dump(mode="json", exclude_defaults=True)
    return {**data, KEY: {"format": TASK_FORMAT, **stored}}


def _prompt(ask: Ask, interface: Interface) -> str:
    label = ask.parts[0].boxes[0].label
    if ask.kind is Kind.CLASS or label is None:
        return f"Which object does the box fit? {FIT}"
    if ask.tiles:
        return (
            f"Click each picture whose box does not fit one {interface.titles[label]}, then submit."
        )
    return f"Does the box fit one {interface.titles[label]}? {FIT}"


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
