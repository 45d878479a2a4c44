from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Answer, Ask, Box, Click, Kind
from askbox.core.boxes import Detections
from askbox.core.costs import PROFILES
from askbox.core.labels import ImageLabels, merge_answers
from askbox.core.progress import silently
from askbox.core.settings import PolicyName, Settings
from askbox.evaluation.stats import Predrawing, ValidationStats, predrawing
from askbox.questions.pricing import question_price
from askbox.selectors.cem import Labelled
from askbox.selectors.context import SelectionContext
from askbox.selectors.doubts import DoubtfulObjects
from askbox.selectors.gain import ClassCounts
from askbox.selectors.policies import policy_for
from askbox.selectors.state import LoopState

STATS = ValidationStats(3, 2, Predrawing(0.5, shown=3, accepted=2), click_iou=0.9)
BOX = Box((0.1, 0.1, 0.5, 0.5), 0)


def context(images=60, classes=3, seed=0, most=5, minutes=10, measured=(), reliance=0, **settings):
    """With made-up detections in place of a model."""
    random = np.random.default_rng(seed)
    found = {}
    for image in range(images):
        count = random.integers(most + 1)
        low = random.uniform(0, 0.5, (count, 2))
        scores = random.dirichlet([0.5] * (classes + 1), count)[:, :classes]
        found[image] = Detections(
            np.hstack([low, low + 0.3]), scores, random.normal(size=(count, 4))
        )
    observed = SimpleNamespace(
        asked={},
        found=found,
        candidates=found,
        signatures=dict(enumerate(np.eye(images))),
        labelled=Labelled(random.normal(size=(5, 4)), np.ones(classes, dtype=int), {}),
    )
    settings = Settings(round_minutes=minutes, second_look=False, **{"profile": "hq", **settings})
    state, policy = LoopState(["a"] * classes, range(images), [], settings), policy_for(settings)
    # The first class is common, and the others are rare.
    examples, per_image = np.array([[200, 2, 2], [2.8, 0.1, 0.1]])[:, :classes]
    stats = replace(STATS, **dict(measured))
    allocation = policy.allocate(state, stats, np.full(classes, reliance))
    counts = replace(
        allocation.counts, drawn=np.full(classes, 9), examples=examples, per_image=per_image
    )
    allocation = replace(allocation, counts=counts)
    allocation = replace(allocation, predrawing=policy.predraw(allocation))
    model = SimpleNamespace(
        labels={},
        click_boxes={},
        unreadable={},
        reliance=np.ones(classes),
        calibrated=tuple,
        detect=found.get,
        map_images=lambda work, images, *_: {image: work(image) for image in images},
        is_prepared=lambda image: True,
        scene=np.eye(images).__getitem__,
    )
    return SelectionContext(state, model, allocation, observed, policy.ranker, silently)


def accepting(count):
    return {"predrawing": replace(STATS.predrawing, accepted=count)}


def with_counts(plan, **counts):
    counts = replace(plan.allocation.counts, **{n: np.array(each) for n, each in counts.items()})
    return replace(plan, allocation=replace(plan.allocation, counts=counts))


def with_state(plan, **fields):
    return replace(plan, state=replace(plan.state, **fields))


def with_clicks(plan, click_boxes):
    plan.model.click_boxes = click_boxes
    plan.state.labels.update(dict.fromkeys(click_boxes, ImageLabels(clicks=())))
    return plan


def queue(plan):
    return policy_for(plan.state.settings).select(plan)


def questions(plan):
    return [ask for ask in queue(plan) if ask.kind.is_question]


def follow_ups(plan):
    return [ask for ask in queue(plan) if ask.image in plan.model.click_boxes]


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
    skipped = [Ask(Kind.BOXES, 0), Ask(Kind.CLICKS, 3)]
    asks = queue(with_state(context(images, classes, seed, most, policy=policy), skipped=skipped))
    assert len(set(asks)) == len(asks)
    whole = {ask.image for ask in asks if not ask.kind.is_question}
    assert whole == (
        set() if policy in ("toa", "random-questions") else set(range(images)) - {0, 3}
    )
    assert classes > 1 or all(ask.kind is not Kind.CLASS for ask in asks)


@pytest.mark.parametrize("policy", ["auto", "entropy", "margin", "least-confident", "toa"])
def test_fifty_near_copies_do_not_fill_a_batch(policy):
    plan = context(80, policy=policy, minutes=1)
    random = np.random.default_rng(1)
    for copy in range(50):  # and they are the most tempting images
        scores = np.full((3, 3), 0.3)
        plan.observed.found[copy] = Detections(
            np.tile(BOX.xyxy, (3, 1)), scores, 9 + random.normal(size=(3, 4))
        )
        plan.observed.signatures[copy] = plan.observed.signatures[0]
    assert len({ask.image for ask in queue(plan)[:25] if ask.image < 50}) <= 2


def test_pending_questions_count_against_the_round():
    plan = context(200, minutes=1, policy="toa")
    asked = questions(plan)
    assert sum(question_price(ask, PROFILES["hq"]) for ask in asked) == pytest.approx(121, abs=2)
    assert questions(with_state(plan, pending=asked)) == []


def test_auto_asks_for_doubtful_classes_in_a_part_of_a_round_and_about_no_box_twice():
    asks = questions(context(200, minutes=0.7))
    doubts = DoubtfulObjects().select(context(200, minutes=0.7), [])
    assert [ask.kind for ask in doubts] == [Kind.CLASS] * 2
    assert asks[:2] == doubts
    asks = questions(context(200))
    assert len({(ask.image, ask.boxes[0].xyxy) for ask in asks}) == len(asks)
    assert DoubtfulObjects().select(context(200, classes=1), []) == []


def test_auto_asks_about_rare_classes_while_the_answers_pay(monkeypatch):
    monkeypatch.setattr("askbox.selectors.doubts.round_share", lambda *_: 0)
    plan = context(200)
    assert {ask.boxes[0].label for ask in questions(plan)} == {1, 2}
    refused = with_counts(plan, yes_rate=[0.5, 0.5, 0.001])
    assert {ask.boxes[0].label for ask in questions(refused)} == {1}
    assert questions(with_counts(plan, examples=[9, 9, 9], per_image=[2, 2, 2])) == []
    assert questions(context(200, measured={"click_iou": 0.5})) == []


def test_a_class_that_was_only_clicked_comes_back_for_boxes():
    new = replace(BOX, label=2)
    made = {100: [BOX] * 3, 101: [BOX] * 9 + [new], 102: [BOX, new, new], 103: [new], 104: [new]}
    plan = with_counts(with_clicks(context(), made), drawn=[9, 9, 0])
    assert [ask.image for ask in follow_ups(plan)] == [103, 104, 102]
    plan.model.reliance = np.array([1, 1, 0.1])
    assert follow_ups(plan) == []


def test_each_object_is_counted_once():
    other = replace(BOX, label=1)
    answers = [
        Answer(Kind.YES_NO, 1, (BOX,)),
        Answer(Kind.BOXES, 1, (BOX, BOX)),
        Answer(Kind.CLICKS, 2, clicks=(Click((0.5, 0.5), 1), Click((0.1, 0.1), None))),
        Answer(Kind.YES_NO, 3, (other,)),
        Answer(Kind.YES_NO, 3, denied=(other,)),
        Answer(Kind.YES_NO, 4, denied=(other,)),
    ]
    counts = ClassCounts.of(merge_answers(answers), answers, reliance=np.zeros(2))
    assert (counts.drawn.tolist(), counts.examples.tolist()) == ([2, 0], [2, 1.25])
    assert counts.yes_rate.tolist() == [2 / 3, 2 / 5]


def test_the_hard_switch_replaces_clicks_and_keeps_questions():
    before, after = kinds(context(minutes=2)), kinds(context(minutes=2, hard_switch=True))
    assert (before[Kind.CLICKS], before[Kind.BOXES]) == (60, 0)
    assert (after[Kind.CLICKS], after[Kind.BOXES]) == (0, 60)
    assert after[Kind.YES_NO] + after[Kind.CLASS] > 0


def test_the_soft_switch_sends_back_the_least_confident_images_with_their_boxes():
    made = {100 + i: [replace(BOX, score=score)] for i, score in enumerate([0.3, 0.9, 0.1])}
    asks = follow_ups(with_clicks(context(delta=0.5), {**made, 200: []}))
    assert asks == [Ask(Kind.BOXES, image, tuple(made[image])) for image in (102, 100)]


@pytest.mark.parametrize(
    ("profile", "measured", "expected"),
    [
        ("hq", {}, Kind.CLICKS),
        ("hq", {"click_iou": 0.1}, Kind.BOXES),
        ("hq", accepting(2.95), Kind.BOXES),
        ("fast", accepting(2.5), Kind.BOXES),
    ],
)
def test_auto_asks_for_clicks_only_where_they_pay(profile, measured, expected):
    assert context(profile=profile, measured=measured).allocation.image_kind is expected


def test_rough_click_boxes_pay_only_while_the_classes_are_new():
    plan = context(measured={"click_iou": 0.62, **accepting(1)})
    assert with_counts(plan, examples=[2, 2, 2]).allocation.image_kind is Kind.CLICKS
    assert with_counts(plan, examples=[40, 40, 40]).allocation.image_kind is Kind.BOXES


def test_boxes_are_predrawn_only_once_they_help():
    wrong = [(x, 0.6, x + 0.2, 0.9) for x in (0.1, 0.4, 0.7)]

    def measure(*xyxy):
        scores = np.array([[0.9], [0.6], [0.3], [0.2]])
        return predrawing(
            {1: Detections(np.array(xyxy), scores, scores)}, {1: [BOX]}, PROFILES["hq"]
        )

    found = measure(wrong[0], BOX.xyxy, *wrong[1:])
    assert (found.min_score, found.shown) == (0.6, 2)
    assert measure(*wrong, BOX.xyxy) is None
    unhelpful = context(policy="correct", measured={"predrawing": None})
    assert not any(ask.boxes for ask in queue(unhelpful))
    assert any(ask.boxes for ask in queue(context(policy="correct")))


def test_ranked_correct_asks_only_for_predrawn_boxes_in_the_order_of_auto():
    asks = queue(context(policy="ranked-correct"))
    assert [ask.image for ask in asks] == context(policy="auto").ranking
    assert [ask.image for ask in asks] != context(policy="correct").ranking
    assert {ask.kind for ask in asks} == {Kind.BOXES}
    assert any(ask.boxes for ask in asks)


def test_boxes_of_the_wrong_class_are_still_worth_predrawing():
    scores = np.array([[0.1, 0.8]])
    found = {image: Detections(np.array([BOX.xyxy]), scores, scores) for image in range(8)}
    expected = predrawing(found, dict.fromkeys(found, (BOX,)), PROFILES["fast"])
    assert (expected.shown, expected.accepted, expected.relabelled) == (1, 0, pytest.approx(0.8))
