"""Timings, uncertainty, calibration, and the advice that rests on them."""

from dataclasses import replace

import numpy as np
import pytest

from askbox.core.answers import Answer, Box, Click, Kind
from askbox.core.costs import PROFILES, Costs
from askbox.core.settings import Settings
from askbox.detector.calibration import calibration_error, fit_scaling, scaled
from askbox.evaluation.stats import Estimate
from askbox.evaluation.stopping import NOISE, stopping_advice
from askbox.questions.pricing import measured_costs, price
from askbox.selectors.state import LoopState
from askbox.selectors.switches import gains, hard_switch

BOX, ELSEWHERE = Box((0, 0, 0.5, 0.5), 0), Box((0.5, 0.5, 1, 1), 0)


def test_the_teams_prices_are_found_despite_breaks():
    random, team = np.random.default_rng(0), Costs(draw=9, click=1, yes_no=0.8, scan=4)
    answers = []
    for count in random.integers(0, 7, 60):
        answers.append(Answer(Kind.BOXES, 1, (BOX,) * count))
        answers.append(Answer(Kind.CLICKS, 1, clicks=(Click((0, 0), 0),) * count))
        answers.append(Answer(Kind.YES_NO, 1))
    timed = [replace(a, seconds=price(a, team) * random.lognormal(0, 0.3)) for a in answers]
    timed[::20] = [replace(answer, seconds=3600) for answer in timed[::20]]
    found = measured_costs(timed, PROFILES["hq"])
    assert (found.draw, found.click, found.yes_no, found.scan) == pytest.approx(
        (9, 1, 0.8, 4), rel=0.2
    )
    assert found.pick == pytest.approx(2.4)
    assert measured_costs(answers, PROFILES["hq"]) == PROFILES["hq"]


def test_human_time_is_the_clock_less_breaks_and_counts_everyone():
    quick, lunch = (Answer(Kind.YES_NO, 1, seconds=seconds) for seconds in (1, 3600))
    now = LoopState(["a"], [1], [quick, Answer(Kind.CLASS, 1)], Settings(), overruled=[lunch])
    assert now.seconds == pytest.approx(1 + 2.4 + 26.4)
    assert replace(now, settings=Settings(measure_costs=False)).seconds == pytest.approx(5.6)


def noisy_guesses(random, images):
    """A guess with the score s is right with the chance s squared."""
    scores = random.uniform(size=(images, 1)).tolist()
    guesses = {
        i: [replace(BOX if random.uniform() < s**2 else ELSEWHERE, score=s)]
        for i, (s,) in enumerate(scores)
    }
    return guesses, {i: [BOX] for i in guesses}


def test_scaling_calibrates_scores_that_it_never_saw():
    random = np.random.default_rng(0)
    scaling, (guesses, truth) = (
        fit_scaling(*noisy_guesses(random, 300)),
        noisy_guesses(random, 1000),
    )
    better = {i: [replace(b, score=scaled(b.score, *scaling))] for i, (b,) in guesses.items()}
    assert calibration_error(better, truth) < 0.06 < 0.12 < calibration_error(guesses, truth)


def test_noise_alone_does_not_trip_the_hard_switch():
    random = np.random.default_rng(0)
    rising = [list(enumerate(40 + 3 * np.arange(6) + random.normal(0, 3, 6))) for _ in range(400)]

    def fired(noise):
        return np.mean([hard_switch(gains(curve, 1, noise), 0.1) for curve in rising])

    assert fired(NOISE * 3) < 0.05 < 0.2 < fired(0)
    assert hard_switch(gains([(0, 40), (1, 70), (2, 70)], 1, NOISE * 1), 0.1)


@pytest.mark.parametrize(
    ("settings", "scores", "error", "start"),
    [
        ({"budget_hours": 4}, [40, 60, 70], 1, "Stop: the budget"),
        ({"target_map": 65}, [40, 60, 70], 1, "Stop: the target"),
        ({"target_map": 65}, [40, 60, 70], 5, "Perhaps"),
        ({"target_map": 75}, [40, 60, 70], 1, "Go on"),
        ({}, [40, 70, 70.5], 1, "More labelling has stopped paying"),
        ({}, [40, 70, 70.5], 6, "Too few"),
    ],
)
def test_stopping_advice(settings, scores, error, start):
    margin = NOISE * np.hypot(error, 2.5)  # the drift is in the interval, but not in a gain
    estimates = [Estimate(each, each - margin, each + margin, drift=2.5) for each in scores]
    curve = list(zip([1, 2, 4], estimates, strict=True))
    assert stopping_advice(Settings(**settings), 4, curve).startswith(start)
