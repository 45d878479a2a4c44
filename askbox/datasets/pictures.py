"""Image files that every reader sees alike."""

import io
from collections.abc import Sequence

from PIL import ExifTags, Image

from askbox.core.depth import DisplayRange
from askbox.core.errors import UnreadableImage
from askbox.core.images import DAMAGE, decode, needs_rendition

SAME_ASPECT = 0.02  # a resized copy keeps its labels


def portable(
    content: bytes, jpeg: bool = False, turn: bool = True, display_range: DisplayRange | None = None
) -> tuple[bytes, str, tuple[int, int]]:
    """A file that shows what the annotator saw, its suffix, and its size in pixels.

    Readers disagree about EXIF orientation and unusual colour modes, so those become plain RGB.
    """
    upright = decode(content, turn, display_range)
    stored = upright if needs_rendition(content) else Image.open(io.BytesIO(content))
    found = "JPEG" if stored.format == "MPO" else stored.format  # a camera's, with a preview
    kind, suffix = ("JPEG", ".jpg") if jpeg or found == "JPEG" else ("PNG", ".png")
    if (
        stored is not upright
        and found == kind
        and stored.mode in ("RGB", "L")
        and not _is_unusual(stored)
    ):
        return content, suffix, upright.size
    converted = io.BytesIO()
    upright.info.clear()
    upright.save(converted, kind, quality=95, subsampling=0)
    return converted.getvalue(), suffix, upright.size


def check_shape(actual: Sequence[float], stated: Sequence[float]) -> None:
    (a, b), (c, d) = actual, stated
    if abs(a * d - b * c) > SAME_ASPECT * a * d:
        raise UnreadableImage(f"its sides are {a:g} and {b:g}, but its labels say {c:g} and {d:g}")


def _is_unusual(stored: Image.Image) -> bool:
    try:
        is_turned = stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
    except DAMAGE:  # in metadata that browsers do not read
        return True
    return is_turned or stored.has_transparency_data
