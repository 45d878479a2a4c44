"""Reading the shapes of an annotation as boxes."""

import math

from askbox.core.answers import Box, Xyxy
from askbox.questions.interface import Interface
from askbox.questions.results import Json, fraction, label_of, regions


def read_boxes(result: list[Json], interface: Interface) -> list[tuple[Box, Json]]:
    """Each box, with the result that holds its shape."""
    boxes = []
    for region in regions(result):
        shape = region.get(interface.box_control) or region.get(interface.label_control)
        # A Labels tag may also serve points, which have a width but no height.
        if shape and "height" in shape["value"] and (xyxy := _bounds(shape)):
            boxes.append((Box(xyxy, label_of(region, interface.label_control, interface)), shape))
    return boxes


def _bounds(shape: Json) -> Xyxy | None:
    """The upright box around a rectangle, cut to the image; None if nothing is left of it."""
    value = shape["value"]
    x, y, width, height = (float(value[key]) for key in ("x", "y", "width", "height"))
    # A rectangle turns clockwise about its first corner, in pixels and not in percent.
    aspect = (shape.get("original_width") or 1) / (shape.get("original_height") or 1)
    angle = math.radians(float(value.get("rotation") or 0))
    cos, sin = math.cos(angle), math.sin(angle)
    offsets = [(0, 0), (width, 0), (0, height), (width, height)]
    xs = [fraction(x + dx * cos - dy * sin / aspect) for dx, dy in offsets]
    ys = [fraction(y + dx * sin * aspect + dy * cos) for dx, dy in offsets]
    return (min(xs), min(ys), max(xs), max(ys)) if min(xs) < max(xs) and min(ys) < max(ys) else None
