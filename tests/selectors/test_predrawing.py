"""Which of the model's boxes `auto` pre-draws, and which it has people draw anew."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Answer, Box, Kind
from askbox.core.labels import merge_answers
from askbox.selectors.gain import ClassCounts
from askbox.selectors.predrawing import predraw_to_teach_most
from tests.selectors.test_policies import BOX, accepting, context, queue, with_counts


def plan(**changes):
    """The first class is common, and the model finds most objects."""
    return context(**{"reliance": 1, "profile": "fast", "measured": accepting(2.7), **changes})


def predrawn_classes(made):
    return {box.label for ask in queue(made) if ask.kind is Kind.BOXES for box in ask.boxes}


def test_people_draw_the_rare_classes_and_accept_the_common_one():
    assert predrawn_classes(plan()) == {0}
    assert "not pre-drawn for 2 of the 3 classes" in plan().allocation.reason


@pytest.mark.parametrize(
    "changes", [{"reliance": 0}, {"goal": "dataset"}, {"policy": "ranked-correct"}]
)
def test_all_is_predrawn_where_only_the_time_counts(changes):
    made = plan(**changes)
    assert predrawn_classes(made) == {0, 1, 2}
    assert "not pre-drawn" not in made.allocation.reason


def test_a_single_class_is_drawn_anew_unless_drawing_is_slow():
    assert predrawn_classes(plan(classes=1)) == set()
    assert "not pre-drawn for any class" in plan(classes=1).allocation.reason
    assert predrawn_classes(plan(classes=1, profile="hq", measured=accepting(2.95))) == {0}


def test_no_clicks_or_yeses_are_asked_for_objects_that_the_model_finds_anyway():
    assert {ask.kind for ask in queue(plan(measured=accepting(1.5)))} <= {Kind.BOXES, Kind.CLASS}
    assert Kind.CLICKS in {ask.kind for ask in queue(plan(measured=accepting(1.5), reliance=0))}


@given(st.lists(st.integers(0, 500), min_size=3, max_size=3), st.floats(0.5, 3))
def test_a_class_is_drawn_anew_only_if_all_rarer_ones_are(examples, accepted):
    allocation = with_counts(plan(measured=accepting(accepted)), examples=examples).allocation
    chosen = predraw_to_teach_most(allocation)
    most = max((examples[label] for label in chosen.left_out), default=0)
    assert chosen.left_out >= {label for label in range(3) if examples[label] < most}
    best, *others = (
        replace(allocation, predrawing=each).gain_per_second(Kind.BOXES)
        for each in (chosen, allocation.stats.predrawing, None)
    )
    assert best >= max(others) * (1 - 1e-9)


def test_an_accepted_box_counts_little_where_edges_must_be_learned():
    accepted = tuple(Box((0.6, 0.6, 0.9, 0.9), label) for label in (0, 1))
    answers = [Answer(Kind.BOXES, 1, (BOX, *accepted), undrawn=accepted)]
    counts = ClassCounts.of(merge_answers(answers), answers, reliance=np.array([1, 0]))
    assert counts.examples == pytest.approx([1.1, 1])
