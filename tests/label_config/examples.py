"""Tasks and annotations as Label Studio stores them."""

from itertools import count

from askbox.core.answers import Ask, Box, Kind
from askbox.core.settings import Settings
from askbox.label_config.classes import classes_of
from askbox.label_config.interface import parse, read_interface
from askbox.label_config.marker import Marker, Notes
from askbox.label_config.task_reading import read_tasks
from askbox.label_config.user_config import new_config
from askbox.label_config.work_config import BLANK, filled, work_interface
from askbox.questions import boxes
from askbox.questions.kinds import prediction_result
from askbox.selectors.state import LoopState

CONFIG = new_config(["cat", "dog"])
INTERFACE, CLASSES = read_interface(parse(CONFIG)), classes_of(parse(CONFIG))
WORK = work_interface(INTERFACE, CLASSES.keys)
POLICY = Settings().strategy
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


def work_box(label):
    return boxes.rectangle(Box(XYXY, label), f"r{next(_ids)}", WORK)


def work_task(number, ask, *annotations, digest=None, notes=None, created_at="", **marked):
    urls = {part.image: f"/{part.image}.jpg" for part in ask.parts}
    marker = Marker.of(ask, CLASSES.keys, urls, {ask.image: digest})
    picture = BLANK if ask.kind.is_question else None
    data = filled({"image": urls[ask.image]}, picture, "", (), INTERFACE)
    data["askbox"] = marker.stored(**{"policy": POLICY, **marked})
    meta = (notes or Notes()).stored()
    return {**task(number, *annotations, data=data), "meta": meta, "created_at": created_at}


def question(number, kind, *annotations, source=1):
    return work_task(number, Ask(kind, source, (Box(XYXY, 1),)), *annotations)


def read(*tasks, classes=CLASSES, config=CONFIG, contents=None):
    return read_tasks(tasks, read_interface(parse(config)), classes, contents)


def state(*tasks):
    found = read(*tasks)
    return LoopState(
        CLASSES.keys, list(found.urls), found.answers, Settings(), skipped=found.skipped
    )
