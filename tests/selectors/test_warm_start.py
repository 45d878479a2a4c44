"""When another model's boxes are pre-drawn, and when the project's own model takes over."""

from dataclasses import replace
from typing import get_args

import pytest

from askbox.core.answers import Answer, Ask, Box, Kind, Purpose
from askbox.core.settings import PolicyName, Settings
from askbox.evaluation.stats import Predrawing
from askbox.selectors.policies import POLICIES
from askbox.selectors.predrawing import never_predraw
from askbox.selectors.state import LoopState
from askbox.selectors.warm_start import predrawn, with_warm_start
from tests.selectors.test_policies import context, queue, with_state

TRUTH = tuple(Box((x, 0.1, x + 0.2, 0.4), 0) for x in (0.0, 0.3, 0.6))
WRONG = tuple(Box((x, 0.6, x + 0.2, 0.9), 0) for x in (0.0, 0.3, 0.6))
BOXED = [Answer(Kind.BOXES, image, TRUTH) for image in range(100, 110)]


def plan(offered, own_accepted, known=range(60), answers=BOXED):
    own = own_accepted and Predrawing(0.5, shown=3, accepted=own_accepted)
    made = context(policy="ranked-correct", profile="fast", measured={"predrawing": own})
    warm_boxes = dict.fromkeys([*known, *range(100, 110)], offered)
    return with_warm_start(with_state(made, answers=answers, warm_boxes=warm_boxes))


@pytest.mark.parametrize(
    ("offered", "own_accepted", "answers", "leads"),
    [
        (TRUTH, None, BOXED, True),
        (TRUTH, 2, BOXED, True),
        (TRUTH[:2], 2.8, BOXED, False),
        (WRONG, None, BOXED, False),  # drawing is quicker
        (WRONG, 2, BOXED[:1], True),  # it is too early to say
    ],
)
def test_the_boxes_that_save_more_time_are_predrawn(offered, own_accepted, answers, leads):
    warm = plan(offered, own_accepted, answers=answers)
    assert {ask.boxes == offered for ask in predrawn(warm, queue(warm))} == {leads}
    assert ("warm start" in warm.allocation.reason) == leads


def test_it_does_not_lead_merely_because_auto_has_people_draw_anew():
    own = {"predrawing": Predrawing(0.5, shown=3, accepted=2.8)}
    made = context(classes=1, reliance=1, profile="fast", measured=own)
    assert made.allocation.predrawing.left_out == {0}
    warm_boxes = dict.fromkeys(range(110), TRUTH[:2])
    warm = with_warm_start(with_state(made, answers=BOXED, warm_boxes=warm_boxes))
    assert "warm start" not in warm.allocation.reason


def test_its_images_come_first_and_other_tasks_keep_their_places():
    audit, question = Ask(Kind.BOXES, 7, (), Purpose.AUDIT), Ask(Kind.YES_NO, 1, TRUTH[:1])
    asks = [audit, Ask(Kind.BOXES, 1), question, Ask(Kind.BOXES, 2), Ask(Kind.BOXES, 8)]
    first, second = (Ask(Kind.BOXES, image, TRUTH) for image in (8, 9))
    assert predrawn(plan(TRUTH, 2, [7, 8, 9]), asks) == [audit, first, question, second, asks[1]]


def test_teaching_starts_with_its_images():
    state = LoopState(["a"], range(500), [], Settings(), warm_boxes={77: TRUTH})
    assert state.teaching_queue()[0] == Ask(Kind.BOXES, 77, TRUTH)
    assert not any(ask.boxes for ask in replace(state, answers=BOXED).teaching_queue())


@pytest.mark.parametrize("policy", get_args(PolicyName))
def test_only_policies_that_predraw_start_warm(policy):
    assert Settings(policy=policy).may_predraw == (POLICIES[policy].predraw is not never_predraw)
