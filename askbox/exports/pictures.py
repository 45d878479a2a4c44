"""Image files for an export."""

import io

from PIL import ExifTags, Image

from askbox.images import decode

SUFFIXES = {"JPEG": ".jpg", "PNG": ".png"}


def portable(content: bytes) -> tuple[bytes, str, tuple[int, int]]:
    """A file that every reader sees as the annotator did, its suffix, and its size in pixels.

    Readers disagree about EXIF orientation and unusual colour modes, so those become plain PNG.
    """
    upright, stored = decode(content), Image.open(io.BytesIO(content))
    turned = stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
    if stored.format in SUFFIXES and stored.mode in ("RGB", "L") and not turned:
        return content, SUFFIXES[stored.format], upright.size
    converted = io.BytesIO()
    upright.save(converted, "PNG", exif=b"")
    return converted.getvalue(), ".png", upright.size
