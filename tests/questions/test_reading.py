"""Results that the editor can store, read as what the annotator meant."""

import pytest

from askbox.core.answers import Ask, Box, Kind
from askbox.label_config.interface import parse, read_interface
from askbox.label_config.user_config import new_config
from askbox.label_config.work_config import work_interface
from askbox.questions import boxes, clicks, grid
from askbox.questions.kinds import prediction_result, read_answers
from tests.questions import old_answers

THEIRS = read_interface(parse(new_config(old_answers.CLASSES)))
WORK = work_interface(THEIRS, ["a", "b", "c"])


def point(name, x, labels=("a",), pixels=1000, control=clicks.POINT, by=clicks.POINT_LABEL):
    """In a square image that shows 600 pixels wide, so that the point's radius is 1%."""
    value = {"x": x, "y": 50, "width": 1}
    common = {"id": name, "original_width": pixels, "original_height": pixels}
    labelled = {**common, "from_name": by, "value": {**value, "labels": list(labels or ())}}
    return [{**common, "from_name": control, "value": value}, *[labelled] * (labels is not None)]


def read(result, kind=Kind.CLICKS):
    (answer,) = read_answers(result, Ask(kind, 1), WORK)
    return answer


@pytest.mark.parametrize(
    ("labels", "label"), [(None, None), ([], None), (["b"], 1), (["a", "b"], None), (["x"], None)]
)
def test_a_shape_has_a_class_only_if_it_names_exactly_one(labels, label):
    assert [click.label for click in read(point("p", 10, labels)).clicks] == [label]
    shape, labelled = boxes.rectangle(Box((0.1, 0.1, 0.5, 0.5), 0), "r", WORK)
    labelled["value"]["labels"] = labels
    result = [shape] if labels is None else [shape, labelled]
    assert [box.label for box in read(result, Kind.BOXES).boxes] == [label]


@pytest.mark.parametrize(
    ("gap", "pixels", "second", "objects"),
    [
        (0, 1000, "a", 1),
        (0.3, 1000, "a", 1),  # the mouse slipped by two screen pixels
        (0.6, 1000, "a", 2),
        (0.2, 6000, "a", 2),  # 12 pixels apart, clicked while zoomed in
        (2, 100, "a", 2),  # 2 pixels apart, in an image that shows enlarged
        (0, 1000, "b", 2),  # a double click cannot change the class
    ],
)
def test_a_double_click_is_one_object_and_close_objects_stay_two(gap, pixels, second, objects):
    result = point("p", 10, pixels=pixels) + point("q", 10 + gap, [second], pixels)
    assert len(read(result).clicks) == objects


def test_the_class_on_a_shape_of_the_users_other_tools_is_left_out():
    shape, labelled = boxes.rectangle(Box((0.1, 0.1, 0.5, 0.5), 0), "r", WORK)
    (box,) = read([{**shape, "from_name": "plates"}, labelled], Kind.BOXES).boxes
    assert box.label is None


def test_auto_annotation_answers_every_point_once():
    smart = {"control": boxes.SMART_POINT, "by": WORK.label_control}
    result = [
        *point("p", 10, ["b"], **smart),
        *point("again", 10, ["b"], **smart),
        *point("q", 60, None, **smart),
    ]
    found = boxes.clicked_points(result, WORK)
    assert {name: click.label for name, click in found.items()} == {"p": 1, "q": None}


def test_cannot_tell_outweighs_a_cross():
    ask = old_answers.ASKS[-1]
    marks = [grid.TILE.format(0), grid.TILE.format(1), grid.UNSURE.format(1), grid.UNSURE.format(2)]
    result = [*prediction_result(ask, WORK), {"from_name": grid.GRID, "value": {"choices": marks}}]
    verdicts = [answer and bool(answer.boxes) for answer in read_answers(result, ask, WORK)]
    assert verdicts == [False, None, None, True, True, True]


@pytest.mark.parametrize("interface", [THEIRS, work_interface(THEIRS, THEIRS.classes)])
def test_answers_of_0_2_0_read_as_they_were_entered(interface):
    found = [
        old_answers.marked(read_answers(task["result"], ask, interface))
        for task, ask in zip(old_answers.TASKS, old_answers.ASKS, strict=True)
    ]
    assert found == old_answers.ENTERED
