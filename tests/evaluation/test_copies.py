"""Telling a picture that was saved again from another shot of the same scene."""

import io

import pytest
from PIL import Image, ImageDraw, ImageEnhance

from askbox.evaluation.copies import CopyFinder, thumbnail


def as_jpeg(picture, quality=70):
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=quality)
    return Image.open(content)


def finder_of(pictures):
    return CopyFinder(list(map(thumbnail, pictures)), pictures.__getitem__)


@pytest.fixture(scope="module")
def pictures(shapes):
    return [Image.open(file) for file in list(shapes.files.values())[:12]]


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: as_jpeg(picture, 30),
        lambda picture: picture.reduce(4),
        lambda picture: picture.resize((200, 150), Image.Resampling.NEAREST),
        lambda picture: picture.resize((416, 416)),
        lambda picture: picture.convert("L"),
        lambda picture: picture.transpose(Image.Transpose.ROTATE_90),
        lambda picture: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda picture: ImageEnhance.Brightness(picture).enhance(0.8),
    ],
)
def test_a_copy_is_found_and_nothing_else(pictures, change):
    finder = finder_of(pictures[:8])
    found = [finder.copies_of(as_jpeg(change(picture))) for picture in pictures]
    assert found == [[place] for place in range(8)] + [[]] * 4


def test_a_small_object_tells_a_fixed_cameras_shots_apart(pictures):
    shots = [pictures[0].copy() for _ in range(12)]
    for place, shot in enumerate(shots):
        ImageDraw.Draw(shot).rectangle((20 * place + 5, 9, 20 * place + 11, 15), "black")
    finder = finder_of(shots[:-1])
    assert [finder.copies_of(as_jpeg(shot, 90)) for shot in shots[-3:]] == [[9], [10], []]


def test_blank_and_tiny_pictures_are_compared_too(pictures):
    finder = finder_of([Image.new("RGB", (1, 1), "white"), pictures[0], pictures[0]])
    assert finder.copies_of(Image.new("RGB", (50, 3), "white")) == [0]
    assert finder.copies_of(pictures[0]) == [1, 2]
