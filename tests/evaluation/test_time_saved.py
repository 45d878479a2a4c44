from dataclasses import replace

import pytest

from askbox.core.answers import Answer, Box, Click, Kind, Purpose
from askbox.core.costs import Costs
from askbox.core.labels import ProjectLabels
from askbox.core.settings import Settings
from askbox.evaluation.time_saved import time_saved

COSTS = Costs(draw=10, check=1, yes_no=2, pick=3, click=4, scan=5)
A, B = Box((0, 0, 0.4, 0.4), 0), Box((0.5, 0.5, 1, 1), 0)
DRAWN = Answer(Kind.BOXES, 1, (A, B), seconds=1)
CORRECTED = Answer(Kind.BOXES, 1, (A, B), predrawn=3, accepted=1, undrawn=(A,))
YES = Answer(Kind.YES_NO, 1, (A,))
CLICKED = Answer(Kind.CLICKS, 1, clicks=(Click((0.2, 0.2), 0), Click((0.7, 0.7), 0)))
AUDIT = Answer(Kind.BOXES, 1, (A, B), predrawn=2, undrawn=(A, B), purpose=Purpose.AUDIT)


@pytest.mark.parametrize(
    ("answers", "boxes", "seconds", "unchecked"),
    [
        ([], 0, 0, 0),
        ([DRAWN, replace(DRAWN, image=2), DRAWN], 0, 0, 0),
        ([replace(CORRECTED, is_imported=True)], 0, 0, 0),
        ([CORRECTED], 1, 10 - 3, 0),
        ([YES, YES, Answer(Kind.CLASS, 1, (A,))], 1, 10 - 2 - 2 - 3, 0),
        ([Answer(Kind.YES_NO, 1, denied=(A,))], 0, -2, 0),
        ([YES, DRAWN], 0, -2, 0),
        ([YES, CORRECTED], 1, 10 - 2 - 3, 0),
        ([CLICKED], 0, 0, 2),
        ([CLICKED, YES], 1, 10 - 2 - (5 + 2 * 4), 1),
        ([DRAWN, AUDIT], 0, -(5 + 2), 0),
    ],
)
def test_only_a_box_that_nobody_drew_saves_time_and_only_once(answers, boxes, seconds, unchecked):
    saved = time_saved(ProjectLabels(["a"], [1, 2], answers, Settings()), COSTS)
    assert (saved.boxes, saved.unchecked_clicks) == (boxes, unchecked)
    assert 3600 * saved.hours == pytest.approx(seconds)
