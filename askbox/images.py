"""Decoding images the way a browser shows them."""

import hashlib
import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from askbox.errors import UnreadableImage

MAX_PIXELS = 80_000_000


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def decode(content: bytes) -> Image.Image:
    """An upright 8-bit RGB image. Label Studio's coordinates refer to the upright image."""
    try:
        stored = Image.open(io.BytesIO(content))
        if stored.width * stored.height > MAX_PIXELS:
            raise UnreadableImage(f"larger than {MAX_PIXELS:,} pixels")
        image = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImage(f"damaged image ({error})") from error
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
