"""A team's own seconds per action, from how long its tasks took."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from askbox.answers import Answer
from askbox.boxes import Floats
from askbox.selectors.costs import Costs

RECENT = 3000  # answers
TASK_SPREAD = 0.4  # of the log of a task's time; beyond it, a task counts less and less
PROFILE_SPREAD = 0.6  # likewise, of how far a team's prices lie from the profile's
PROFILE_VOTES = 3  # so that the first few tasks cannot set a price alone
MIN_SECONDS = 0.1


def measured_costs(answers: Sequence[Answer], profile: Costs) -> Costs:
    """A robust fit, so that a lunch break counts for little. Unseen actions keep their price."""
    timed = [answer for answer in answers if answer.seconds is not None][-RECENT:]
    if not timed:
        return profile
    from scipy.optimize import least_squares  # slow to import, and few commands need it

    start = np.maximum(astuple(profile), MIN_SECONDS)
    units = [Costs(*row) for row in np.eye(len(start))]  # a price is linear in the actions
    actions = np.array([[unit.of(answer) for unit in units] for answer in timed]).clip(min=0)
    taken = np.log(np.maximum([answer.seconds or 0 for answer in timed], MIN_SECONDS))

    def misfit(log_factors: Floats) -> Floats:
        expected = np.log(actions @ (start * np.exp(log_factors)))
        strays = [log_factors / PROFILE_SPREAD] * PROFILE_VOTES
        return np.concatenate([(expected - taken) / TASK_SPREAD, *strays])

    fitted = least_squares(misfit, np.zeros(len(start)), loss="soft_l1").x
    return Costs(*(start * np.exp(fitted)).tolist())
