"""Image files for an export."""

import io

from PIL import ExifTags, Image

from askbox.images import DAMAGE, decode

SUFFIXES = {"JPEG": ".jpg", "PNG": ".png"}


def portable(
    content: bytes, jpeg: bool = False, turn: bool = True
) -> tuple[bytes, str, tuple[int, int]]:
    """A file that every reader sees as the annotator did, its suffix, and its size in pixels.

    Readers disagree about EXIF orientation and unusual colour modes, so those become plain PNG.
    Some formats allow only JPEG.
    """
    upright, stored = decode(content, turn), Image.open(io.BytesIO(content))
    kind = "JPEG" if jpeg or stored.format == "JPEG" else "PNG"
    if stored.format == kind and stored.mode in ("RGB", "L") and not _is_unusual(stored):
        return content, SUFFIXES[kind], upright.size
    converted = io.BytesIO()
    kind = "JPEG" if jpeg else "PNG"
    upright.info.clear()
    upright.save(converted, kind, quality=95, subsampling=0)
    return converted.getvalue(), SUFFIXES[kind], upright.size


def _is_unusual(stored: Image.Image) -> bool:
    try:
        return (
            stored.has_transparency_data or stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
        )
    except DAMAGE:  # in metadata that browsers do not read
        return True
