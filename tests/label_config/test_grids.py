"""Grids and shortlists, from the queue to their tasks and back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from askbox.core.answers import Ask, Box, Kind, Purpose
from askbox.label_config.interface import parse
from askbox.label_config.user_config import new_config
from askbox.questions import crops
from askbox.questions.grid import GRID as GRID_TAG
from askbox.questions.grid import TILE, in_grids
from askbox.questions.kinds import prediction_result
from askbox.questions.pick_class import CLASS, OPTION
from tests.label_config.examples import (
    CLASSES,
    INTERFACE,
    XYXY,
    annotation,
    choice,
    read,
    task,
    work_box,
    work_task,
)

TILES = tuple(Ask(Kind.YES_NO, image, (Box(XYXY, 1),)) for image in (1, 2, 3))
GRID = Ask(Kind.YES_NO, 1, tiles=TILES)
GRID_MODE = prediction_result(GRID, INTERFACE)


def wrong(*places):
    return {"from_name": GRID_TAG, "value": {"choices": list(map(TILE.format, places))}}


def answered(ask, *annotations, images=(1, 2, 3)):
    return read(*map(task, images), work_task(9, ask, *annotations))


@given(
    st.lists(
        st.tuples(st.sampled_from([*Kind, *[Kind.YES_NO] * 20]), st.integers(0, 1)), max_size=60
    )
)
def test_grids_hold_every_question_once_and_pass_no_image(entries):
    asks = [Ask(kind, i, (Box(XYXY, label),)) for i, (kind, label) in enumerate(entries)]
    pages = in_grids(asks)
    parts = [part for page in pages for part in page.parts]
    assert sorted(parts, key=lambda ask: ask.image) == asks
    assert all(parts[i] == ask for i, ask in enumerate(asks) if not ask.kind.is_question)
    for page in pages:
        assert len(page.tiles) in (0, *range(3, 13))
        assert len({(part.kind, part.boxes[0].label) for part in page.parts}) == 1


def test_a_long_run_fills_whole_grids():
    assert [len(page.parts) for page in in_grids(TILES[:1] * 26)] == [12, 12, 1, 1]


def test_the_clicked_tiles_are_the_noes_and_share_the_time():
    work = answered(GRID, annotation(*GRID_MODE, wrong(1, 7), lead_time=6))
    assert [(a.image, bool(a.boxes), a.seconds) for a in work.answers] == [
        (1, True, 2),
        (2, False, 2),
        (3, True, 2),
    ]


@pytest.mark.parametrize("given", [annotation(*GRID_MODE, was_cancelled=True), annotation()])
def test_a_grid_that_was_skipped_or_never_shown_as_one_confirms_nothing(given):
    work = answered(GRID, given)
    assert (work.answers, work.skipped) == ([], list(TILES))


def test_a_deleted_image_costs_a_grid_only_its_own_tile():
    work = answered(GRID, annotation(*GRID_MODE), images=(2, 3))
    assert [answer.image for answer in work.answers] == [2, 3]


def test_each_tile_goes_by_the_majority():
    votes = [annotation(*GRID_MODE, wrong(*places)) for places in ([0], [0, 1], [1, 2])]
    work = answered(GRID, *votes)
    assert {each.image: bool(each.boxes) for each in work.answers} == {1: False, 2: False, 3: True}
    assert len(work.overruled) == 6


def test_a_shortlist_is_read_by_its_stored_names():
    ask = Ask(Kind.CLASS, 1, (Box(XYXY, 0),), Purpose.SECOND_LOOK, shortlist=(1, 0))
    tasks = task(1), work_task(9, ask, annotation(choice(CLASS, OPTION.format(0))))

    def answers(*names):
        config = new_config(names)
        return read(*tasks, classes=CLASSES.following(parse(config), ""), config=config).answers

    (answer,) = answers("dog", "cat")
    assert (answer.boxes[0].label, answer.purpose) == (0, Purpose.SECOND_LOOK)  # still the dog
    assert answers("cat") == []


def test_an_audit_remembers_what_it_showed():
    shown = (Box(XYXY, 0), Box((0, 0, 0.1, 0.1), 1))
    (answer,) = answered(Ask(Kind.BOXES, 1, shown, Purpose.AUDIT), annotation(*work_box(0))).answers
    assert (answer.audited, len(answer.boxes)) == (shown, 1)


@pytest.mark.parametrize("style", [(), (crops.TILE_WH, crops.TILE_CONTEXT)])
def test_a_tiny_object_in_a_huge_image_is_plain_to_see(style):
    picture = Image.new("RGB", (4000, 3000))
    picture.paste("blue", (1000, 1500, 1015, 1515))
    crop = crops.crop_around(picture, (0.25, 0.5, 1015 / 4000, 1515 / 3000), *style)
    assert (np.asarray(crop)[..., 2] > 128).sum() > 80 * 80
