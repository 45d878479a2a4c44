from dataclasses import replace
from types import SimpleNamespace

import pytest

from askbox.core.answers import Answer, Ask, Box, Kind, Purpose
from askbox.core.settings import Settings
from askbox.evaluation.stats import Estimate
from askbox.selectors.images import RankedImages
from askbox.selectors.state import LoopState
from askbox.selectors.validation_images import SHARE, ValidationImages
from askbox.simulation.annotator import Annotator

BOX, MEASURED = Box((0, 0, 0.5, 0.5), 0), Estimate(50, 40, 60)
START = LoopState(["a"], range(500), [], Settings())


def context(state, objects=2, estimate=MEASURED):
    stats = SimpleNamespace(objects_per_image=objects, estimate=estimate)
    allocation = SimpleNamespace(
        images_per_round=1, stats=stats, queue_length=500, image_kind=Kind.CLICKS, predrawing=None
    )
    model = SimpleNamespace(unreadable={})
    return SimpleNamespace(state=state, model=model, allocation=allocation, ranking=range(250))


def after(state, answers):
    return replace(state, answers=[*state.answers, *answers])


def questions(seconds):
    return [Answer(Kind.YES_NO, 0)] * int(seconds / START.costs.yes_no)


@pytest.mark.parametrize("objects", [1, 4, 15])
def test_validation_keeps_to_its_share_of_the_time(objects):
    person = Annotator(dict.fromkeys(START.images, (BOX,) * objects), 0)
    state = after(START, questions(120))
    while state.seconds < 3600:
        end = state.seconds + state.round_seconds
        asks = ValidationImages().select(context(state, objects), [])
        state = after(state, map(person.answer, asks))
        state = after(state, questions(end - state.seconds))
        assert state.validation_seconds <= SHARE * end
    assert state.validation_seconds > 0.6 * SHARE * state.seconds
    assert state.random_sample == {a.image for a in state.answers if a.kind is Kind.BOXES}


def test_a_crowded_image_is_asked_for_early_only_while_there_is_no_figure():
    state = after(START, questions(330))
    assert ValidationImages().select(context(state, 14), []) == []
    assert len(ValidationImages().select(context(state, 14, estimate=None), [])) == 1


def test_an_image_of_the_sample_is_asked_for_once_and_in_no_other_way():
    state = after(START, questions(1800))
    asks = ValidationImages().select(context(state), [])
    assert {(ask.kind, ask.boxes) for ask in asks} == {(Kind.BOXES, ())}
    waiting = context(replace(state, pending=asks))
    assert ValidationImages().select(waiting, []) == []
    for others in (RankedImages().select(context(state), asks), RankedImages().select(waiting, [])):
        assert sorted(ask.image for ask in [*asks, *others]) == list(state.images)
    skipping = ValidationImages().select(context(replace(state, skipped=asks)), [])
    assert len(skipping) == len(asks) and not set(skipping) & set(asks)


def test_the_sample_holds_no_image_that_was_chosen_or_led():
    first, second, third, fourth, *_, last = (ask.image for ask in START.teaching_queue())
    drawn = [Answer(Kind.BOXES, image, (BOX,)) for image in (first, second, third, fourth, last)]
    assert after(START, drawn).random_sample == {first, second, third, fourth}
    skipped = replace(START, skipped=[Ask(Kind.BOXES, first)])
    assert after(skipped, drawn[1:3]).random_sample == {second, third}
    drawn[1] = replace(drawn[1], predrawn=1)
    drawn[4] = replace(drawn[4], purpose=Purpose.VALIDATE)
    assert after(START, drawn).random_sample == {first, last}
    drawn[4] = replace(drawn[4], undrawn=(BOX,))  # by Auto-Annotation
    assert after(START, drawn).random_sample == {first}
