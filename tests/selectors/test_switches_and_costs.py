"""The expected numbers were worked out from docs/method.md, or are printed in the papers."""

import numpy as np
import pytest

from askbox.core.answers import Answer, Box, Click, Kind
from askbox.core.costs import PROFILES
from askbox.questions.pricing import price
from askbox.selectors.switches import gains, hard_switch, soft_switch
from askbox.selectors.uncertainty import entropy, least_confident, margin

BOX = Box((0, 0, 1, 1), 0)


@pytest.mark.parametrize(
    ("history", "gamma", "fires"),
    [
        ([], 1, False),
        ([-3], 1, False),
        ([10, 3], 0.3, True),
        ([10, 3.1], 0.3, False),
        ([2, 10], 0.99, False),
        ([2, 10], 1, True),
        ([10, 0.1], 0, False),
        ([10, -1], 0, True),
        ([0, 0], 0, True),
        ([-1, -2], 0.1, True),
    ],
)
def test_hard_switch(history, gamma, fires):
    assert hard_switch(history, gamma) is fires


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ([], []),
        ([(100, 40)], []),
        ([(100, 40), (105, 60)], []),
        ([(100, 40), (120, 60), (125, 61), (135, 65)], [10, 10, 3]),
        ([(100, 40), (110, 50), (110, 44)], [4]),  # retrained on the same answers
        ([(100, 40), (130, 90), (110, 50)], [10]),  # answers were deleted
    ],
)
def test_gains_are_over_equal_spans_of_human_time(curve, expected):
    assert gains(curve, span=10) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("confidences", "delta", "fires"),
    [([], 1, False), ([0.25, 0.75], 0.5, False), ([0.25, 0.75], 0.51, True), ([0], 0, False)],
)
def test_soft_switch(confidences, delta, fires):
    assert soft_switch(confidences, delta) is fires


def test_samplers():
    scores = np.array([[0.5, 0.25], [0.8, 0.2], [0.02, 0.01]])  # the last is too faint to count
    assert entropy(scores) == pytest.approx((1.039721 + 0.500402) / 2, abs=1e-6)
    assert margin(scores) == pytest.approx((0.75 + 0.4) / 2)
    assert least_confident(scores) == pytest.approx(0.2)
    assert entropy(np.array([[0.5]])) == pytest.approx(0.693147, abs=1e-6)
    assert [sampler(np.zeros((0, 2))) for sampler in (entropy, margin, least_confident)] == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("answer", "profile", "seconds"),
    [
        (Answer(Kind.BOXES, 1), "hq", 2.6),
        (Answer(Kind.BOXES, 1, (BOX,) * 3), "hq", 128.6),
        (Answer(Kind.BOXES, 1, (BOX,) * 3), "mq", 78),
        (Answer(Kind.BOXES, 1, (BOX,) * 3), "imagenet", 106.1),
        (Answer(Kind.BOXES, 1, (BOX,) * 3, predrawn=4, accepted=2), "fast", 16),
        (Answer(Kind.BOXES, 1, (BOX,) * 3, predrawn=4, accepted=2, relabelled=1), "fast", 11.4),
        (Answer(Kind.CLICKS, 1), "hq", 2.6),
        (Answer(Kind.CLICKS, 1, clicks=tuple(Click((0, 0), c) for c in (0, 0, 1, 2))), "hq", 19.4),
        (Answer(Kind.YES_NO, 1), "hq", 1.6),
        (Answer(Kind.CLASS, 1), "hq", 2.4),
    ],
)
def test_costs(answer, profile, seconds):
    assert price(answer, PROFILES[profile]) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("yes_no", "picks", "eltr"), [(3600, 0, 0.0421), (5276, 1924, 0.0559), (5276, 3124, 0.0613)]
)
def test_the_papers_time_ratios(yes_no, picks, eltr):
    costs = PROFILES["hq"]
    questions = [Answer(Kind.YES_NO, 1)] * yes_no + [Answer(Kind.CLASS, 1)] * picks
    assert 157 / 5011 + sum(price(each, costs) for each in questions) / (
        12608 * costs.draw
    ) == pytest.approx(eltr, abs=0.0002)
