"""Box every object of an image, or correct the boxes that the model drew."""

import re
from dataclasses import replace

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Box, Click, Kind, Purpose
from askbox.core.costs import Costs
from askbox.questions import class_picker, clicks
from askbox.questions.interface import Interface
from askbox.questions.page import Element, Page, Pictures, every_class, heading
from askbox.questions.results import Json, regions
from askbox.questions.shapes import read_boxes

MODE = Kind.BOXES.value
BOX, SMART_POINT = "askbox_box", "askbox_smart_point"  # the work project's tools
STROKE = "3"  # pixels
PREDRAWN_ID = "askbox-{index}-of-{count}"  # a kept box then tells how many were offered
PREDRAWN = re.compile(PREDRAWN_ID.format(index=r"\d+", count=r"(\d{1,5})"))

# The class keys do nothing while Auto-Annotation's switches have the focus. Hiding one for an
# instant after a click takes the focus away.
STYLE = """
.lsf-bottombar input[type=checkbox]:focus:not(:focus-visible, :active) { visibility: hidden }
"""


def template(interface: Interface) -> Element:
    """The heading and the tools. The class buttons and the image keep the user's layout."""
    verb = "Box" if len(interface.labels) == 1 else "Pick a class, then box"
    return E.View(
        E.Style(STYLE),
        heading(f"{verb} every {every_class(interface)} tightly. Fix any wrong box."),
        # A smart Rectangle's boxes would count as prompts, which the editor deletes after use.
        E.Rectangle(name=BOX, toName=interface.image, strokeWidth=STROKE, smart="false"),
        E.KeyPoint(name=SMART_POINT, toName=interface.image, strokeWidth="6", smartOnly="true"),
    )


def labels(interface: Interface) -> Element:
    """The class buttons, which also decide how a box with a class looks."""
    return class_picker.labels(
        interface,
        interface.label_control,
        interface.image,
        "html",
        "maxusages",
        strokeWidth=STROKE,
        opacity="0.1",
    )


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    return Page()


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    ids = (PREDRAWN_ID.format(index=i, count=len(ask.boxes)) for i in range(len(ask.boxes)))
    return [
        item for box, i in zip(ask.boxes, ids, strict=True) for item in rectangle(box, i, interface)
    ]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    boxes, undrawn, predrawn, accepted = [], [], 0, 0
    for box, shape in marked_boxes(result, interface):
        boxes.append(box)
        offered = PREDRAWN.fullmatch(str(shape.get("id")))
        is_untouched = shape.get("origin", offered and "prediction") == "prediction"
        if is_untouched:
            undrawn.append(box)
        if offered:
            predrawn, accepted = int(offered[1]), accepted + is_untouched
    answer = Answer(
        Kind.BOXES,
        ask.image,
        tuple(boxes),
        predrawn=predrawn,
        accepted=accepted,
        undrawn=tuple(undrawn),
    )
    if ask.purpose in (Purpose.AUDIT, Purpose.VALIDATE):
        answer = replace(answer, purpose=ask.purpose, audited=ask.boxes)
    return [answer]


def marked_boxes(result: list[Json], interface: Interface) -> list[tuple[Box, Json]]:
    """As `read_boxes`, less the slips that the work project's tools allow.

    There, a box with several classes has none. The selected class also lands on the shapes of the
    user's other tools, where nobody meant it, and Auto-Annotation can leave its point behind.
    """
    if interface.box_control != BOX:
        return read_boxes(result, interface)
    kept: list[Json] = []
    for region in (each for each in regions(result) if SMART_POINT not in each):
        label = region.pop(interface.label_control, None)
        kept += region.values()
        if label and BOX in region and class_picker.only_class(label, interface) is not None:
            kept.append(label)
    return read_boxes(kept, interface)


def price(answer: Answer, costs: Costs) -> float:
    return seconds(costs, len(answer.boxes), answer.predrawn, answer.accepted, answer.relabelled)


def seconds(
    costs: Costs, objects: float, predrawn: float = 0, accepted: float = 0, relabelled: float = 0
) -> float:
    """A check for each pre-drawn box, a pick for each wrong class, and the other objects drawn."""
    drawn = objects - accepted - relabelled
    return costs.scan + predrawn * costs.check + relabelled * costs.pick + drawn * costs.draw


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


def clicked_points(result: list[Json], interface: Interface) -> dict[str, Click]:
    """From Auto-Annotation's request: each point by its id, with the class that was selected.

    The reply needs a box for each, since the editor drops its earlier suggestions for the new ones.
    """
    points = clicks.read_points(result, SMART_POINT, interface.label_control, interface)
    return {str(point.get("id")): click for click, point in points}


def suggestion(box: Box, point_id: str, interface: Interface) -> list[Json]:
    """The results that answer one Auto-Annotation point. A second answer replaces the first."""
    return rectangle(box, f"box-{point_id}", interface)
