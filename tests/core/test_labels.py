"""Merging the answers about an image."""

from askbox.core.answers import Answer, Box, Kind, Purpose
from askbox.core.labels import ProjectLabels, merge_answers
from askbox.core.settings import Settings

DRAWN, OFFERED = Box((0.1, 0.1, 0.3, 0.3), 0), Box((0.5, 0.5, 0.9, 0.9), 1)
FIRST = Answer(Kind.BOXES, 1, (DRAWN, OFFERED), undrawn=(OFFERED,))


def test_an_audit_that_accepts_a_drawn_box_leaves_it_drawn():
    shown = Box((0.1, 0.1, 0.3, 0.30000001), 0), OFFERED
    audit = Answer(Kind.BOXES, 1, shown, purpose=Purpose.AUDIT, undrawn=shown)
    assert merge_answers([FIRST, audit])[1].confirmed == [OFFERED]


def test_an_accepted_box_stays_confirmed_under_another_class():
    relabelled = Box(OFFERED.xyxy, 0)
    second_look = Answer(Kind.CLASS, 1, (relabelled,), purpose=Purpose.SECOND_LOOK)
    labels = merge_answers([FIRST, second_look])[1]
    assert (labels.by_hand, labels.confirmed) == ([DRAWN], [relabelled])


def test_a_project_that_is_one_group_is_cut_into_stretches_for_validation():
    answers = [Answer(Kind.BOXES, image) for image in (1, 2, 50, 99)]

    def groups(images):
        project = ProjectLabels(
            ["a"], images, answers, Settings(), groups=dict.fromkeys(range(100), "clip")
        )
        return [each.group for each in project.labels.values()]

    first, neighbour, *others = groups(range(100))
    assert first == neighbour and len({first, *others}) == 3
    assert groups(range(101)) == ["clip"] * 4
