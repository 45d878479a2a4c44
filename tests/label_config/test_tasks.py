"""From Label Studio's tasks to answers, and on to what an export holds."""

from dataclasses import replace

import pytest

from askbox.core.answers import Answer, Ask, Box, Click, Kind, Provenance, Purpose
from askbox.core.settings import Settings
from askbox.datasets.merging import is_complete, merged
from askbox.label_config.copies import copy_id
from askbox.label_config.marker import Copied, Notes, image_fingerprint
from askbox.label_config.pool import Contents, version_of
from askbox.questions.clicks import POINT, POINT_LABEL
from askbox.questions.pick_class import CLASS, NOTHING
from askbox.questions.yes_no import YES_NO
from askbox.selectors.state import LoopState
from tests.label_config.examples import (
    CLICK_MODE,
    POLICY,
    XYXY,
    annotation,
    choice,
    question,
    read,
    rectangle,
    state,
    task,
    work_box,
    work_task,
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
    work = read(task(1), question(2, Kind.YES_NO, annotation(was_cancelled=True)))
    assert (work.answers, list(work.open), work.pending) == ([], [2], {})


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
    work = read(task(1, annotation(result)), task(2, data={"text": "no image"}))
    assert (work.answers, list(work.problems)) == ([], [1, 2])


def test_image_states_stay_distinct_and_only_complete_images_are_exported():
    point = {"from_name": POINT_LABEL, "value": {"x": 10, "y": 20, "labels": ["dog"]}}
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
        work_task(10, Ask(Kind.BOXES, 7), annotation(*work_box(1))),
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
        work_task(4, Ask(Kind.BOXES, 2), annotation(was_cancelled=True)),
    )
    assert now.sent_back == {2}


def test_a_question_is_moot_once_its_image_is_boxed_or_gone():
    questions = [question(10 + i, Kind.YES_NO, source=i) for i in (1, 2, 3)]
    work = read(task(1), task(2, annotation(rectangle("cat"))), *questions)
    assert work.moot_tasks(POLICY) == [12, 13]
    assert work.moot_tasks("toa detector") == [11, 12, 13]


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"updated_at": "1"}, 0),
        ({"updated_at": "3"}, 1),  # while the audit waited
        ({"updated_at": "5"}, 1),
        ({"ground_truth": True}, 1),
    ],
)
def test_ground_truth_and_edits_in_the_users_project_overrule_an_audit(fields, label):
    audit = Ask(Kind.BOXES, 1, (Box(XYXY, 1),), Purpose.AUDIT)
    now = state(
        task(1, annotation(rectangle("dog"), **fields)),
        work_task(2, audit, annotation(*work_box(0), updated_at="4"), created_at="2"),
    )
    assert [box.label for box in now.labels[1].drawn] == [label]


def copy_of(*result, **fields):
    return annotation(*result, import_id=copy_id(list(result)), updated_at="3", **fields)


def boxed(*annotations, until="2"):
    notes = Notes(copied=Copied(task=1, until=until))
    return work_task(9, Ask(Kind.BOXES, 1), *annotations, notes=notes, created_at="1")


COPY, DRAWN = copy_of(rectangle("cat")), annotation(*work_box(0), updated_at="2", lead_time=8)


@pytest.mark.parametrize(
    ("tasks", "labels", "seconds"),
    [
        ([task(1, COPY), boxed(DRAWN)], [0], 8),
        ([task(1, {**COPY, "result": [rectangle("dog")]}), boxed(DRAWN)], [1], 8),
        ([task(1), boxed(DRAWN)], None, 8),  # someone deleted the copy
        ([task(1), boxed(DRAWN, until="")], [0], 8),  # askbox did
        ([task(1), boxed({**DRAWN, "updated_at": "4"})], [0], 8),  # and then boxed it again
        ([task(1, COPY), boxed()], None, 0),  # someone deleted the original
        ([task(1, COPY)], [0], 0),  # the work task is gone
    ],
)
def test_a_copy_counts_once_and_follows_what_people_do(tasks, labels, seconds):
    found = read(*tasks)
    now = LoopState(["cat", "dog"], [1], found.answers, Settings(), overruled=found.overruled)
    assert ([box.label for box in now.labels[1].drawn] if now.labels else None) == labels
    assert now.seconds == seconds


def files(**digests):
    return {image_fingerprint(f"/{name[1:]}.jpg"): digest for name, digest in digests.items()}


@pytest.mark.parametrize("in_work", [True, False])
@pytest.mark.parametrize(
    ("digests", "unreadable", "image"),
    [
        (files(_1="old", _2="other"), (), 1),
        (files(_1="old", _2="old"), (), 1),
        (files(_1="new", _2="other"), (), None),
        (files(_1="other", _2="old"), (), 2),  # swapped
        (files(_1="old", _2="old"), (1,), 2),  # moved
        (files(_1="old"), (1,), 1),
        ({}, (), 1),
    ],
)
def test_an_answer_belongs_to_pixels(in_work, digests, unreadable, image):
    given = annotation(*(work_box(0) if in_work else [rectangle("cat")]))
    tasks = [task(1), task(2), work_task(9, Ask(Kind.BOXES, 1), given, digest="old")]
    contents = Contents(digests, {version_of(given): "old"}, unreadable)
    found = read(*(tasks if in_work else [task(1, given), task(2)]), contents=contents)
    assert list(found.labels) == ([image] if image else [])
    assert list(found.problems) == ([] if image == 1 else [1])


def test_an_answer_is_set_aside_if_the_file_changed_while_its_task_waited():
    given = annotation(*work_box(0))
    contents = Contents(files(_1="other", _2="old"), {version_of(given): "other"})
    waited = work_task(9, Ask(Kind.BOXES, 1), given, digest="old")
    assert read(task(1), task(2), waited, contents=contents).labels == {}


def test_a_follow_up_of_0_2_0_outlives_its_clicked_task():
    marker = {
        "format": 2,
        "kind": "boxes",
        "source_task": 1,
        "source_image": image_fingerprint("/1.jpg"),
    }
    follow_up = task(5, annotation(rectangle("dog")), data={"image": "/1.jpg", "askbox": marker})
    assert [box.label for box in read(follow_up).labels[5].drawn] == [1]
    assert list(read(task(1), follow_up).labels) == [1]


def test_a_click_without_a_class_never_exports_the_models_guess():
    point = {"id": "p", "from_name": POINT, "value": {"x": 30, "y": 40, "width": 1}}
    now = state(task(1), work_task(2, Ask(Kind.BOXES, 1), annotation(*CLICK_MODE, point)))
    image = merged(now, 1, [Box(XYXY, 1, 0.9)])
    assert (image.state, image.boxes) == ("partial", [])


def test_a_copied_answer_keeps_its_picture_whatever_is_stamped_later():
    given = annotation(*work_box(0), updated_at="2")
    contents = Contents(files(_1="other", _2="old"), {version_of(given): "other"})
    notes = Notes(copied=Copied(task=2, until="2"))
    copied = work_task(9, Ask(Kind.BOXES, 1), given, digest="old", notes=notes)
    assert list(read(task(1), task(2, COPY), copied, contents=contents).labels) == [2]


def test_an_empty_answer_beats_a_marked_one_only_as_ground_truth():
    cat, empty = annotation(rectangle("cat")), [annotation(), annotation()]
    assert state(task(1, cat, *empty)).state_of(1) == "boxed"
    assert state(task(1, cat), task(2, *empty, data=task(1)["data"])).state_of(1) == "boxed"
    assert state(task(1, cat, annotation(ground_truth=True))).state_of(1) == "empty"
    unreadable = task(2, annotation(rectangle("cat", x=None)), data=task(1)["data"])
    assert list(read(task(1, *empty), unreadable).problems) == [1]


def test_a_validation_task_says_so_itself_and_waits_until_its_image_is_complete():
    ask = Ask(Kind.BOXES, 1, purpose=Purpose.VALIDATE)
    (answer,) = read(task(1), work_task(9, ask, annotation(*work_box(0)))).answers
    assert (answer.purpose, answer.predrawn) == (Purpose.VALIDATE, 0)
    waiting = read(task(1), work_task(9, ask))
    assert (waiting.pending, waiting.moot_tasks(POLICY)) == ({9: ask}, [])
    assert read(task(1, annotation(rectangle("cat"))), work_task(9, ask)).moot_tasks(POLICY) == [9]


def test_a_work_task_of_format_3_is_read_as_it_was():
    answered = work_task(9, Ask(Kind.BOXES, 1), annotation(*work_box(0)))
    expected = read(task(1), answered).answers
    answered["data"]["askbox"]["format"] = 3
    found = read(task(1), answered)
    assert (found.answers, list(found.work)) == (expected, [9])
