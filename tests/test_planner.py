from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.answers import Answer, Ask, Box, Click, Kind
from askbox.boxes import Detections
from askbox.knowledge import gather
from askbox.selectors.cem import Labelled
from askbox.selectors.costs import PROFILES
from askbox.selectors.evidence import Evidence, predrawing
from askbox.selectors.gain import Tally
from askbox.selectors.mix import Mix
from askbox.selectors.planner import Planner
from askbox.settings import PolicyName, Settings

EVIDENCE = Evidence(
    50, objects_per_image=3, classes_per_image=2, predrawn=3, accepted=2, click_iou=0.9
)
BOX = Box((0.1, 0.1, 0.5, 0.5), 0)


def planner(images=60, classes=3, seed=0, most=5, minutes=10, measured=(), **settings):
    random = np.random.default_rng(seed)
    found = {}
    for image in range(images):
        count = random.integers(most + 1)
        low = random.uniform(0, 0.5, (count, 2))
        scores = random.dirichlet([0.5] * (classes + 1), count)[:, :classes]
        found[image] = Detections(
            np.hstack([low, low + 0.3]), scores, random.normal(size=(count, 4))
        )
    labelled = Labelled(random.normal(size=(5, 4)), np.ones(classes, dtype=int), {})
    signatures = dict(enumerate(np.eye(images)))
    # The first class is common, and the others are rare.
    examples, per_image = np.array([[200, 2, 2], [2.8, 0.1, 0.1]])[:, :classes]
    tally = Tally(np.full(classes, 9), examples, per_image, np.full(classes, 0.5))
    mix = Mix(
        Settings(**settings),
        replace(EVIDENCE, **dict(measured)),
        tally,
        60 * minutes,
        PROFILES[settings.get("profile", "hq")],
    )
    return Planner(mix, 1, found, found, signatures, labelled, {}, np.ones(classes), [], set())


def with_tally(plan, **counts):
    tally = replace(plan.mix.tally, **{name: np.array(each) for name, each in counts.items()})
    return replace(plan, mix=replace(plan.mix, tally=tally))


def queue(plan):
    return plan.follow_ups() + plan.questions() + plan.images()


def kinds(plan):
    return Counter(ask.kind for ask in queue(plan))


@given(
    st.sampled_from(get_args(PolicyName)),
    st.integers(0, 12),
    st.integers(1, 3),
    st.integers(0, 2),
    st.integers(0, 99),
)
def test_no_policy_asks_twice_or_for_a_skipped_image(policy, images, classes, most, seed):
    asks = queue(replace(planner(images, classes, seed, most, policy=policy), unavailable={0, 3}))
    assert len(set(asks)) == len(asks)
    whole = {ask.image for ask in asks if not ask.kind.is_question}
    assert whole == (
        set() if policy in ("toa", "random-questions") else set(range(images)) - {0, 3}
    )
    assert classes > 1 or all(ask.kind is not Kind.CLASS for ask in asks)


@pytest.mark.parametrize("policy", ["auto", "entropy", "margin", "least-confident", "toa"])
def test_fifty_near_copies_do_not_fill_a_batch(policy):
    plan = planner(80, policy=policy, minutes=1)
    random = np.random.default_rng(1)
    for copy in range(50):  # and they are the most tempting images
        scores = np.full((3, 3), 0.3)
        plan.found[copy] = Detections(
            np.tile(BOX.xyxy, (3, 1)), scores, 9 + random.normal(size=(3, 4))
        )
        plan.signatures[copy] = plan.signatures[0]
    assert len({ask.image for ask in queue(plan)[:25] if ask.image < 50}) <= 2


def test_pending_questions_count_against_the_round():
    plan = planner(200, minutes=1, policy="toa")
    asked = plan.questions()
    assert sum(PROFILES["hq"].question(ask.kind) for ask in asked) == pytest.approx(121, abs=2)
    assert replace(plan, pending=asked).questions() == []


def test_auto_asks_about_rare_classes_while_the_answers_pay():
    plan = planner(200)
    assert {ask.boxes[0].label for ask in plan.questions()} == {1, 2}
    refused = with_tally(plan, yes_rate=[0.5, 0.5, 0.001])
    assert {ask.boxes[0].label for ask in refused.questions()} == {1}
    assert with_tally(plan, examples=[9, 9, 9], per_image=[2, 2, 2]).questions() == []
    assert planner(200, measured={"click_iou": 0.5}).questions() == []


def test_a_class_that_was_only_clicked_comes_back_for_boxes():
    new = replace(BOX, label=2)
    made = {100: [BOX] * 3, 101: [BOX] * 9 + [new], 102: [BOX, new, new], 103: [new], 104: [new]}
    plan = with_tally(replace(planner(), click_boxes=made), drawn=[9, 9, 0])
    assert [ask.image for ask in plan.follow_ups()] == [103, 104, 102]
    assert replace(plan, reliance=np.array([1, 1, 0.1])).follow_ups() == []


def test_the_tally_counts_each_object_once():
    other = replace(BOX, label=1)
    answers = [
        Answer(Kind.YES_NO, 1, (BOX,)),
        Answer(Kind.BOXES, 1, (BOX, BOX)),
        Answer(Kind.CLICKS, 2, clicks=(Click((0.5, 0.5), 1), Click((0.1, 0.1), None))),
        Answer(Kind.YES_NO, 3, (other,)),
        Answer(Kind.YES_NO, 3, denied=(other,)),
        Answer(Kind.YES_NO, 4, denied=(other,)),
    ]
    tally = Tally.of(gather(answers), answers, classes=2)
    assert (tally.drawn.tolist(), tally.examples.tolist()) == ([2, 0], [2, 1.25])
    assert tally.yes_rate.tolist() == [2 / 3, 2 / 5]


def test_the_hard_switch_replaces_clicks_and_keeps_questions():
    before, after = kinds(planner(minutes=2)), kinds(planner(minutes=2, hard_switch=True))
    assert (before[Kind.CLICKS], before[Kind.BOXES]) == (60, 0)
    assert (after[Kind.CLICKS], after[Kind.BOXES]) == (0, 60)
    assert after[Kind.YES_NO] + after[Kind.CLASS] > 0


def test_the_soft_switch_sends_back_the_least_confident_images_with_their_boxes():
    made = {100 + i: [replace(BOX, score=score)] for i, score in enumerate([0.3, 0.9, 0.1])}
    asks = replace(planner(delta=0.5), click_boxes={**made, 200: []}).follow_ups()
    assert asks == [Ask(Kind.BOXES, image, tuple(made[image])) for image in (102, 100)]


@pytest.mark.parametrize(
    ("profile", "measured", "expected"),
    [
        ("hq", {}, Kind.CLICKS),
        ("hq", {"click_iou": 0.1}, Kind.BOXES),
        ("hq", {"accepted": 2.95}, Kind.BOXES),
        ("fast", {"accepted": 2.5}, Kind.BOXES),
    ],
)
def test_auto_asks_for_clicks_only_where_they_pay(profile, measured, expected):
    assert planner(profile=profile, measured=measured).mix.image_kind is expected


def test_rough_click_boxes_pay_only_while_the_classes_are_new():
    plan = planner(measured={"click_iou": 0.62, "accepted": 1})
    assert with_tally(plan, examples=[2, 2, 2]).mix.image_kind is Kind.CLICKS
    assert with_tally(plan, examples=[40, 40, 40]).mix.image_kind is Kind.BOXES


def test_boxes_are_predrawn_only_once_they_help():
    wrong = (0.6, 0.6, 0.9, 0.9)

    def measure(*xyxy):
        scores = np.array([[0.9], [0.6], [0.3], [0.2]])
        return predrawing(
            {1: Detections(np.array(xyxy), scores, scores)}, {1: [BOX]}, PROFILES["hq"]
        )

    assert measure(wrong, BOX.xyxy, wrong, wrong)[:2] == (0.6, 2)
    assert measure(wrong, wrong, wrong, BOX.xyxy) is None
    unhelpful = planner(policy="correct", measured={"predrawn": 0})
    assert not any(ask.boxes for ask in unhelpful.images())
    assert any(ask.boxes for ask in planner(policy="correct").images())
