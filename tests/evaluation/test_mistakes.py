from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Box
from askbox.core.boxes import Detections
from askbox.detector.similar import similar_boxes
from askbox.evaluation.diagnosis import MAX_CASES, Case, shown_cases
from askbox.evaluation.mistakes import Comparison, Verdict, compare, kept_detections


def at(x, label, score=1.0, width=0.1):
    return Box((x, 0.1, x + width, 0.2), label, score)


places, labels = st.integers(0, 20).map(lambda n: n / 25), st.integers(0, 2)
objects = st.lists(st.builds(at, places, labels), max_size=8)
detections = st.lists(st.builds(at, places, labels, st.floats(0.01, 1)), max_size=8)


@given(detections, objects)
def test_each_object_and_each_kept_detection_counts_once(found, truth):
    cells = [each.cell for each in compare(found, truth, {1: 0.7})]
    kept = kept_detections(found, {1: 0.7})
    for side, boxes in enumerate((truth, kept)):
        counted = Counter(cell[side] for cell in cells if cell[side] is not None)
        assert counted == Counter(box.label for box in boxes)


def test_each_kind_of_mistake_is_told_apart():
    truth = [at(0, 0), at(0.15, 0), at(0.3, 1), at(0.45, 0), at(0.6, 0), at(0.9, None)]
    right, confused, faint = at(0, 0, 0.9), at(0.15, 2, 0.8), at(0.3, 1, 0.6)
    narrow, stray = at(0.45, 0, 0.7, width=0.04), at(0.75, 0, 0.5)
    assert compare([right, confused, faint, narrow, stray, at(0.9, 0)], truth, {1: 0.65}) == [
        Comparison(Verdict.RIGHT, truth[0], right),
        Comparison(Verdict.CONFUSED, truth[1], confused),
        Comparison(Verdict.FALSE_ALARM, truth[3], narrow),
        Comparison(Verdict.FALSE_ALARM, None, stray),
        Comparison(Verdict.MISS, truth[2], faint),
        Comparison(Verdict.MISS, truth[3], narrow),
        Comparison(Verdict.MISS, truth[4], None),
    ]


def test_a_frequent_mistake_does_not_hide_a_rare_one():
    def alarm(label, score):
        return Case(image=1, comparison=Comparison(Verdict.FALSE_ALARM, None, at(0, label, score)))

    frequent = [alarm(label, n / 100) for label in range(5) for n in range(50, 100)]
    shown = shown_cases([*frequent, alarm(5, 0.4)])
    assert len(shown) == MAX_CASES
    assert shown[:6] == [*(alarm(label, 0.99) for label in range(5)), alarm(5, 0.4)]


def test_a_faint_box_that_looks_like_the_example_beats_a_confident_one_that_does_not():
    xyxy = np.array([at(x, 0).xyxy for x in (0, 0.3, 0.6)])
    scores = np.array([[0.9], [0.2], [0.9]])
    embeddings = np.array([[0.5, 0.866], [1, 0], [0, 1]])
    found = similar_boxes(Detections(xyxy, scores, embeddings), np.array([[1.0, 0]]), 0)
    assert [box.xyxy[0] for box in found] == [0.3, 0]
    nothing = Detections(xyxy[:0], scores[:0], embeddings[:0])
    assert similar_boxes(nothing, np.array([[1.0, 0]]), 0) == ()
