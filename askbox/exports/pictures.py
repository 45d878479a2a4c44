"""Image files for an export."""

import io

from PIL import ExifTags, Image

from askbox.images import DAMAGE, decode

SUFFIXES = {"JPEG": ".jpg", "PNG": ".png"}


def portable(content: bytes) -> tuple[bytes, str, tuple[int, int]]:
    """A file that every reader sees as the annotator did, its suffix, and its size in pixels.

    Readers disagree about EXIF orientation and unusual colour modes, so those become plain PNG.
    """
    upright, stored = decode(content), Image.open(io.BytesIO(content))
    if stored.format in SUFFIXES and stored.mode in ("RGB", "L") and not _may_turn(stored):
        return content, SUFFIXES[stored.format], upright.size
    converted = io.BytesIO()
    upright.save(converted, "PNG", exif=b"")
    return converted.getvalue(), ".png", upright.size


def _may_turn(stored: Image.Image) -> bool:
    try:
        return stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
    except DAMAGE:  # in metadata that browsers do not read
        return True
