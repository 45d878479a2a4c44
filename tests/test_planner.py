from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.answers import Ask, Box, Kind
from askbox.boxes import Detections
from askbox.selectors.cem import Labelled
from askbox.selectors.costs import PROFILES
from askbox.selectors.evidence import Evidence, predrawing
from askbox.selectors.planner import Planner
from askbox.settings import PolicyName, Settings

EVIDENCE = Evidence(
    50, objects_per_image=3, classes_per_image=2, predrawn=3, accepted=2, click_quality=0.9
)
BOX = Box((0.1, 0.1, 0.5, 0.5), 0)


def planner(images=60, classes=3, seed=0, most=5, **settings):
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
    return Planner(
        Settings(**settings), 1, EVIDENCE, found, found, signatures, labelled, {}, [], set()
    )


def kinds(plan):
    return Counter(ask.kind for ask in plan.plan())


@given(
    st.sampled_from(get_args(PolicyName)),
    st.integers(0, 12),
    st.integers(1, 3),
    st.integers(0, 2),
    st.integers(0, 99),
)
def test_no_policy_asks_twice_or_for_a_skipped_image(policy, images, classes, most, seed):
    asks = replace(planner(images, classes, seed, most, policy=policy), unavailable={0, 3}).plan()
    assert len(set(asks)) == len(asks)
    whole = {ask.image for ask in asks if not ask.kind.is_question}
    assert whole == (
        set() if policy in ("toa", "random-questions") else set(range(images)) - {0, 3}
    )
    assert classes > 1 or all(ask.kind is not Kind.CLASS for ask in asks)


@pytest.mark.parametrize("policy", ["auto", "entropy", "margin", "least-confident", "toa"])
def test_fifty_near_copies_do_not_fill_a_batch(policy):
    plan = planner(80, policy=policy, round_minutes=1)
    random = np.random.default_rng(1)
    for copy in range(50):  # and they are the most tempting images
        scores = np.full((3, 3), 0.3)
        plan.found[copy] = Detections(
            np.tile(BOX.xyxy, (3, 1)), scores, 9 + random.normal(size=(3, 4))
        )
        plan.signatures[copy] = plan.signatures[0]
    assert len({ask.image for ask in plan.plan()[:25] if ask.image < 50}) <= 2


def test_pending_questions_count_against_the_round():
    plan = planner(200, round_minutes=8)
    asked = plan.questions()
    assert PROFILES["hq"].yes_no * len(asked) == pytest.approx(
        plan.policy.question_share * 480, abs=10
    )
    assert replace(plan, pending=asked).questions() == []


def test_the_hard_switch_replaces_clicks_and_keeps_questions():
    before, after = kinds(planner()), kinds(planner(hard_switch=True))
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
        ("hq", {"click_quality": 0.1}, Kind.BOXES),
        ("hq", {"accepted": 2.95}, Kind.BOXES),
        ("fast", {"accepted": 2.5}, Kind.BOXES),
    ],
)
def test_auto_asks_for_clicks_only_where_they_pay(profile, measured, expected):
    assert (
        replace(planner(profile=profile), evidence=replace(EVIDENCE, **measured)).image_kind
        is expected
    )


def test_boxes_are_predrawn_only_once_they_help():
    wrong = (0.6, 0.6, 0.9, 0.9)

    def measure(*xyxy):
        scores = np.array([[0.9], [0.6], [0.3]])
        return predrawing(
            {1: Detections(np.array(xyxy), scores, scores)}, {1: [BOX]}, PROFILES["hq"]
        )

    assert measure(wrong, BOX.xyxy, wrong)[:2] == (0.6, 2)
    assert measure(wrong, wrong, BOX.xyxy) is None
    unhelpful = replace(planner(policy="correct"), evidence=replace(EVIDENCE, predrawn=0))
    assert not any(ask.boxes for ask in unhelpful.plan())
    assert any(ask.boxes for ask in planner(policy="correct").plan())
