"""Run by askbox 0.2.0 itself: connects a project, and answers every kind of task in it.

python old_project.py PROJECT POOL OUT
"""

import sys
from dataclasses import replace
from pathlib import Path

from askbox.answers import Ask, Kind, Purpose
from askbox.exports.writing import Choices, write_dataset
from askbox.label_config.templates import with_classes
from askbox.ml_backend.adoption import connect
from askbox.ml_backend.export import source_of
from askbox.ml_backend.publish import publish
from askbox.ml_backend.queue import Version

from askbox.cli.common import open_project
from askbox.simulation.dataset import Split
from benchmarks.api_annotator import ApiAnnotator, colleague

project, truth = open_project(int(sys.argv[1])), Split.load(Path(sys.argv[2]))
connect(project, None)
project.update(label_config=with_classes(project.fields["label_config"], ["arrow"]))
project.change_settings({"gamma": 0.3, "mirror": False, "segmenter": "off", "proposer": "off"})
admin, other = (ApiAnnotator(project, truth, user=u) for u in (None, colleague(project.studio)))
ids = list(project.work.urls)
boxes = dict(zip(ids, (tuple(each) for each in truth.objects.values()), strict=False))


def ask_and_answer(number, asks, clicked=()):
    project.sync()
    publish(project, asks, Version(number), clicked=clicked)
    for turn, person in zip(range(len(asks)), [admin, other] * len(asks), strict=False):
        served = person.next()
        if served is None or served.prediction is None:
            break
        person.skip(served) if (number, turn) == (2, 2) else person.submit(served)


ask_and_answer(1, [Ask(Kind.BOXES if i in ids[:3] else Kind.CLICKS, i) for i in ids[:6]])
wrong = replace(boxes[ids[7]][0], label=(boxes[ids[7]][0].label + 1) % 3)
ask_and_answer(
    2,
    [
        Ask(Kind.BOXES, ids[3], boxes[ids[3]][:1]),
        Ask(Kind.BOXES, ids[0], boxes[ids[0]], Purpose.AUDIT),
        Ask(Kind.CLASS, ids[6], boxes[ids[6]][1:2], shortlist=(0, 1, 2)),
        Ask(Kind.CLASS, ids[6], boxes[ids[6]][:1], shortlist=(0, 1, 2)),
        Ask(Kind.YES_NO, ids[7], (wrong,)),
    ],
    clicked={ids[3]},
)
tiles = [Ask(Kind.YES_NO, i, (replace(boxes[i][0], label=0),)) for i in ids[8:12]]
project.sync()
publish(project, [*tiles, Ask(Kind.YES_NO, ids[12], (replace(wrong, label=1),))], Version(3))
admin.submit(admin.next())
write_dataset(source_of(project), Path(sys.argv[3]), Choices(partial=True))
