"""The pictures that questions show."""

import base64
import io
from collections.abc import Sequence

from PIL import Image, ImageDraw

from askbox.core.answers import Xyxy
from askbox.core.boxes import in_pixels

CROP_WH, TILE_WH = (560, 420), (280, 210)  # pixels
COLUMNS, ROWS = 4, 3  # of a grid
CONTEXT, TILE_CONTEXT = 2.5, 1.6  # a crop spans this many box sides, where the image allows
MAX_ENLARGEMENT = 6
GROUND = "#303030"


def crop_around(
    image: Image.Image, xyxy: Xyxy, size_wh: tuple[int, int] = CROP_WH, context: float = CONTEXT
) -> Image.Image:
    """The box, outlined and enlarged, with its surroundings."""
    x0, y0, x1, y1 = in_pixels(xyxy, image.size)
    aspect = size_wh[0] / size_wh[1]
    wanted = max(context * (x1 - x0), context * (y1 - y0) * aspect, size_wh[0] / MAX_ENLARGEMENT)
    width, height = min(wanted, image.width), min(wanted / aspect, image.height)
    left = min(max((x0 + x1 - width) / 2, 0), image.width - width)
    top = min(max((y0 + y1 - height) / 2, 0), image.height - height)

    border = 6  # room for the outline of a box at the image's edge
    scale = min((size_wh[0] - 2 * border) / width, (size_wh[1] - 2 * border) / height)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    dx, dy = (size_wh[0] - size[0]) // 2, (size_wh[1] - size[1]) // 2
    region = left, top, min(left + width, image.width), min(top + height, image.height)
    crop = Image.new("RGB", size_wh, GROUND)
    crop.paste(image.resize(size, Image.Resampling.BICUBIC, region), (dx, dy))
    a, b = dx + (x0 - left) * scale, dy + (y0 - top) * scale
    c, d = dx + (x1 - left) * scale, dy + (y1 - top) * scale
    for grow, colour, stroke in ((5, "black", 5), (4, "#ffe600", 3)):  # shows on any background
        ImageDraw.Draw(crop).rectangle(
            (a - grow, b - grow, c + grow, d + grow), outline=colour, width=stroke
        )
    return crop


def mosaic(tiles: Sequence[Image.Image]) -> Image.Image:
    """Always the whole grid, since the template lays its choices over fixed places."""
    width, height = TILE_WH
    picture = Image.new("RGB", (COLUMNS * width, ROWS * height), GROUND)
    for place, tile in enumerate(tiles):
        picture.paste(tile, (place % COLUMNS * width, place // COLUMNS * height))
    return picture


def data_url(picture: Image.Image) -> str:
    webp = io.BytesIO()
    picture.save(webp, "WEBP", quality=70, method=2)
    return f"data:image/webp;base64,{base64.b64encode(webp.getvalue()).decode()}"
