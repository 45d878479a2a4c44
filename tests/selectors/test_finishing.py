"""The dataset goal and its audit."""

from dataclasses import replace

import pytest

from askbox.core.answers import Answer, Ask, Box, Click, Kind, Purpose
from askbox.core.settings import Settings
from askbox.evaluation.audit import Share, audit, describe_audit
from askbox.selectors.finishing import DatasetFinisher
from askbox.selectors.state import LoopState
from tests.selectors.test_policies import context

SURE, DOUBTFUL = Box((0.1, 0.1, 0.5, 0.5), 0, 0.9), Box((0.1, 0.1, 0.5, 0.5), 0, 0.2)
NEW_IMAGE = Ask(Kind.CLICKS, 900)


def finisher(boxes, *answers, minutes=10, images=100_000, **fields):
    clicks = [Answer(Kind.CLICKS, image, clicks=(Click((0.3, 0.3), 0),)) for image in boxes]
    state = LoopState(["a"], range(images), [*clicks, *answers], Settings(), **fields)
    allocation = context(
        0, goal="dataset", minutes=minutes, measured={"click_right": 0.9}
    ).allocation
    return DatasetFinisher(state, allocation, {image: [box] for image, box in boxes.items()})


def no(image, xyxy):
    return Answer(Kind.YES_NO, image, denied=(Box(xyxy, 0),))


def test_the_surest_gains_come_first():
    boxes = {1: SURE, 2: DOUBTFUL, 3: SURE, 4: SURE, 5: SURE}
    answers = no(3, SURE.xyxy), no(4, (0.1, 0.1, 0.5, 0.9)), Answer(Kind.YES_NO, 5, (SURE,))
    plan = finisher(boxes, *answers).plan([NEW_IMAGE])
    assert [(ask.kind, ask.image) for ask in plan] == [
        (Kind.YES_NO, 2),
        (Kind.YES_NO, 4),  # another box, after a no
        (Kind.CLICKS, 900),
        (Kind.BOXES, 3),  # the model has no other
        (Kind.YES_NO, 1),
    ]


def test_nothing_is_asked_twice_or_far_ahead():
    question = Ask(Kind.YES_NO, 1, (DOUBTFUL,))
    assert finisher({1: DOUBTFUL}, pending=[question]).plan([]) == []
    assert [ask.kind for ask in finisher({1: DOUBTFUL}, skipped=[question]).plan([])] == [
        Kind.BOXES
    ]
    assert finisher({1: SURE}, minutes=0.1).plan([NEW_IMAGE]) == [NEW_IMAGE]


def test_the_hours_left_fall_to_nothing():
    assert finisher({0: SURE}, images=2).hours_left > finisher({0: SURE}, images=1).hours_left > 0
    assert finisher({0: SURE}, Answer(Kind.YES_NO, 0, (SURE,)), images=1).hours_left == 0


def test_a_small_share_is_audited_once():
    boxes = dict.fromkeys(range(1000), SURE)
    audits = [ask for ask in finisher(boxes, images=1000).plan([]) if ask.purpose is Purpose.AUDIT]
    assert 25 < len(audits) < 55
    done = [Answer(Kind.BOXES, ask.image, ask.boxes, purpose=ask.purpose) for ask in audits]
    assert {ask.purpose for ask in finisher(boxes, *done, images=1000).plan([])} == {Purpose.LEARN}


@pytest.mark.parametrize(("right", "kind"), [(0.95, Kind.CLICKS), (0.3, Kind.BOXES)])
def test_the_cheaper_route_is_taken(right, kind):
    assert context(0, goal="dataset", measured={"click_right": right}).allocation.image_kind is kind


def test_the_audit_compares_what_was_shown_with_what_was_left():
    other = Box((0.6, 0.6, 0.9, 0.9), 0)
    fixed = Answer(Kind.BOXES, 1, (SURE, other, replace(other, label=1)), purpose=Purpose.AUDIT)
    shown = SURE, replace(SURE, label=1)
    found = audit([replace(fixed, audited=shown), Answer(Kind.BOXES, 2, (SURE,))])
    assert (found.images, found.precision, found.recall) == (1, Share(1, 2), Share(1, 3))
    assert str(Share(81, 263)) == "31% (26% to 37%)"


def test_the_audit_speaks_for_the_export_only_once_the_hard_images_are_in():
    boxes = dict.fromkeys(range(100), SURE)
    start = finisher(boxes, images=100)
    hard, *easy = (ask for ask in start.plan([]) if ask.purpose is Purpose.AUDIT)

    def described(asks, **fields):
        done = [Answer(a.kind, a.image, a.boxes, purpose=a.purpose, audited=a.boxes) for a in asks]
        return describe_audit(finisher(boxes, *done, images=100, **fields).state)

    assert described([]) is None
    assert described(easy).startswith("The images with no box in doubt have precision 100%")
    assert described(easy).endswith("1 more to go.")
    assert described([hard, *easy]).startswith("The export has precision 100%")
    assert described(easy, skipped=[hard]).startswith("The export has")
