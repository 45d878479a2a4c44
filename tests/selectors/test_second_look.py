"""Disputed answers, their corrections, and several answers to one task."""

import pytest
import torch

from askbox.core.answers import Answer, Box, Click, Kind, Purpose
from askbox.core.labels import merge_answers
from askbox.detector.geometry import labels_of
from askbox.detector.heads.appearance import cross_validate
from askbox.label_config.merging import agreement, winner
from askbox.selectors.second_looks import disputed

LEFT, RIGHT = (0.0, 0.0, 0.4, 0.4), (0.6, 0.6, 1.0, 1.0)
CAT, DOG, MISSED = Box(LEFT, 0), Box(LEFT, 1), Box(RIGHT, 1)


def look(kind, *boxes, denied=(), purpose=Purpose.SECOND_LOOK):
    return Answer(kind, 1, boxes, denied=denied, purpose=purpose)


@pytest.mark.parametrize(
    ("answer", "drawn", "clicked"),
    [
        (look(Kind.CLASS, DOG), [DOG], [1]),
        (look(Kind.CLASS, CAT), [CAT], [0]),
        (look(Kind.CLASS, denied=(Box(LEFT, None),)), [], [0]),
        (look(Kind.CLASS, MISSED), [CAT], [0]),  # its object has been deleted since
        (look(Kind.YES_NO, MISSED), [CAT, MISSED], [0, 1]),
        (look(Kind.YES_NO, CAT), [CAT], [0]),  # someone has added it since
        (look(Kind.YES_NO, denied=(MISSED,)), [CAT], [0]),
        (look(Kind.CLASS, DOG, purpose=Purpose.LEARN), [CAT], [0]),
    ],
)
def test_what_a_second_look_changes(answer, drawn, clicked):
    boxed = merge_answers([Answer(Kind.BOXES, 1, (CAT,)), answer])[1]
    assert (list(boxed.drawn), boxed.corrections) == (drawn, drawn != [CAT])
    known = merge_answers([Answer(Kind.CLICKS, 1, clicks=(Click((0.22, 0.19), 0),)), answer])[1]
    assert [click.label for click in known.clicks] == clicked


def test_only_the_wrong_labels_are_disputed():
    classes = torch.arange(60) % 4
    inputs = torch.eye(8)[classes] + 0.1 * torch.randn(
        60, 8, generator=torch.Generator().manual_seed(0)
    )
    given = dict(enumerate(classes.tolist())) | {7: 0, 21: 2, 30: None}
    objects = {image: [Box(LEFT, label)] for image, label in given.items()}
    chances = cross_validate(inputs.split(1), [labels_of(each) for each in objects.values()], 6, 4)
    asks = disputed(objects, chances.numpy())
    assert [ask.image for ask in asks] == [7, 21]


def test_the_answer_that_agrees_best_wins():
    both, loose, one = (
        Answer(Kind.BOXES, 1, boxes)
        for boxes in [(CAT, MISSED), (Box((0, 0, 0.4, 0.5), 0), MISSED), (DOG,)]
    )
    assert winner([both, loose, one], [False] * 3) == 1
    assert winner([both, loose, one], [False, False, True]) == 2
    assert winner([both, one], [False] * 2) == 1
    assert agreement(both, Answer(Kind.BOXES, 1, (CAT,))) == pytest.approx(2 / 3)


def test_clicks_agree_one_to_one():
    twice = Answer(Kind.CLICKS, 1, clicks=(Click((0.5, 0.5), 0), Click((0.52, 0.5), 0)))
    once = Answer(Kind.CLICKS, 1, clicks=twice.clicks[:1])
    assert agreement(twice, once) == agreement(once, twice) == pytest.approx(2 / 3)
