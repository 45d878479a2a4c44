"""Dropping the model's stacked boxes before they are pre-drawn."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Box
from askbox.core.boxes import DUPLICATE_IOU, RIVAL_IOU, corners, distinct, iou

CAR = Box((0.1, 0.1, 0.5, 0.5), 0, 0.9)

sides = st.lists(st.integers(0, 6), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.builds(
    lambda xs, ys, label, score: Box((xs[0] / 6, ys[0] / 6, xs[1] / 6, ys[1] / 6), label, score),
    sides,
    sides,
    st.sampled_from([0, 1, None]),
    st.floats(0, 1),
)


@given(st.lists(boxes, max_size=12, unique_by=lambda box: box.score))
def test_what_is_kept_is_apart_and_what_is_dropped_repeats_a_better_box(given_boxes):
    kept = distinct(given_boxes)
    assert list(kept) == [box for box in given_boxes if box in kept]
    assert distinct(kept) == kept
    assert distinct(given_boxes[::-1]) == kept[::-1]
    for a, b in combinations(kept, 2):
        limit = DUPLICATE_IOU if a.label == b.label else RIVAL_IOU
        assert iou(corners([a]), corners([b])).item() < limit
    for box in set(given_boxes) - set(kept):
        assert any(distinct([box, better]) == (better,) for better in kept)


@pytest.mark.parametrize(
    ("xyxy", "label", "is_kept"),
    [
        ((0.13, 0.1, 0.55, 0.5), 0, False),  # the same car, shifted
        ((0.1, 0.1, 0.25, 0.5), 0, False),  # its front half
        ((0.1, 0.1, 0.51, 0.5), 1, False),  # the same car, as a truck
        ((0.35, 0.1, 0.75, 0.5), 0, True),  # the next car, partly hidden
        ((0.12, 0.12, 0.18, 0.18), 0, True),  # a distant car in a corner of its box
        ((0.2, 0.15, 0.35, 0.35), 1, True),  # its driver
        ((0.1, 0.0, 0.5, 0.6), 1, True),  # a trailer that carries it
    ],
)
def test_a_weaker_box_near_a_car(xyxy, label, is_kept):
    other = Box(xyxy, label, 0.5)
    assert distinct([other, CAR]) == ((other, CAR) if is_kept else (CAR,))
