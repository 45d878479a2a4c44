"""A click, a yes/no, a class and a grid task, as version 0.2.0 made and stored them."""

import json
from pathlib import Path

from askbox.core.answers import Ask, Box, Kind

TASKS = json.loads(Path(__file__).with_name("answers_0_2_0.json").read_text())
CLASSES = ["circle", "square", "triangle"]

_BOXES = (Box((0.1, 0.1, 0.4, 0.4), 0),)
ASKS = [
    Ask(Kind.CLICKS, 1),
    Ask(Kind.YES_NO, 1, _BOXES),
    Ask(Kind.CLASS, 1, _BOXES, shortlist=(0, 1, 2)),
    Ask(Kind.YES_NO, 1, tiles=(Ask(Kind.YES_NO, 1, _BOXES),) * 6),
]
# For each answer, the classes of the objects that it marks or confirms.
ENTERED = [[[0, 1]], [[0]], [[1]], [[0], [0], [], [0], [0], []]]


def marked(answers):
    return [[each.label for each in (*answer.boxes, *answer.clicks)] for answer in answers]
