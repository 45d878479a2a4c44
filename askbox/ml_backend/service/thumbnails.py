"""The dashboard's pictures. They are drawn between rounds, so a page only has to send files."""

import io
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageDraw

from askbox.core.answers import Box, Xyxy
from askbox.core.boxes import in_pixels
from askbox.core.errors import UnreadableImage
from askbox.core.files import write_atomically
from askbox.core.images import content_digest, decode
from askbox.core.progress import Track
from askbox.ml_backend.service.diagnoses import stored_diagnosis
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.searches import Reply, stored_searches

THUMBNAIL_FORMAT = 1  # part of each file's name
CROP_WH, WHOLE_WH = (320, 240), (800, 800)  # pixels
CONTEXT = 2.0  # a crop spans this many box sides, where the image allows
MAX_ENLARGEMENT = 5
STROKE, DASH, GAP = 4, 12, 7  # pixels of an outline
MARGIN = STROKE + 2  # so that the outline of a box at the image's edge shows
RETRY_SECONDS = 600  # for an image that could not be read
GROUND, TRUTH_COLOUR, FOUND_COLOUR = "#20242c", "#19c8ff", "#ff9500"  # as in dashboard.css


@dataclass(frozen=True)
class Thumbnail:
    """A crop around a labelled box, a model's box or both. With neither, the whole image."""

    image: int
    digest: str  # of the image's file
    truth: Xyxy | None = None
    found: Xyxy | None = None

    @classmethod
    def of(cls, image: int, digest: str, truth: Box | None, found: Box | None) -> Thumbnail:
        return cls(image, digest, truth.xyxy if truth else None, found.xyxy if found else None)

    @property
    def name(self) -> str:
        content = THUMBNAIL_FORMAT, self.digest, self.truth, self.found
        return f"{content_digest(repr(content).encode())[:32]}.webp"

    def drawn_from(self, picture: Image.Image) -> Image.Image:
        outlines = [(self.truth, TRUTH_COLOUR), (self.found, FOUND_COLOUR)]
        if boxes := [(in_pixels(xyxy, picture.size), colour) for xyxy, colour in outlines if xyxy]:
            return _crop(picture, boxes)
        whole = picture.copy()
        whole.thumbnail(WHOLE_WH)
        return whole


def thumbnail_folder(project: Project) -> Path:
    return project.folder / "thumbnails"


def draw_thumbnails(project: Project, track: Track, seconds: float = math.inf) -> bool:
    """Draws the missing ones and deletes those that no page shows. Returns whether any are left.

    One whose image cannot be read, or has changed, becomes an empty file for a while.
    """
    folder, deadline = thumbnail_folder(project), time.monotonic() + seconds
    wanted = {each.name: each for each in _shown(project) if each.image in project.tasks.urls}
    for path in folder.glob("*.webp"):
        if path.name not in wanted:
            path.unlink(missing_ok=True)
    missing = defaultdict(list)
    for name, each in wanted.items():
        if _is_missing(folder / name):
            missing[each.image, each.digest].append(each)
    images = replace(project.images, remember=lambda _: None)  # a picture must not change answers
    for image, digest in track(list(missing), "Drawing pictures"):
        if time.monotonic() > deadline:
            return True
        picture = None
        with suppress(UnreadableImage):
            if content_digest(content := images.read(image)) == digest:
                picture = decode(content, to_8_bits=project.display_range)
        for each in missing[image, digest]:
            webp = io.BytesIO()
            if picture:
                each.drawn_from(picture).save(webp, "WEBP", quality=80, method=1)
            write_atomically(folder / each.name, webp.getvalue(), private=True)
    return False


def _is_missing(path: Path) -> bool:
    try:
        stat = path.stat()
    except FileNotFoundError:
        return True
    return stat.st_size == 0 and time.time() - stat.st_mtime > RETRY_SECONDS


def _shown(project: Project) -> Iterator[Thumbnail]:
    for search in stored_searches(project):
        yield from (Thumbnail(e.image, e.digest, truth=e.xyxy) for e in search.examples[:1])
        asked = (each for each in search.asked if each.reply is not Reply.NONE)
        yield from (Thumbnail(e.image, e.digest, found=e.xyxy) for e in asked)
    if (diagnosis := stored_diagnosis(project)) is None:
        return
    boxes = [
        *((image, None, None) for image in diagnosis.samples),
        *((case.image, case.comparison.truth, case.comparison.found) for case in diagnosis.cases),
        *((image, None, box) for _, image, box in diagnosis.refusals),
        *((image, box, None) for image, box in diagnosis.examples),
    ]
    for image, truth, found in boxes:
        if image in diagnosis.digests:
            yield Thumbnail.of(image, diagnosis.digests[image], truth, found)


def _crop(picture: Image.Image, boxes: list[tuple[Xyxy, str]]) -> Image.Image:
    """The boxes, in pixels, outlined in their colours and enlarged with their surroundings."""
    left, top, right, bottom = zip(*(xyxy for xyxy, _ in boxes), strict=True)
    x0, y0, x1, y1 = min(left), min(top), max(right), max(bottom)
    room_w, room_h = (side - 2 * MARGIN for side in CROP_WH)
    wide = max(CONTEXT * max(x1 - x0, (y1 - y0) * room_w / room_h), room_w / MAX_ENLARGEMENT)
    width, height = min(wide, picture.width), min(wide * room_h / room_w, picture.height)
    x = min(max((x0 + x1 - width) / 2, 0), picture.width - width)
    y = min(max((y0 + y1 - height) / 2, 0), picture.height - height)
    scale = min(room_w / width, room_h / height)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    region = x, y, min(x + width, picture.width), min(y + height, picture.height)
    dx, dy = (CROP_WH[0] - size[0]) // 2, (CROP_WH[1] - size[1]) // 2
    crop = Image.new("RGB", CROP_WH, GROUND)
    crop.paste(picture.resize(size, Image.Resampling.BICUBIC, region), (dx, dy))
    for (a, b, c, d), colour in boxes:
        a, c = (round(dx + (value - x) * scale) for value in (a, c))
        b, d = (round(dy + (value - y) * scale) for value in (b, d))
        _outline(crop, (a - STROKE, b - STROKE, c + STROKE, d + STROKE), colour)
    return crop


def _outline(crop: Image.Image, xyxy: tuple[int, int, int, int], colour: str) -> None:
    """The model's box is dashed, so that a labelled box shows through where the two coincide."""
    x0, y0, x1, y1 = xyxy
    layer = Image.new("RGBA", crop.size)
    pen = ImageDraw.Draw(layer)
    pen.rectangle((x0 - 1, y0 - 1, x1 + 1, y1 + 1), outline="black")
    pen.rectangle(xyxy, outline=colour, width=STROKE)
    if colour == FOUND_COLOUR:
        for x in range(x0 + DASH, x1 - DASH, DASH + GAP):
            pen.rectangle((x, y0 - 1, x + GAP - 1, y1 + 1), fill=(0, 0, 0, 0))
        for y in range(y0 + DASH, y1 - DASH, DASH + GAP):
            pen.rectangle((x0 - 1, y, x1 + 1, y + GAP - 1), fill=(0, 0, 0, 0))
    crop.paste(layer, mask=layer)
