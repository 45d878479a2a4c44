import numpy as np
import pytest

from askbox.core.answers import Box
from askbox.detector.weak.click_spread import offsets, spread_of
from askbox.detector.weak.synthetic_clicks import PRIOR_SPREAD

NONE = np.zeros((0, 2))


def test_without_clicks_the_prior_stands():
    assert offsets([], []).shape == offsets([(0.5, 0.5)], []).shape == (0, 2)
    assert spread_of(NONE, NONE) == PRIOR_SPREAD


def test_a_point_is_measured_from_the_first_box_that_holds_it():
    boxes = [Box((0, 0, 0.2, 0.4), 0), Box((0, 0, 0.8, 0.8), 0)]
    found = offsets([(0.15, 0.1), (0.9, 0.9), (0.4, 0.6)], boxes)
    assert found == pytest.approx(np.array([[0.25, -0.25], [0, 0.25]]))


@pytest.mark.parametrize("spread", [0.05, 0.1, 0.2])
@pytest.mark.parametrize("noise", [0, 0.08])
def test_the_error_of_the_detections_is_not_blamed_on_the_clicks(spread, noise):
    clicks, errors, of_centres = np.random.default_rng(0).normal(size=(3, 2000, 2))
    assert spread_of(spread * clicks + noise * errors, noise * of_centres) == pytest.approx(spread)
