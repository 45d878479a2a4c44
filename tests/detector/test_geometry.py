import io
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from torchvision.ops import box_iou

from askbox.core.answers import Box
from askbox.core.boxes import iou, match
from askbox.core.errors import UnreadableImage
from askbox.core.images import decode
from askbox.datasets.pictures import portable
from askbox.detector.features.feature_map import pool, summed_area_table
from askbox.detector.geometry import apply_deltas, jitter, to_deltas
from askbox.evaluation.metrics import accuracy
from askbox.questions.crops import CROP_WH, crop_around


@st.composite
def boxes(draw, least=0.01):
    x, y = (draw(st.floats(0, 1 - least)) for _ in "xy")
    return x, y, draw(st.floats(min(x + least, 1), 1)), draw(st.floats(min(y + least, 1), 1))


@given(st.lists(boxes(), max_size=4), st.lists(boxes(), max_size=4))
def test_iou_agrees_with_torchvision(a, b):
    a, b = (np.array(each).reshape(-1, 4) for each in (a, b))
    assert iou(a, b) == pytest.approx(box_iou(torch.tensor(a), torch.tensor(b)).numpy(), abs=1e-6)


@given(boxes(0.2), boxes(0.2))
def test_deltas_round_trip(start, target):
    start, target = torch.tensor([start]), torch.tensor([target])
    assert torch.allclose(apply_deltas(start, to_deltas(start, target)), target, atol=1e-5)


@given(boxes())
def test_jittered_boxes_stay_in_the_image(box):
    shaken = jitter(torch.tensor([box]), 50, torch.Generator().manual_seed(0))
    assert ((shaken >= 0) & (shaken <= 1)).all()
    assert (shaken[:, 2:] > shaken[:, :2]).all()


@given(st.integers(0, 12), st.integers(0, 8), st.integers(1, 4), st.integers(1, 4))
def test_pooling_equals_the_mean_of_an_enlarged_map(x, y, half_width, half_height):
    patches = torch.randn(4, 5, 3, generator=torch.Generator().manual_seed(0))
    enlarged = patches.repeat_interleave(4, 0).repeat_interleave(4, 1)  # 16 x 20
    xs, ys = (
        [start + step * half for step in range(3)]
        for start, half in ((x, half_width), (y, half_height))
    )
    box = torch.tensor([[xs[0] / 20, ys[0] / 16, xs[2] / 20, ys[2] / 16]])
    expected = [enlarged[a:b, c:d].mean((0, 1)) for a, b in pairwise(ys) for c, d in pairwise(xs)]
    pooled = pool(summed_area_table(patches), box, (0, 0.5, 1))
    assert torch.allclose(pooled.view(4, 3), torch.stack(expected), atol=1e-3)


def test_an_object_is_matched_once_and_only_by_its_class():
    cat, dog = Box((0, 0, 0.5, 0.5), 0), Box((0, 0, 0.5, 0.5), 1)
    assert match([dog, cat, cat], [cat]) == [None, 0, None]
    assert match([cat], []) == [None]


def test_average_precision():
    left, right, nowhere = (0, 0, 0.4, 1), (0.6, 0, 1, 1), (0.45, 0, 0.55, 1)
    truth = {1: [Box(left, 0), Box(right, 0)], 2: [Box(left, 2)]}
    guesses = {1: [Box(left, 0, 0.9), Box(nowhere, 0, 0.8), Box(right, 0, 0.7)], 2: []}
    # Of 101 recall levels, 51 have precision 1 and 50 have 2/3.
    assert accuracy(guesses, truth).ap50 == pytest.approx({0: 83.498, 2: 0}, abs=1e-3)
    assert accuracy(guesses, truth, ignored={1: [Box(nowhere, 0)]}).map50 == pytest.approx(50)
    assert accuracy({1: [], 2: []}, truth).map50 == 0
    assert accuracy(guesses, {1: [], 2: []}) is None


@given(boxes(0.001), st.sampled_from([(2000, 1500), (40, 900), (1, 1)]))
def test_a_questions_crop_shows_the_whole_outline(box, size):
    crop = np.array(crop_around(Image.new("RGB", size, "blue"), box))
    ys, xs = np.nonzero((crop == (255, 230, 0)).all(-1))
    assert 0 < xs.min() < xs.max() < CROP_WH[0] - 1
    assert 0 < ys.min() < ys.max() < CROP_WH[1] - 1


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("orientation", "size", "corner"),  # where the EXIF standard shows the first stored pixel
    [
        (1, (4, 2), (0, 0)),
        (2, (4, 2), (3, 0)),
        (3, (4, 2), (3, 1)),
        (4, (4, 2), (0, 1)),
        (5, (2, 4), (0, 0)),
        (6, (2, 4), (1, 0)),
        (7, (2, 4), (1, 3)),
        (8, (2, 4), (0, 3)),
    ],
)
def test_exif_orientation_is_applied_in_training_and_in_exports(orientation, size, corner):
    stored, exif = Image.new("RGB", (4, 2)), Image.Exif()
    stored.putpixel((0, 0), (255, 0, 0))
    exif[ExifTags.Base.Orientation] = orientation
    content = saved(stored, exif=exif)
    for image in (decode(content), Image.open(io.BytesIO(portable(content)[0]))):
        assert (image.size, image.getpixel(corner)) == (size, (255, 0, 0))


@pytest.mark.parametrize(
    "content",
    [
        saved(Image.new("L", (4, 4), 128)),
        saved(Image.new("I;16", (4, 4), 128 * 256)),
        saved(Image.new("RGBA", (4, 4), (0, 0, 0, 127))),
        saved(Image.new("CMYK", (4, 4), (0, 0, 0, 127)), "JPEG"),
    ],
)
def test_colour_modes_look_as_in_a_browser(content):
    assert decode(content).getpixel((0, 0)) == pytest.approx((128, 128, 128), abs=2)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not an image"),
        (saved(Image.effect_noise((64, 64), 50), "JPEG")[:900], "damaged"),
        (saved(Image.new("1", (9000, 9000))), "larger than"),
    ],
    ids=["empty", "cut short", "huge"],
)
def test_unreadable_images(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(content)
