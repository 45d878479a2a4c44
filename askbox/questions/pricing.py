"""Counting human time: the price of answers, and a team's own seconds per action."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple

import numpy as np

from askbox.core.answers import Answer, Ask
from askbox.core.boxes import Floats
from askbox.core.costs import Costs
from askbox.questions.kinds import QUESTIONS

LONGEST, PAUSE = 4, 20  # a task counts for this many times its price, plus these seconds, at most
RECENT = 3000  # answers
TASK_SPREAD = 0.4  # of the log of a task's time; beyond it, a task counts less and less
PROFILE_SPREAD = 0.6  # likewise, of how far a team's prices lie from the profile's
PROFILE_VOTES = 3  # so that the first few tasks cannot set a price alone
MIN_SECONDS = 0.1


def price(answer: Answer, costs: Costs) -> float:
    """In seconds."""
    return 0.0 if answer.is_imported else QUESTIONS[answer.kind].price(answer, costs)


def question_price(ask: Ask, costs: Costs) -> float:
    """The price of a question about one box, which is the same whatever the answer."""
    return price(Answer(ask.kind, ask.image), costs)


def time_spent(answer: Answer, costs: Costs) -> float:
    """The time that the answer took where that is known, less any break; otherwise its price."""
    usual = price(answer, costs)
    return usual if answer.seconds is None else min(answer.seconds, LONGEST * usual + PAUSE)


def within(questions: Iterable[Ask], seconds: float, costs: Costs) -> list[Ask]:
    """The first questions, up to and including the one that uses up the time."""
    taken = []
    for ask in questions:
        if seconds <= 0:
            break
        taken.append(ask)
        seconds -= question_price(ask, costs)
    return taken


def measured_costs(answers: Sequence[Answer], profile: Costs) -> Costs:
    """The seconds per action that best explain how long the answers took.

    The fit is robust, so a lunch break counts for little. Unseen actions keep the profile's price.
    """
    timed = [answer for answer in answers if answer.seconds is not None and not answer.is_imported][
        -RECENT:
    ]
    if not timed:
        return profile
    from scipy.optimize import least_squares  # slow to import, and few commands need it

    start = np.maximum(astuple(profile), MIN_SECONDS)
    units = [Costs(*row) for row in np.eye(len(start))]  # a price is linear in the actions
    actions = np.array([[price(answer, unit) for unit in units] for answer in timed]).clip(min=0)
    taken = np.log(np.maximum([answer.seconds or 0 for answer in timed], MIN_SECONDS))

    def misfit(log_factors: Floats) -> Floats:
        expected = np.log(actions @ (start * np.exp(log_factors)))
        strays = [log_factors / PROFILE_SPREAD] * PROFILE_VOTES
        return np.concatenate([(expected - taken) / TASK_SPREAD, *strays])

    fitted = least_squares(misfit, np.zeros(len(start)), loss="soft_l1").x
    return Costs(*(start * np.exp(fitted)).tolist())
