"""Box every object of an image, or correct the boxes that the model drew."""

import re
from dataclasses import replace

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Box, Click, Kind, Purpose
from askbox.core.costs import Costs
from askbox.questions.interface import Interface
from askbox.questions.page import Element, Page, Pictures, every_class
from askbox.questions.results import Json, fraction
from askbox.questions.shapes import read_boxes

MODE = Kind.BOXES.value
SMART_POINT = "askbox_smart_point"
PREDRAWN_ID = "askbox-{index}-of-{count}"  # a kept box then tells how many were offered
PREDRAWN = re.compile(PREDRAWN_ID.format(index=r"\d+", count=r"(\d{1,5})"))


def template(interface: Interface) -> Element:
    """The heading above the project's own tools."""
    text = f"Box every {every_class(interface)} tightly, and fix or delete any wrong box."
    return E.Header(value=text, size="4")


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    return Page()


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    ids = (PREDRAWN_ID.format(index=i, count=len(ask.boxes)) for i in range(len(ask.boxes)))
    return [
        item for box, i in zip(ask.boxes, ids, strict=True) for item in rectangle(box, i, interface)
    ]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    boxes, predrawn, accepted = [], 0, 0
    for box, shape in read_boxes(result, interface):
        boxes.append(box)
        if offered := PREDRAWN.fullmatch(str(shape.get("id"))):
            predrawn = int(offered[1])
            accepted += shape.get("origin", "prediction") == "prediction"
    answer = Answer(Kind.BOXES, ask.image, tuple(boxes), predrawn=predrawn, accepted=accepted)
    if ask.purpose is Purpose.AUDIT:
        answer = replace(answer, purpose=ask.purpose, audited=ask.boxes)
    return [answer]


def price(answer: Answer, costs: Costs) -> float:
    return seconds(costs, len(answer.boxes), answer.predrawn, answer.accepted)


def seconds(costs: Costs, objects: float, predrawn: float = 0, accepted: float = 0) -> float:
    """Each pre-drawn box is checked, and each object left without a right box is drawn."""
    return costs.scan + predrawn * costs.check + (objects - accepted) * costs.draw


def rectangle(box: Box, region_id: str, interface: Interface) -> list[Json]:
    x0, y0, x1, y1 = (100 * value for value in box.xyxy)
    geometry = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
    labels = [] if box.label is None else [interface.classes[box.label]]
    common = {"id": region_id, "to_name": interface.image, "score": round(box.score, 3)}
    if interface.box_control == interface.label_control:
        value = {**geometry, "rectanglelabels": labels}
        return [
            {
                **common,
                "from_name": interface.box_control,
                "type": "rectanglelabels",
                "value": value,
            }
        ]
    return [
        {**common, "from_name": interface.box_control, "type": "rectangle", "value": geometry},
        {
            **common,
            "from_name": interface.label_control,
            "type": "labels",
            "value": {**geometry, "labels": labels},
        },
    ]


def clicked_point(result: list[Json], interface: Interface) -> Click | None:
    """From Auto-Annotation's request: the latest point, with the class that was selected."""
    points = [item for item in result if item["type"].startswith("keypoint")]
    if not points:
        return None
    values = [item["value"] for item in result if item.get("id") == points[-1].get("id")]
    chosen = [
        name for value in values for key in value if key.endswith("labels") for name in value[key]
    ]
    label = next((interface.classes.index(n) for n in chosen if n in interface.classes), None)
    return Click((fraction(points[-1]["value"]["x"]), fraction(points[-1]["value"]["y"])), label)
