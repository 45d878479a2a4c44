"""Reading an annotation's result as an Answer."""

import math
import re
from collections import defaultdict

from askbox.answers import Answer, Ask, Box, Click, Kind, Xyxy
from askbox.label_config import interface as names
from askbox.label_config.interface import Interface
from askbox.label_config.predictions import PREDRAWN_ID, Json

PREDRAWN = re.compile(PREDRAWN_ID.format(index=r"\d+", count=r"(\d{1,5})"))


def read_image_answer(result: list[Json], image: int, interface: Interface) -> Answer:
    """From a box or click task. Raises ValueError, KeyError or TypeError on a malformed result."""
    labels = {name: index for index, name in enumerate(interface.classes)}
    regions: dict[object, dict[str, Json]] = defaultdict(dict)  # a shape and its label share an id
    for position, item in enumerate(result):
        key, control = item.get("id", position), item.get("from_name", "")
        if control in regions[key]:  # imported results may give unrelated boxes one id
            key = (key, position)
        regions[key][control] = item

    def label_of(region: dict[str, Json], control: str) -> int | None:
        value = region[control]["value"] if control in region else {}
        chosen = value.get("rectanglelabels") or value.get("labels") or [None]
        return labels.get(chosen[0])

    boxes, clicks, predrawn, accepted = [], [], 0, 0
    for region in regions.values():
        shape = region.get(interface.box_control) or region.get(interface.label_control)
        # A Labels tag may also serve points, which have a width but no height.
        if shape and "height" in shape["value"] and (xyxy := _bounds(shape)):
            boxes.append(Box(xyxy, label_of(region, interface.label_control)))
            if offered := PREDRAWN.fullmatch(str(shape.get("id"))):
                predrawn = int(offered[1])
                accepted += shape.get("origin", "prediction") == "prediction"
        elif point := region.get(names.POINT) or region.get(names.POINT_LABEL):
            xy = _fraction(point["value"]["x"]), _fraction(point["value"]["y"])
            clicks.append(Click(xy, label_of(region, names.POINT_LABEL)))
    if not boxes and (clicks or _choice(result, names.MODE) == Kind.CLICKS):
        return Answer(Kind.CLICKS, image, clicks=tuple(clicks))
    return Answer(Kind.BOXES, image, tuple(boxes), predrawn=predrawn, accepted=accepted)


def read_question_answer(result: list[Json], ask: Ask, interface: Interface) -> Answer | None:
    """None when the annotation holds no answer that today's classes can use."""
    (box,) = ask.boxes
    if ask.kind is Kind.YES_NO:
        choice = _choice(result, names.YES_NO)
        if box.label is None or choice not in (names.YES, names.NO):
            return None
        label, confirmed = box.label, choice == names.YES
    elif (choice := _choice(result, names.CLASS)) in interface.classes:
        label, confirmed = interface.classes.index(str(choice)), True
    elif choice == names.NOTHING:
        return Answer(ask.kind, ask.image, denied=(Box(box.xyxy, None),))
    else:
        return None
    judged = (Box(box.xyxy, label),)
    return (
        Answer(ask.kind, ask.image, boxes=judged)
        if confirmed
        else Answer(ask.kind, ask.image, denied=judged)
    )


def _choice(result: list[Json], control: str) -> str | None:
    chosen = [
        c for item in result if item.get("from_name") == control for c in item["value"]["choices"]
    ]
    return chosen[0] if chosen else None


def _bounds(shape: Json) -> Xyxy | None:
    """The upright box around a rectangle, cut to the image; None if nothing is left of it."""
    value = shape["value"]
    x, y, width, height = (float(value[key]) for key in ("x", "y", "width", "height"))
    # A rectangle turns clockwise about its first corner, in pixels and not in percent.
    aspect = (shape.get("original_width") or 1) / (shape.get("original_height") or 1)
    angle = math.radians(value.get("rotation") or 0)
    cos, sin = math.cos(angle), math.sin(angle)
    offsets = [(0, 0), (width, 0), (0, height), (width, height)]
    xs = [_fraction(x + dx * cos - dy * sin / aspect) for dx, dy in offsets]
    ys = [_fraction(y + dx * sin * aspect + dy * cos) for dx, dy in offsets]
    return (min(xs), min(ys), max(xs), max(ys)) if min(xs) < max(xs) and min(ys) < max(ys) else None


def _fraction(percent: float) -> float:
    if not math.isfinite(percent):
        raise ValueError("a coordinate is not a number")
    return min(max(percent / 100, 0.0), 1.0)
