"""Decoding images the way a browser shows them."""

import hashlib
import io
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.request import urlopen

from PIL import ExifTags, Image, UnidentifiedImageError

from askbox.core.depth import (
    PNG_START,
    DisplayRange,
    Pixels,
    ToEightBits,
    deep_pixels,
    is_deep,
    is_tiff,
    own_range,
    pixels_of,
)
from askbox.core.errors import UnreadableImage

MAX_IMAGE_BYTES, MAX_PIXELS = 100_000_000, 80_000_000
RANGE_IMAGES = 32  # that a display range is chosen from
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


def decode(
    content: bytes | Image.Image, turn: bool = True, to_8_bits: ToEightBits | None = None
) -> Image.Image:
    """An upright 8-bit RGB image. Label Studio's coordinates refer to the upright image.

    A deep image goes through `to_8_bits`, or else is stretched over its own range.
    """
    try:
        stored = _opened(content, to_8_bits or own_range)
        image = _upright(stored) if turn else stored.copy()
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except DAMAGE as error:
        raise UnreadableImage(f"damaged image ({error})") from error
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def needs_rendition(content: bytes) -> bool:
    """Whether a browser would show this file too dark, or not at all."""
    return is_tiff(content) or is_deep(content)


def has_more_pages(content: bytes) -> bool:
    """Whether this is a TIFF file with pages after the first, which askbox does not read."""
    with suppress(*DAMAGE):
        return is_tiff(content) and getattr(Image.open(io.BytesIO(content)), "is_animated", False)
    return False


def choose_display_range[Key](
    read: Callable[[Key], bytes], images: Sequence[Key], also: Sequence[Key] = ()
) -> DisplayRange | None:
    """The range for the deep ones in an even sample of `images` and one of `also`, if any."""

    def sample(of: Sequence[Key]) -> list[Key]:
        count = min(len(of), RANGE_IMAGES)
        return [of[place * len(of) // count] for place in range(count)]

    def deep() -> Iterator[Pixels]:
        for image in dict.fromkeys([*sample(images), *sample(also)]):
            with suppress(UnreadableImage, *DAMAGE):
                if is_deep(content := read(image)):
                    yield deep_pixels(content, MAX_PIXELS)[0]

    return DisplayRange.of(deep())


def _opened(content: bytes | Image.Image, to_8_bits: ToEightBits) -> Image.Image:
    """The image with 8 bits a sample, and with its EXIF turn still to be made."""
    if isinstance(content, bytes) and is_deep(content):
        pixels, alpha = deep_pixels(content, MAX_PIXELS)
        mapped = Image.fromarray(to_8_bits(pixels))
        if alpha is not None:
            mapped.putalpha(Image.fromarray(alpha))
        if content.startswith(PNG_START):  # a TIFF file is turned as it is read
            mapped.info["exif"] = Image.open(io.BytesIO(content)).info.get("exif", b"")
        return mapped
    stored = Image.open(io.BytesIO(content)) if isinstance(content, bytes) else content
    if stored.width * stored.height > MAX_PIXELS:
        raise UnreadableImage(f"larger than {MAX_PIXELS:,} pixels")
    if (values := pixels_of(stored)) is None:
        return stored
    mapped = Image.fromarray(to_8_bits(values))
    mapped.info["exif"] = stored.info.get("exif", b"")
    return mapped


def _upright(stored: Image.Image) -> Image.Image:
    """Unlike Pillow's exif_transpose, Chromium ignores an orientation in XMP or in a WebP file."""
    exif = Image.Exif()
    if stored.format != "WEBP":
        exif.load(stored.info.get("exif", b""))
    turn = TURNS.get(exif.get(ExifTags.Base.Orientation, 1))
    stored.load()
    return stored if turn is None else stored.transpose(turn)
