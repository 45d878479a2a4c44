"""Class questions about doubtful objects."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Ask, Box, Kind
from askbox.core.boxes import Detections
from askbox.selectors.doubts import MAX_SHARE, by_doubt, round_share

KINDS = np.eye(6)  # embeddings


def one(scores, kind):
    return Detections(np.array([[0.1, 0.1, 0.5, 0.5]]), np.array([scores]), KINDS[[kind]])


def test_it_asks_once_about_each_new_kind_of_doubtful_object():
    found = {
        1: one([0.9, 0.0], 0),  # its class is clear
        2: one([0.45, 0.45], 1),
        3: one([0.5, 0.4], 1),  # like the last
        4: one([0.6, 0.3], 2),
        5: one([0.45, 0.45], 3),  # like a labelled object
        6: one([0.05, 0.05], 4),  # hardly an object
    }
    assert list(by_doubt(found, KINDS[[3]], 1, min_doubt=0.2)) == [(2, 0), (4, 0)]


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(0, 4))
def test_no_detection_is_picked_twice(seed, classes, labelled):
    random = np.random.default_rng(seed)
    found = {
        image: Detections(
            np.zeros((count, 4)),
            random.uniform(0.01, 0.2, (count, classes)),
            random.random((count, 6)),
        )
        for image, count in enumerate([1, *random.integers(0, 5, 4)])
    }
    picks = list(by_doubt(found, KINDS[:labelled], 2, min_doubt=1e-6))
    assert len(set(picks)) == len(picks) > 0
    assert all(place < len(found[image]) for image, place in picks)


def test_the_questions_get_time_for_as_long_as_their_answers_correct_the_model():
    ask = Ask(Kind.CLASS, 1, (Box((0.1, 0.1, 0.5, 0.5), 0),))
    known, new, nothing = ask.answered(0, True), ask.answered(1, True), ask.answered(None, False)
    assert round_share([], 2) < round_share([], 6) < round_share([], 40) == MAX_SHARE
    assert round_share([known, new] * 15, 6) == MAX_SHARE
    assert 0 < round_share([new] * 50 + [known, nothing] * 15, 40) < 0.05
    assert 120 * round_share([known] * 30, 2) >= 2.4  # the shortest round still has one
