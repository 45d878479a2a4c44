"""Matching classes by name, and the interval of a test set's figure."""

import numpy as np
import pytest

from askbox.core.answers import Box
from askbox.core.class_matching import match_classes
from askbox.core.errors import AskboxError
from askbox.evaluation.by_class import rankings
from askbox.evaluation.metrics import accuracy, map50_estimate

BOX, ELSEWHERE = (0, 0, 0.5, 0.5), (0.5, 0.5, 1, 1)


@pytest.mark.parametrize(
    ("ours", "theirs", "pairs"),
    [
        ([], ["a"], {}),
        (["red  car", "bus"], [" Red Car", "van"], {"red  car": " Red Car"}),
        (["a", "A"], ["A ", "a"], {"a": "a", "A": "A "}),
        (["traffic light", "CD4"], ["Traffic_Light", "CD4-"], {"traffic light": "Traffic_Light"}),
        (["T-cell (CD4+)", "1 2"], ["t_cell_(CD4+)", "12"], {"T-cell (CD4+)": "t_cell_(CD4+)"}),
        (["CD4- cell", "R1-1"], ["CD4 cell", "R-11"], {}),
        (["a"], ["A", "a"], {"a": "a"}),
        (["caf\u00e9"], ["CAFE\u0301"], {"caf\u00e9": "CAFE\u0301"}),
    ],
)
def test_case_and_spaces_are_forgiven(ours, theirs, pairs):
    assert match_classes(ours, theirs) == pairs
    assert match_classes(theirs, ours) == {other: own for own, other in pairs.items()}


def test_a_name_that_could_be_two_classes_is_refused():
    for sides in (["cat"], ["CAT", "Cat"]), (["CAT", "Cat"], ["cat"]):
        with pytest.raises(AskboxError, match="'cat' could be 'CAT' or 'Cat'"):
            match_classes(*sides)


def sample(random, images):
    """Two classes, whose objects in one image are all found or all missed."""
    guesses, truth = {}, {}
    for image, (score, luck) in enumerate(random.uniform(size=(images, 2)).tolist()):
        places = [np.add(BOX if luck < score else ELSEWHERE, n) for n in range(3)]
        guesses[image] = [Box(tuple(xyxy), image % 2, score) for xyxy in places]
        truth[image] = [Box(tuple(np.add(BOX, n)), image % 2) for n in range(3)]
    return guesses, truth


def estimate(guesses, truth):
    return map50_estimate(list(rankings(guesses, truth).values()))


def test_the_interval_holds_the_true_figure_about_nine_times_in_ten():
    random = np.random.default_rng(0)
    true = accuracy(*sample(random, 3000)).map50
    estimates = [estimate(*sample(random, 60)) for _ in range(60)]
    assert 0.8 <= np.mean([each.low <= true <= each.high for each in estimates]) < 1


def test_a_few_perfect_images_promise_little():
    few = estimate(*[{0: [Box(BOX, 0)], 1: [Box(BOX, 0)]}] * 2)
    assert few.low < 50 and (few.map50, few.high) == pytest.approx((100, 100))
