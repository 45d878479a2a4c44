"""Deep images, as microscopes and thermal cameras save them."""

import io
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from askbox.core.depth import DisplayRange, high_byte
from askbox.core.errors import UnreadableImage
from askbox.core.images import choose_display_range, decode, has_more_pages, needs_rendition
from askbox.datasets.pictures import portable


def scene(background, thing, dtype=np.uint16, size_wh=(40, 20)):
    pixels = np.full(size_wh[::-1], background, dtype)
    pixels[5:15, 10:20] = thing
    return pixels


def encoded(pixels, suffix=".png"):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def by_pillow(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def shades(picture):
    """Of the background and of the object."""
    return picture.getpixel((1, 1))[0], picture.getpixel((15, 10))[0]


def range_of(*files):
    return choose_display_range(bytes, files)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("suffix", "dtype", "background", "thing"),
    [
        (".png", np.uint16, 300, 500),
        (".tif", np.uint16, 300, 500),
        (".tif", np.int16, -200, 40),
        (".tif", np.int32, -70_000, 70_000),
        (".tif", np.float32, 0.001, 0.002),
        (".tif", np.float64, 293.1, 293.4),
    ],
)
def test_a_dark_object_shows(suffix, dtype, background, thing, channels):
    pixels = np.dstack([scene(background, thing, dtype)] * channels)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tif" else []
    content = cv2.imencode(suffix, pixels, options)[1].tobytes()
    chosen = range_of(content)
    assert (chosen.low, chosen.high) == pytest.approx((background, thing))
    exported, suffix, size_wh = portable(content, display_range=chosen)
    assert (suffix, size_wh, needs_rendition(exported)) == (".png", (40, 20), False)
    assert shades(decode(exported)) == shades(decode(content)) == (0, 255)


def test_unsigned_32_bit_values_do_not_wrap():
    pixels = scene(2**31 - 50, 2**31 + 50, np.uint32)
    signed = encoded(pixels.view(np.int32), ".tif")
    entry = struct.pack("<HHI", 339, 3, 1)  # SampleFormat, which neither library writes as unsigned
    chosen = range_of(signed.replace(entry + b"\2", entry + b"\1"))
    assert (chosen.low, chosen.high) == (2**31 - 50, 2**31 + 50)


def test_colours_keep_their_order_and_transparency_is_white():
    dark, lit, alpha = scene(300, 300), scene(300, 500), scene(65535, 65535)
    alpha[0] = 0
    picture = decode(encoded(np.dstack([dark, dark, lit, alpha])))  # OpenCV's order is BGRA
    assert (picture.getpixel((15, 10)), picture.getpixel((0, 0))) == ((255, 0, 0), (255, 255, 255))


def test_one_value_is_one_shade_throughout_a_project():
    cool, warm = encoded(scene(300, 400)), encoded(scene(400, 555))
    chosen = range_of(cool, warm, by_pillow(Image.new("L", (4, 4)), "PNG"), b"no image")
    assert [shades(decode(f, to_8_bits=chosen)) for f in (cool, warm)] == [(0, 100), (100, 255)]


def test_hot_pixels_glare_and_missing_samples_do_not_darken_the_rest():
    hot, holes = scene(300, 500), scene(300, 500, np.float32)
    hot[3, 3], hot[17, 30] = 65535, 0
    holes[16:, :8], holes[16:, 8:16], holes[16:, 16:] = np.nan, np.inf, np.finfo("f4").min
    hot, holes = encoded(hot), encoded(holes, ".tif")
    assert range_of(hot) == range_of(holes) == DisplayRange(low=300, high=500)
    assert [decode(holes).getpixel((x, 18))[0] for x in (0, 10, 20)] == [0, 255, 0]
    assert range_of(hot, holes, encoded(scene(300, 65535))).high == 1100


def test_an_image_that_would_be_one_shade_is_refused():
    chosen = DisplayRange(low=300, high=500)
    with pytest.raises(UnreadableImage, match=r"0\.25 to 0\.5, would show as one shade"):
        decode(encoded(scene(0.25, 0.5, np.float32), ".tif"), to_8_bits=chosen)
    for dead in (0, 400, np.nan):
        bright = scene(30_000, 35_000, np.float32)
        bright[3, 3] = bright[:, 30] = dead
        with pytest.raises(UnreadableImage, match="30000 to 35000, would show as one shade"):
            chosen(bright)
    assert range_of(blank := encoded(scene(7, 7))) is None
    assert shades(decode(blank, to_8_bits=chosen)) == (0, 0)


@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(2, 9))
def test_the_mapping_keeps_the_order_of_values(seed, height, width):
    pixels = np.random.default_rng(seed).normal(0, 1000, (height, width)).astype(np.float32)
    mapped = DisplayRange.of([pixels])(pixels).ravel()[pixels.ravel().argsort()]
    assert (mapped[0], mapped[-1]) == (0, 255) and (np.diff(mapped.astype(int)) >= 0).all()


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_turned_file_is_upright(kind, dtype):
    exif, pixels = Image.Exif(), scene(0, 255, dtype)
    exif[ExifTags.Base.Orientation] = 6
    picture = decode(by_pillow(Image.fromarray(pixels), kind, exif=exif))
    assert np.array_equal(np.asarray(picture)[..., 0], np.rot90(pixels, -1))


def test_a_stack_gives_its_first_page():
    first, second = Image.fromarray(scene(300, 500)), Image.fromarray(scene(500, 300))
    stack = by_pillow(first, "TIFF", save_all=True, append_images=[second], big_tiff=True)
    assert shades(decode(stack)) == shades(decode(first)) == (0, 255)
    assert has_more_pages(stack) and not has_more_pages(by_pillow(first, "TIFF"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about a cut TIFF directory
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_cut_or_huge_file_is_unreadable(suffix, channels, monkeypatch):
    content = encoded(np.dstack([scene(300, 500)] * channels), suffix)
    for length in (4, 9, 30, len(content) // 2):
        with pytest.raises(UnreadableImage):
            decode(content[:length])
    monkeypatch.setattr("askbox.core.images.MAX_PIXELS", 100)
    with pytest.raises(UnreadableImage, match="larger than"):
        decode(content)


def test_the_mapping_of_old_models_takes_the_high_byte():
    assert shades(decode(encoded(scene(300, 40_000)), to_8_bits=high_byte)) == (1, 156)
