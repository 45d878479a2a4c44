"""The tasks that askbox adds: questions, and clicked images that come back for boxes.

Each carries all that is needed to read its answer, so nothing depends on askbox's home folder.
"""

import base64
import hashlib
import io
from typing import Any

from PIL import Image, ImageDraw
from pydantic import BaseModel, ValidationError

from askbox.answers import Ask, Box, Kind, Xyxy
from askbox.errors import AskboxError
from askbox.label_config.interface import Interface
from askbox.label_config.predictions import Json

KEY = "askbox"  # in a task's data
TASK_FORMAT = 1
FIT = "Most of it, and little else, must be inside."
CROP_WH = (560, 420)  # pixels
CONTEXT = 2.5  # a crop spans this many box sides, where the image allows
MIN_CROP_SIDE = 96  # source pixels


class Marker(BaseModel, frozen=True):
    format: int = TASK_FORMAT
    kind: Kind
    source_task: int
    source_image: str  # image_fingerprint; outlives the task ids when a project is copied
    box: Xyxy | None = None
    label: str | None = None
    prompt: str = ""

    def ask(self, image: int, interface: Interface) -> Ask:
        label = interface.classes.index(self.label) if self.label in interface.classes else None
        return Ask(self.kind, image, (Box(self.box, label),) if self.box else ())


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


def follow_up_data(source_task: int, source: Json, interface: Interface) -> Json:
    return {**source, KEY: _marker(Kind.BOXES, source_task, source, interface)}


def question_data(ask: Ask, source: Json, image: Image.Image, interface: Interface) -> Json:
    """The source's other keys come along, since the config's other tags require them."""
    (box,) = ask.boxes
    details: Json = {
        "box": box.xyxy,
        "prompt": "Which object does the box fit? " + FIT,
    }
    if ask.kind is Kind.YES_NO and box.label is not None:
        details["label"] = interface.classes[box.label]
        details["prompt"] = f"Does the box fit one {interface.titles[box.label]}? {FIT}"
    jpeg = io.BytesIO()
    crop_around(image, box.xyxy).save(jpeg, "JPEG", quality=75)
    # Browsers ignore the fragment. Label Studio's exports take it for the file's name, so a
    # question cannot overwrite the labels of its source image.
    name = f"askbox-question-{hashlib.sha256(jpeg.getvalue()).hexdigest()[:12]}.jpg"
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}#/{name}"
    marker = _marker(ask.kind, ask.image, source, interface, **details)
    return {**_replaced(source, interface.image_key, url), KEY: marker}


def crop_around(image: Image.Image, xyxy: Xyxy) -> Image.Image:
    """The box, outlined and enlarged, with its surroundings."""
    x0, y0, x1, y1 = (value * side for value, side in zip(xyxy, image.size * 2, strict=True))
    aspect = CROP_WH[0] / CROP_WH[1]
    wanted = max(CONTEXT * (x1 - x0), CONTEXT * (y1 - y0) * aspect, MIN_CROP_SIDE)
    width, height = min(wanted, image.width), min(wanted / aspect, image.height)
    left = min(max((x0 + x1 - width) / 2, 0), image.width - width)
    top = min(max((y0 + y1 - height) / 2, 0), image.height - height)

    border = 6  # room for the outline of a box at the image's edge
    scale = min((CROP_WH[0] - 2 * border) / width, (CROP_WH[1] - 2 * border) / height)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    dx, dy = (CROP_WH[0] - size[0]) // 2, (CROP_WH[1] - size[1]) // 2
    region = left, top, min(left + width, image.width), min(top + height, image.height)
    crop = Image.new("RGB", CROP_WH, "#303030")
    crop.paste(image.resize(size, Image.Resampling.BICUBIC, region), (dx, dy))
    a, b = dx + (x0 - left) * scale, dy + (y0 - top) * scale
    c, d = dx + (x1 - left) * scale, dy + (y1 - top) * scale
    for grow, colour, stroke in ((5, "black", 5), (4, "#ffe600", 3)):  # shows on any background
        ImageDraw.Draw(crop).rectangle(
            (a - grow, b - grow, c + grow, d + grow), outline=colour, width=stroke
        )
    return crop


def _marker(
    kind: Kind, source_task: int, source: Json, interface: Interface, **details: Any
) -> Json:
    fingerprint = image_fingerprint(image_url(source, interface.image_key) or "")
    marker = Marker(kind=kind, source_task=source_task, source_image=fingerprint, **details)
    return marker.model_dump(mode="json", exclude_none=True)


def _replaced(data: Json, key: str, value: str) -> Json:
    if key in data:
        return {**data, key: value}
    first, rest = key.split(".", 1)
    return {**data, first: _replaced(data[first], rest, value)}
