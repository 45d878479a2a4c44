"""Reading an annotation's result as an Answer."""

import math
import re
from collections import defaultdict
from dataclasses import replace

from askbox.answers import Answer, Ask, Box, Click, Kind, Purpose, Xyxy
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


def read_answers(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    """One for each of the task's parts; None where today's classes can make nothing of it."""
    if not ask.kind.is_question:
        answer = read_image_answer(result, ask.image, interface)
        if ask.purpose is Purpose.AUDIT:
            answer = replace(answer, purpose=ask.purpose, audited=ask.boxes)
        return [answer]
    if not ask.tiles:
        control = names.YES_NO if ask.kind is Kind.YES_NO else names.CLASS
        return [_verdict(_choice(result, control), ask, interface)]
    if _choice(result, names.MODE) != names.GRID_MODE:  # nobody saw it as a grid
        return [None] * len(ask.tiles)
    wrong = _choices(result, names.GRID)
    return [
        _verdict(names.NO if names.TILE.format(place) in wrong else names.YES, tile, interface)
        for place, tile in enumerate(ask.tiles)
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
    return Click((_fraction(points[-1]["value"]["x"]), _fraction(points[-1]["value"]["y"])), label)


def _verdict(choice: str | None, ask: Ask, interface: Interface) -> Answer | None:
    (box,) = ask.boxes
    if ask.kind is Kind.YES_NO:
        label, confirmed = box.label, choice == names.YES
        if label is None or choice not in (names.YES, names.NO):
            return None
    else:
        labels = {name: label for label, name in enumerate(interface.classes)}
        labels |= {
            names.OPTION.format(i): each for i, each in enumerate(ask.shortlist) if each >= 0
        }
        label = labels.get(choice or "")
        confirmed = label is not None
        if not confirmed and choice != names.NOTHING:
            return None
    judged, answer = (Box(box.xyxy, label),), Answer(ask.kind, ask.image, purpose=ask.purpose)
    return replace(answer, boxes=judged) if confirmed else replace(answer, denied=judged)


def _choices(result: list[Json], control: str) -> list[str]:
    return [
        c for item in result if item.get("from_name") == control for c in item["value"]["choices"]
    ]


def _choice(result: list[Json], control: str) -> str | None:
    return next(iter(_choices(result, control)), None)


def _bounds(shape: Json) -> Xyxy | None:
    """The upright box around a rectangle, cut to the image; None if nothing is left of it."""
    value = shape["value"]
    x, y, width, height = (float(value[key]) for key in ("x", "y", "width", "height"))
    # A rectangle turns clockwise about its first corner, in pixels and not in percent.
    aspect = (shape.get("original_width") or 1) / (shape.get("original_height") or 1)
    angle = math.radians(float(value.get("rotation") or 0))
    cos, sin = math.cos(angle), math.sin(angle)
    offsets = [(0, 0), (width, 0), (0, height), (width, height)]
    xs = [_fraction(x + dx * cos - dy * sin / aspect) for dx, dy in offsets]
    ys = [_fraction(y + dx * sin * aspect + dy * cos) for dx, dy in offsets]
    return (min(xs), min(ys), max(xs), max(ys)) if min(xs) < max(xs) and min(ys) < max(ys) else None


def _fraction(percent: float) -> float:
    if not math.isfinite(percent := float(percent)):
        raise ValueError("a coordinate is not a number")
    return min(max(percent / 100, 0.0), 1.0)
