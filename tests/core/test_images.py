"""Image files as cameras and editors save them."""

import io

import pytest
from PIL import ExifTags, Image, ImageOps

from askbox.core.errors import UnreadableImage
from askbox.core.images import decode
from askbox.datasets.pictures import portable

TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6


def saved(kind, **metadata):
    content = io.BytesIO()
    Image.new("RGB", (40, 20)).save(content, kind, **metadata)
    return content.getvalue()


@pytest.mark.parametrize(
    ("kind", "metadata", "size_in_chromium"),
    [
        ("JPEG", {"exif": TURNED}, (20, 40)),
        ("PNG", {"exif": TURNED}, (20, 40)),
        ("WEBP", {"exif": TURNED}, (40, 20)),
        ("JPEG", {"xmp": b'<rdf:Description tiff:Orientation="6"/>'}, (40, 20)),
    ],
)
def test_an_image_is_turned_only_where_the_browser_turns_it(kind, metadata, size_in_chromium):
    content = saved(kind, **metadata)
    exported = ImageOps.exif_transpose(Image.open(io.BytesIO(portable(content)[0])))
    assert decode(content).size == exported.size == size_in_chromium


def test_truncated_exif_is_reported():
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(saved("PNG", exif=TURNED.tobytes()[:11]))
