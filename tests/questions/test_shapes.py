"""The shapes of an annotation, read as boxes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askbox.questions.interface import Interface
from askbox.questions.shapes import read_boxes

INTERFACE = Interface("image", "image", "label", "label", ({"value": "cat"}, {"value": "dog"}))
XYXY = (0.1, 0.2, 0.5, 0.6)
GEOMETRY = {
    "rectangle": {"x": 10, "y": 20, "width": 40, "height": 40},
    "polygon": {"points": [[10, 20], [50, 30], [20, 60]]},
    "ellipse": {"x": 30, "y": 40, "radiusX": 20, "radiusY": 20},
    "brush": {"format": "rle", "rle": [0, 1]},
    "keypoint": {"x": 80, "y": 80, "width": 1},
}
OUTLINES = ["rectangle", "polygon", "ellipse"]


def shape(kind, *labels, tag="second", on="image", region="r1", **value):
    return {
        "id": region,
        "type": f"{kind}labels",
        "from_name": tag,
        "to_name": on,
        "original_width": 200,
        "original_height": 100,
        "value": {**GEOMETRY[kind], f"{kind}labels": list(labels), **value},
    }


def read(*result):
    return [(box.label, pytest.approx(box.xyxy)) for box, _ in read_boxes(list(result), INTERFACE)]


@pytest.mark.parametrize("kind", OUTLINES)
def test_a_shape_of_any_tag_gives_its_box_once_for_each_class(kind):
    assert read(shape(kind, "dog")) == [(1, XYXY)]
    assert read(shape(kind, "dog", "cat")) == [(0, XYXY), (1, XYXY)]
    assert read(shape(kind, "lake")) == [(None, XYXY)] == read(shape(kind))
    assert read(shape(kind, "dog", on="another image")) == []


def test_what_else_is_said_about_a_box_adds_no_box():
    note = {**shape("rectangle", tag="note"), "type": "textarea"}
    relation = {"type": "relation", "from_id": "r1", "to_id": "r1"}
    result = shape("rectangle", "dog"), shape("rectangle", "cat", tag="label"), note, relation
    assert read(*result) == [(0, XYXY)]


def test_a_landmark_is_no_object():
    cat, eye = shape("rectangle", "cat"), shape("keypoint", "eye", region="p")
    assert read(cat, eye, shape("keypoint", "cat", region="q", x=30, y=30)) == [(0, XYXY)]


def test_a_thin_box_counts_and_so_does_a_small_one_on_an_image_of_unknown_size():
    small = shape("rectangle", "cat", width=0.3, height=0.4)
    assert read(shape("rectangle", "cat", width=0.3)) == [(0, (0.1, 0.2, 0.103, 0.6))]
    assert read(small | {"original_width": 1, "original_height": 1}) == [
        (0, (0.1, 0.2, 0.103, 0.204))
    ]


def test_a_box_that_hangs_over_the_edge_is_cut():
    assert read(shape("rectangle", "cat", x=-10, y=90)) == [(0, (0, 0.9, 0.3, 1))]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([shape("rectangle", "cat", x=None)], "box r1 has no x"),
        ([shape("rectangle", "cat", y="high")], "box r1 has 'high' for its y"),
        ([shape("rectangle", "cat", x=1000)], "box r1 lies outside the image"),
        ([shape("rectangle", "cat", width=2500)], "box r1 reaches far outside the image"),
        ([shape("rectangle", "cat", width=0)], "box r1 has no area"),
        ([{**shape("rectangle", rotation=30), "original_width": None}], "box r1 is rotated, but"),
        ([shape("rectangle", "cat", width=0.3, height=0.4)], "box r1 is smaller than a pixel"),
        ([shape("polygon", "cat", points=[])], "polygon r1 has no area"),
        ([shape("ellipse", "cat", radiusY=None)], "ellipse r1 has no radiusY"),
        ([shape("brush", "cat")], "mask r1 cannot become a box"),
        ([shape("keypoint", "eye")], "point r1 marks an object that has no box"),
        ([shape("rectangle", "cat"), shape("keypoint", "dog", region="p")], "point p marks"),
    ],
)
def test_a_mark_that_gives_no_box_is_refused_in_words(result, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        read(*result)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(1, 20), st.floats(1, 20), st.floats(0, 360))
def test_a_rotated_ellipse_touches_each_side_of_its_box(across, down, degrees):
    angles = np.linspace(0, 2 * np.pi, 2000)
    rim = (2 * across * np.cos(angles) + 1j * down * np.sin(angles)) * 1j ** (degrees / 90)
    xs, ys = 0.5 + rim.real / 200, 0.5 + rim.imag / 100
    ellipse = shape("ellipse", "cat", x=50, y=50, radiusX=across, radiusY=down, rotation=degrees)
    ((box, _),) = read_boxes([ellipse], INTERFACE)
    assert box.xyxy == pytest.approx((xs.min(), ys.min(), xs.max(), ys.max()), abs=1e-4)
