"""From Label Studio's tasks to answers, and on to what an export holds."""

from dataclasses import replace
from itertools import count

import pytest
from PIL import Image

from askbox.core.answers import Answer, Ask, Box, Click, Kind, Provenance, Purpose
from askbox.core.errors import AskboxError
from askbox.core.settings import Settings
from askbox.datasets.merging import is_complete, merged
from askbox.label_config import interface as names
from askbox.label_config.own_tasks import task_data
from askbox.label_config.templates import categories, new_config
from askbox.label_config.work import read_work
from askbox.ml_backend.service.adoption import needing_boxes
from askbox.questions.clicks import POINT, POINT_LABEL
from askbox.questions.kinds import prediction_result
from askbox.questions.pick_class import CLASS, NOTHING
from askbox.questions.yes_no import YES_NO
from askbox.selectors.state import LoopState

INTERFACE = names.read_interface(names.parse(new_config(["cat", "dog"])))
XYXY = (0.1, 0.2, 0.5, 0.6)
CLICK_MODE = prediction_result(Ask(Kind.CLICKS, 1), INTERFACE)
_ids = count(1)


def rectangle(*labels, **value):
    value = {"x": 10, "y": 20, "width": 40, "height": 40, "rectanglelabels": list(labels), **value}
    return {"from_name": "label", "value": value, "original_width": 200, "original_height": 100}


def choice(control, value):
    return {"from_name": control, "value": {"choices": [value]}}


def annotation(*result, **fields):
    return {"id": next(_ids), "result": list(result), **fields}


def task(number, *annotations, data=None):
    return {"id": number, "data": data or {"image": f"/{number}.jpg"}, "annotations": annotations}


def question(number, kind, *annotations, source=1):
    return task(number, *annotations, data=own_data(Ask(kind, source, (Box(XYXY, 1),))))


def own_data(ask):
    sources = {part.image: task(part.image)["data"] for part in ask.parts}
    return task_data(ask, sources, lambda _: Image.new("RGB", (50, 50)), INTERFACE)


def state(*tasks):
    work = read_work(tasks, INTERFACE)
    return LoopState(
        INTERFACE.classes, list(work.urls), work.answers, Settings(), skipped=work.skipped
    )


@pytest.mark.parametrize(
    ("kind", "result", "confirmed", "denied"),
    [
        (Kind.YES_NO, choice(YES_NO, "Yes"), [1], []),
        (Kind.YES_NO, choice(YES_NO, "No"), [], [1]),
        (Kind.CLASS, choice(CLASS, "cat"), [0], []),
        (Kind.CLASS, choice(CLASS, NOTHING), [], [None]),
    ],
)
def test_an_answer_is_readable_from_its_own_task(kind, result, confirmed, denied):
    known = state(task(1), question(2, kind, annotation(result))).labels[1]
    assert known.confirmed == [Box(XYXY, label) for label in confirmed]
    assert known.denied == [Box(XYXY, label) for label in denied]


def test_a_copied_project_still_finds_a_questions_image():
    copied = task(71, data=task(1)["data"])
    answered = question(72, Kind.YES_NO, annotation(choice(YES_NO, "Yes")))
    assert list(state(task(1, data={"image": "/other.jpg"}), copied, answered).labels) == [71]


def test_a_skip_is_no_answer_and_the_question_stays_open_for_others():
    work = read_work([task(1), question(2, Kind.YES_NO, annotation(was_cancelled=True))], INTERFACE)
    assert (work.answers, list(work.open_tasks), work.pending) == ([], [2], {})


def test_ground_truth_wins_and_then_the_latest_edit():
    cat = annotation(rectangle("cat"), updated_at="2026-01-02")
    dog = annotation(rectangle("dog"), updated_at="2026-01-01")
    assert state(task(1, cat, dog)).labels[1].drawn[0].label == 0
    assert state(task(1, cat, {**dog, "ground_truth": True})).labels[1].drawn[0].label == 1


def test_rotation_is_computed_in_pixels():
    turned = rectangle("cat", x=50, y=10, width=20, height=30, rotation=90)  # 40 x 30 pixels
    assert state(task(1, annotation(turned))).labels[1].drawn[0].xyxy == pytest.approx(
        (0.35, 0.1, 0.5, 0.5)
    )


def test_a_point_with_no_class_is_kept():
    point = {"id": "p", "from_name": POINT, "value": {"x": 10, "y": 20, "width": 1}}
    assert state(task(1, annotation(*CLICK_MODE, point))).labels[1].clicks == (
        Click((0.1, 0.2), None),
    )


def test_boxes_that_share_an_id_all_count():
    twins = [{**rectangle(name), "id": "same"} for name in ("cat", "dog", "cat")]
    assert len(state(task(1, annotation(*twins))).labels[1].drawn) == 3


@pytest.mark.parametrize(
    "result",
    [rectangle("cat", x=None), rectangle("cat", y=float("nan")), {"from_name": "label"}, 7],
)
def test_a_malformed_result_is_reported_and_teaches_nothing(result):
    work = read_work([task(1, annotation(result)), task(2, data={"text": "no image"})], INTERFACE)
    assert (work.answers, list(work.problems)) == ([], [1, 2])


def test_image_states_stay_distinct_and_only_complete_images_are_exported():
    point = {"from_name": POINT_LABEL, "value": {"x": 10, "y": 20, "labels": ["dog"]}}
    follow_up = own_data(Ask(Kind.BOXES, 7))
    now = state(
        task(1),
        task(2, annotation(rectangle("cat"))),
        task(3, annotation(*CLICK_MODE, point)),
        task(4, annotation(*CLICK_MODE)),
        task(5, annotation(was_cancelled=True)),
        task(6),
        task(7, annotation(*CLICK_MODE, point)),
        task(8, annotation(rectangle("cat"), rectangle())),
        question(9, Kind.YES_NO, annotation(choice(YES_NO, "Yes"))),
        task(10, annotation(rectangle("dog")), data=follow_up),
    )
    assert [now.state_of(i) for i in range(1, 8)] == [
        "partial",
        "boxed",
        "clicked",
        "empty",
        "skipped",
        "untouched",
        "boxed",
    ]

    images = [
        merged(now, i, [Box(XYXY, 1, 0.5) for _ in k.clicks or ()]) for i, k in now.labels.items()
    ]
    assert {each.id: (is_complete(each), [p for _, p in each.boxes]) for each in images} == {
        1: (False, [Provenance.CONFIRMED]),
        2: (True, [Provenance.DRAWN]),
        3: (True, [Provenance.CLICK]),
        4: (True, []),
        7: (True, [Provenance.DRAWN]),
        8: (False, [Provenance.DRAWN]),
    }


def test_teaching_is_sized_in_objects_and_ends_when_images_run_out():
    def boxed(*counts):
        return [Answer(Kind.BOXES, i, (Box(XYXY, 0),) * n) for i, n in enumerate(counts)]

    start = LoopState(["a", "b", "c"], range(10), [], Settings())
    assert replace(start, answers=boxed(5, 0, 6)).is_teaching
    assert not replace(start, answers=boxed(5, 0, 7)).is_teaching
    assert not replace(start, answers=boxed(40)).is_teaching
    assert not replace(start, images=[0], answers=boxed(1)).is_teaching


def test_an_unusable_answer_to_a_question_does_not_cost_its_image_a_box_task():
    point = {"from_name": POINT_LABEL, "value": {"x": 10, "y": 20, "labels": ["dog"]}}
    now = state(
        task(1, annotation(*CLICK_MODE, point)),
        task(2, annotation(*CLICK_MODE, point)),
        question(3, Kind.CLASS, annotation(choice(CLASS, "a removed class"))),
        task(4, annotation(was_cancelled=True), data=own_data(Ask(Kind.BOXES, 2))),
    )
    assert needing_boxes(now) == [1]


def test_clashing_categories_are_refused():
    config = new_config(["cat", "dog"]).replace("<Label ", '<Label category="1" ')
    with pytest.raises(AskboxError, match="same category"):
        categories(config)


def test_a_question_is_moot_once_its_image_is_boxed_or_gone():
    questions = [question(10 + i, Kind.YES_NO, source=i) for i in (1, 2, 3)]
    work = read_work([task(1), task(2, annotation(rectangle("cat"))), *questions], INTERFACE)
    assert [task for task, ask in work.pending.items() if work.is_moot(ask)] == [12, 13]


@pytest.mark.parametrize(
    ("fields", "label"),
    [({"updated_at": "1"}, 0), ({"updated_at": "3"}, 1), ({"ground_truth": True}, 1)],
)
def test_ground_truth_and_later_edits_overrule_an_audit(fields, label):
    audit = own_data(Ask(Kind.BOXES, 1, (Box(XYXY, 1),), Purpose.AUDIT))
    now = state(
        task(1, annotation(rectangle("dog"), **fields)),
        task(2, annotation(rectangle("cat"), updated_at="2"), data=audit),
    )
    assert [box.label for box in now.labels[1].drawn] == [label]
