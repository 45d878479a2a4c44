"""Deep images, which have more than 8 bits for each sample, and their mapping to 8 bits."""

import io
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from pydantic import BaseModel, FiniteFloat, model_validator

from askbox.core.errors import UnreadableImage

PNG_START = b"\x89PNG\r\n\x1a\n"
NO_DATA = 1e30  # float files mark a missing sample with NaN, infinity or their largest number
REACH = 4  # how far an image may extend the range from its median, in typical images' spans
MEASURED_SAMPLES = 4_000_000  # of one image

Pixels = NDArray[Any]  # (height, width), or (height, width, 3) in RGB order
ToEightBits = Callable[[Pixels], NDArray[np.uint8]]


class DisplayRange(BaseModel, frozen=True):
    """A linear mapping to 8 bits: `low` and below become black, `high` and above white."""

    low: FiniteFloat
    high: FiniteFloat

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self

    def __call__(self, pixels: Pixels) -> NDArray[np.uint8]:
        """Raises UnreadableImage where nothing of the picture would remain."""
        own = _levels(pixels)
        if own and not np.ptp(self._shades(np.array([own.low, own.high]))):
            raise UnreadableImage(
                f"its values, {own.low:g} to {own.high:g}, would show as one shade in the "
                f"project's display range of {self.low:g} to {self.high:g}"
            )
        return self._shades(pixels)

    def _shades(self, pixels: Pixels) -> NDArray[np.uint8]:
        scaled = np.nan_to_num(pixels.astype(np.float64), copy=False, nan=self.low)
        scaled.clip(self.low, self.high, out=scaled)
        scaled -= self.low
        scaled *= 255 / (self.high - self.low)
        return scaled.round(out=scaled).astype(np.uint8)

    @classmethod
    def of(cls, images: Iterable[Pixels]) -> Self | None:
        """The range that suits these images. None if each of them has only one value.

        It covers every image's median. A glare in one image must not darken all the others, so
        extremes count only as far as REACH allows.
        """
        if not (levels := list(filter(None, map(_levels, images)))):
            return None
        reach = REACH * float(np.median([each.high - each.low for each in levels]))
        return cls(
            low=min(max(each.low, each.median - reach) for each in levels),
            high=max(min(each.high, each.median + reach) for each in levels),
        )


def own_range(pixels: Pixels) -> NDArray[np.uint8]:
    """The mapping for an image that belongs to no project with a display range."""
    return (DisplayRange.of([pixels]) or DisplayRange(low=0, high=65535))(pixels)


def high_byte(pixels: Pixels) -> NDArray[np.uint8]:
    """The mapping that the models of askbox 0.2.0 were trained with."""
    is_float = pixels.dtype.kind == "f"
    return (np.nan_to_num(pixels).clip(0, 255) if is_float else pixels >> 8).astype(np.uint8)


class _Levels(NamedTuple):
    low: float
    median: float
    high: float


def _levels(pixels: Pixels) -> _Levels | None:
    """An image's extremes, less its single hot or dead pixels. None if it has only one value."""
    step = int(np.ceil(np.sqrt(pixels.size / MEASURED_SAMPLES)))
    values = pixels[::step, ::step].astype(np.float64)
    values[~(abs(values) < NO_DATA)] = np.nan
    valid = values[~np.isnan(values)]
    if not valid.size or valid.min() == valid.max():
        return None
    blocks = np.stack([values[:-1, :-1], values[:-1, 1:], values[1:, :-1], values[1:, 1:]])
    low = np.fmin.reduce(blocks.max(0), axis=None, initial=np.inf)
    high = np.fmax.reduce(blocks.min(0), axis=None, initial=-np.inf)
    if low >= high:
        low, high = valid.min(), valid.max()
    return _Levels(float(low), float(np.median(valid).clip(low, high)), float(high))


def is_tiff(content: bytes) -> bool:
    return content.startswith(tuple(TiffImagePlugin.PREFIXES))


def is_deep(content: bytes) -> bool:
    """Whether this is a PNG or TIFF file with more than 8 bits a sample. Nothing is decoded."""
    return _header(content).bits > 8


def deep_pixels(content: bytes, max_pixels: int) -> tuple[Pixels, NDArray[np.uint8] | None]:
    """The values in a deep file's first page, and its 8-bit alpha channel if it has one."""
    header = _header(content)
    if header.width * header.height > max_pixels:
        raise UnreadableImage(f"larger than {max_pixels:,} pixels")
    with suppress(UnidentifiedImageError):
        if (pixels := pixels_of(Image.open(io.BytesIO(content)))) is not None:
            return pixels, None
    if header.is_planar:  # OpenCV would return scrambled pixels
        raise UnreadableImage("its colour planes are stored separately; save it interleaved")
    import cv2  # Pillow keeps only 8 bits of a colour sample, and reads no 64-bit floats

    try:
        read: Pixels | None = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        read = None
    if read is None or read.dtype.itemsize == 1:
        raise UnreadableImage(f"damaged, or a kind of {header.bits}-bit image that is not read")
    if read.ndim == 2:
        return read, None
    has_alpha = read.shape[2] == 4 and content.startswith(PNG_START)  # in TIFF, often infrared
    return read[..., 2::-1], high_byte(read[..., 3]) if has_alpha else None


def pixels_of(image: Image.Image) -> Pixels | None:
    """The values of an image that Pillow holds with more than 8 bits; None for any other."""
    if not image.mode.startswith(("I", "F")):
        return None
    is_unsigned = isinstance(image, TiffImagePlugin.TiffImageFile) and (
        image.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0] == 1
    )
    pixels = np.asarray(image)
    return pixels.view(np.uint32) if is_unsigned and image.mode == "I" else pixels


class _Header(NamedTuple):
    width: int = 0
    height: int = 0
    bits: int = 8
    is_planar: bool = False


def _header(content: bytes) -> _Header:
    """A damaged header reads as an ordinary image's, which leaves the complaint to Pillow."""
    with suppress(OSError, ValueError, TypeError, KeyError, OverflowError, struct.error):
        if content.startswith(PNG_START):
            return _Header(*struct.unpack_from(">IIB", content, 16))
        if is_tiff(content):
            is_big = content[2] == ord("+")
            tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if is_big else 8])
            file = io.BytesIO(content)
            file.seek(tags.next)
            tags.load(file)
            return _Header(
                int(tags[TiffImagePlugin.IMAGEWIDTH]),
                int(tags[TiffImagePlugin.IMAGELENGTH]),
                int(max(tags[TiffImagePlugin.BITSPERSAMPLE])),
                tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
                and tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) > 1,
            )
    return _Header()
