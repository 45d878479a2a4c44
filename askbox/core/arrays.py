"""NumPy arrays as images."""

import numpy as np
from PIL import Image

from askbox.core.depth import DisplayRange, Pixels, ToEightBits, high_byte, own_range
from askbox.core.errors import UnreadableImage
from askbox.core.images import MAX_PIXELS


def image_of(array: Pixels, to_8_bits: ToEightBits | None) -> Image.Image:
    """From (height, width) in grey, or (height, width, channels) in grey, RGB or RGBA.

    16-bit values are mapped as a deep file's are. The scale of any other type cannot be told from
    the array (floats may end at 1 or at 255), so those need a display range.
    """
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise UnreadableImage(
            f"an array of shape {array.shape} is not height x width, with 1, 3 or 4 channels last"
        )
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise UnreadableImage(f"larger than {MAX_PIXELS:,} pixels")
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    is_16_bit = array.dtype.kind == "u" and array.dtype.itemsize == 2
    if not (is_16_bit or (isinstance(to_8_bits, DisplayRange) and array.dtype.kind in "uif")):
        raise UnreadableImage(f"its values are {array.dtype}; convert them to uint8, from 0 to 255")
    has_alpha = array.ndim == 3 and array.shape[2] == 4
    image = Image.fromarray((to_8_bits or own_range)(array[..., :3] if has_alpha else array))
    if has_alpha and is_16_bit:
        image.putalpha(Image.fromarray(high_byte(array[..., 3])))
    return image
