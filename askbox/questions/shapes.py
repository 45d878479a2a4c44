"""Reading the shapes of an annotation as boxes."""

import math
from typing import Any

from askbox.core.answers import Box, Xyxy
from askbox.questions.clicks import POINT, POINT_LABEL
from askbox.questions.interface import Interface
from askbox.questions.results import Json, Region, fraction, regions

MAX_OVERHANG = 0.5  # of the image; a shape that reaches further out is in other units
MIN_PIXELS = 0.999  # one pixel, less rounding; a box that is smaller both ways is in other units
NOUNS = {  # by a key that tells a result's geometry; the first that is present counts
    "points": "polygon",
    "radiusX": "ellipse",
    "rle": "mask",
    "imageDataURL": "mask",
    "vertices": "path",
    "height": "box",
    "x": "point",
}

Points = list[tuple[float, float]]  # in percent of the image's sides


def read_boxes(result: list[Json], interface: Interface) -> list[tuple[Box, Json]]:
    """Each box, with the result that holds its shape.

    A rectangle, polygon or ellipse of any tag on the image gives the upright box around it, once
    for each of its classes, or once with no label. A mark that gives no box raises ValueError with
    a sentence for the user, since the image would otherwise seem to lack that object.
    """
    boxes, points = [], []
    for number, region in enumerate(regions(result), start=1):
        shape = _shape(region, interface)
        if shape is None:
            continue
        noun, labels = _noun(shape, interface), _labels(region, interface)
        name = f"{noun} {shape.get('id') or number}"
        try:
            if noun == "point":
                points.append((name, _numbers(shape["value"], "x", "y"), labels != [None]))
            else:
                xyxy = cut_to_image(_bounds(_outline(shape, noun)), _size(shape))
                boxes += [(Box(xyxy, label), shape) for label in labels]
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
    for name, (x, y), has_class in points:
        # Beside boxes, a point of another class is a landmark, such as an eye.
        if not boxes or (has_class and not any(_holds(box.xyxy, x, y) for box, _ in boxes)):
            raise ValueError(f"{name} marks an object that has no box")
    return boxes


def cut_to_image(xyxy: Xyxy, size_wh: tuple[float, float] | None) -> Xyxy:
    """The part of a box, in fractions, that lies on an image of this size in pixels.

    A box that cannot be meant as it stands raises ValueError with the end of a sentence.
    """
    if not (xyxy[0] < xyxy[2] and xyxy[1] < xyxy[3]):
        raise ValueError("has no area")
    x0, y0, x1, y1 = (min(max(value, 0.0), 1.0) for value in xyxy)
    if x0 == x1 or y0 == y1:
        raise ValueError("lies outside the image")
    if min(xyxy) < -MAX_OVERHANG or max(xyxy) > 1 + MAX_OVERHANG:
        raise ValueError("reaches far outside the image")
    if size_wh and max((x1 - x0) * size_wh[0], (y1 - y0) * size_wh[1]) < MIN_PIXELS:
        raise ValueError("is smaller than a pixel")
    return x0, y0, x1, y1


def _shape(region: Region, interface: Interface) -> Json | None:
    """The result that holds the region's geometry, if the region is a mark on the image."""
    if POINT in region or POINT_LABEL in region:  # the answer to a click task
        return None
    if interface.box_control in region:
        return region[interface.box_control]
    for item in region.values():
        is_on_image = not interface.image or item.get("to_name") in (interface.image, None, "")
        if is_on_image and _noun(item, interface):
            return item
    return None


def _noun(item: Json, interface: Interface) -> str | None:
    if item.get("from_name") == interface.box_control or "rectangle" in item.get("type", ""):
        return "box"
    return next((noun for key, noun in NOUNS.items() if key in (item.get("value") or ())), None)


def _labels(region: Region, interface: Interface) -> list[int | None]:
    """The region's classes. Where the project's own tag has labelled it, no other tag counts."""
    own = region.get(interface.label_control)
    names = [
        name
        for item in ([own] if own else region.values())
        for key, chosen in (item.get("value") or {}).items()
        if key.endswith("labels")
        for name in ([chosen] if isinstance(chosen, str) else chosen or ())
    ]
    classes, titles = interface.classes, interface.titles
    known = {(classes if n in classes else titles).index(n) for n in names if n in classes + titles}
    return [*sorted(known)] or [None]


def _outline(shape: Json, noun: str | None) -> Points:
    """Points that reach as far in each direction as the shape does."""
    value = shape.get("value") or {}
    if noun == "polygon":
        return [(_number(x, "x"), _number(y, "y")) for x, y, *_ in value["points"] or ()]
    if noun not in ("box", "ellipse"):
        raise ValueError("cannot become a box; draw a box in its place")
    sides = ("width", "height") if noun == "box" else ("radiusX", "radiusY")
    x, y, across, down = _numbers(value, "x", "y", *sides)
    # A shape turns clockwise about (x, y), in pixels and not in percent.
    degrees = _number(value.get("rotation") or 0, "rotation")
    width, height = shape.get("original_width"), shape.get("original_height")
    if degrees % 180 and not (width and height):
        raise ValueError("is rotated, but does not give the image's size")
    aspect = (width or 1) / (height or 1)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    (ax, ay), (bx, by) = (across * cos, across * sin * aspect), (-down * sin / aspect, down * cos)
    if noun == "box":
        return [(x, y), (x + ax, y + ay), (x + bx, y + by), (x + ax + bx, y + ay + by)]
    dx, dy = math.hypot(ax, bx), math.hypot(ay, by)
    return [(x - dx, y - dy), (x + dx, y + dy)]


def _bounds(outline: Points) -> Xyxy:
    """The upright box around the points, in fractions."""
    xs, ys = [x / 100 for x, _ in outline], [y / 100 for _, y in outline]
    return min(xs, default=0), min(ys, default=0), max(xs, default=0), max(ys, default=0)


def _size(shape: Json) -> tuple[float, float] | None:
    """The image's size, if the result states it. The editor writes 1 until the image has loaded."""
    width, height = shape.get("original_width", 0), shape.get("original_height", 0)
    is_known = all(isinstance(side, int | float) and side > 1 for side in (width, height))
    return (width, height) if is_known else None


def _holds(xyxy: Xyxy, x: float, y: float) -> bool:
    x0, y0, x1, y1 = xyxy
    return x0 <= fraction(x) <= x1 and y0 <= fraction(y) <= y1


def _numbers(value: Json, *keys: str) -> list[float]:
    return [_number(value.get(key), key) for key in keys]


def _number(given: Any, key: str) -> float:
    if given is None:
        raise ValueError(f"has no {key}")
    try:
        if math.isfinite(number := float(given)):
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(f"has {given!r:.40} for its {key}, which is not a number")
