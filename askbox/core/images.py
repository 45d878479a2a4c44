"""Decoding images the way a browser shows them."""

import hashlib
import io
import struct
from pathlib import Path
from typing import Protocol
from urllib.request import urlopen

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from askbox.core.errors import UnreadableImage

MAX_IMAGE_BYTES, MAX_PIXELS = 100_000_000, 80_000_000
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DAMAGE = (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError)


class ImageSource(Protocol):
    def read(self, image: int) -> bytes:
        """The image's file. Raises UnreadableImage."""

    def digest(self, image: int) -> str | None:
        """The file's content_digest, where it is known without fetching the file."""


def read_image_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UnreadableImage(f"larger than {MAX_IMAGE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


def inline_image(address: str) -> bytes | None:
    """The file inside a data: address; None for any other address."""
    if not address.strip().lower().startswith("data:"):
        return None
    try:
        with urlopen(address.strip()) as inline:
            return bytes(inline.read())
    except (OSError, ValueError) as error:
        raise UnreadableImage(f"its data: address is damaged ({error})") from error


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def decode(content: bytes | Image.Image, turn: bool = True) -> Image.Image:
    """An upright 8-bit RGB image. Label Studio's coordinates refer to the upright image."""
    try:
        stored = Image.open(io.BytesIO(content)) if isinstance(content, bytes) else content
        if stored.width * stored.height > MAX_PIXELS:
            raise UnreadableImage(f"larger than {MAX_PIXELS:,} pixels")
        image = _upright(stored) if turn else stored.copy()
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except DAMAGE as error:
        raise UnreadableImage(f"damaged image ({error})") from error
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _upright(stored: Image.Image) -> Image.Image:
    """Unlike Pillow's exif_transpose, Chromium ignores an orientation in XMP or in a WebP file."""
    exif = Image.Exif()
    if stored.format != "WEBP":
        exif.load(stored.info.get("exif", b""))
    turn = TURNS.get(exif.get(ExifTags.Base.Orientation, 1))
    stored.load()
    return stored if turn is None else stored.transpose(turn)
