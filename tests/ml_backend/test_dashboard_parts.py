import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from askbox.core.answers import Ask, Box, Kind, Purpose
from askbox.evaluation.diagnosis import Diagnosis
from askbox.ml_backend.service.thumbnails import CROP_WH, TRUTH_COLOUR, Thumbnail
from askbox.ml_backend.web.dashboard.classes import queued_work
from askbox.ml_backend.web.dashboard.confusion import Confusion
from askbox.ml_backend.web.dashboard.report import as_csv

spans = st.lists(st.integers(0, 1000), min_size=2, max_size=2, unique=True).map(sorted)


@given(st.tuples(st.integers(1, 900), st.integers(1, 900)), spans, spans)
def test_a_crop_shows_the_whole_outline_of_its_box(size_wh, xs, ys):
    xyxy = tuple(value / 1000 for value in (xs[0], ys[0], xs[1], ys[1]))
    crop = Thumbnail(1, "", truth=xyxy).drawn_from(Image.new("RGB", size_wh, "white"))
    assert crop.size == CROP_WH
    outline = (np.asarray(crop) == ImageColor.getrgb(TRUTH_COLOUR)).all(-1)
    rows, columns = np.nonzero(outline)
    inside = outline[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert inside[[0, -1]].all() and inside[:, [0, -1]].all()


def test_text_stays_text_in_a_spreadsheet():
    risky = ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\t=1", "007", "1-2", "TRUE"]
    plain = ["cat", "Ähre", 'a,"b";=c\n=d', ""]
    content = as_csv([risky, plain, [-3, 0.123456, None]]).decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(content, newline=""))) == [
        [f"'{each}" for each in risky],
        plain,
        ["-3", "0.1235", ""],
    ]


def test_precision_and_recall_follow_the_matrix():
    cells = [(0, 0, 6), (0, 1, 1), (0, None, 1), (None, 0, 4), (2, None, 1)]
    confusion = Confusion.of(Diagnosis(confusion=cells))
    assert [confusion.precision(label) for label in range(3)] == [60, 0, None]
    assert [confusion.recall(label) for label in range(3)] == [75, None, 0]
    assert confusion.commonest_mistakes(1) == [((None, 0), 4)]


def test_queued_work_is_counted_for_each_class():
    box = Box((0, 0, 1, 1), 0)
    question = Ask(Kind.YES_NO, 1, (box,))
    asks = [
        Ask(Kind.YES_NO, 1, tiles=(question,) * 3),
        Ask(Kind.CLASS, 2, (box,), Purpose.SECOND_LOOK, (0, 1)),
        Ask(Kind.BOXES, 3, (box, box)),
        Ask(Kind.CLICKS, 4),
        Ask(Kind.CLICKS, 5),
    ]
    assert queued_work(asks, {3: [0], 4: [1]}) == {
        0: ["3 yes/no questions", "1 second look", "1 image of it to box"],
        1: ["1 image of it to click"],
    }
