"""Click the centre of every object of an image."""

import math

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Click, Kind
from askbox.core.costs import Costs
from askbox.questions import class_picker
from askbox.questions.interface import Interface
from askbox.questions.page import (
    Element,
    Page,
    Pictures,
    every_class,
    heading,
    label_bar,
    mode_result,
    notice,
    shown_in,
    whole_image,
)
from askbox.questions.results import Json, fraction, regions

MODE = Kind.CLICKS.value
POINT, POINT_LABEL, CLICK_IMAGE = "askbox_point", "askbox_point_label", "askbox_image_click"
DOUBLE_CLICK_PIXELS = 4  # of the image: two clicks further apart are always two objects
SELECTED = "A point is selected. Backspace deletes it, a class key changes it, and Esc goes on."

# A double click selects its point, and the next class key would change it, even many clicks later.
STYLE = """
.askbox-canvas { position: relative }
.askbox-selected { position: absolute; inset: 0; z-index: 50; background: rgba(0, 0, 0, 0.3) }
"""


def template(interface: Interface) -> Element:
    labels = class_picker.labels(interface, POINT_LABEL, CLICK_IMAGE, opacity="1")
    image = E.Image(
        name=CLICK_IMAGE,
        value=f"${interface.image_key}",
        selectionControl="false",
        **whole_image(len(labels)),
    )
    selected = E.View(
        notice(SELECTED),
        className="askbox-selected",
        visibleWhen="region-selected",
    )
    has_choice = len(labels) > 1
    hint = ", with its class selected." if has_choice else "."
    return E.View(
        E.Style(STYLE),
        heading(f"Click once on the centre of every {every_class(interface)}{hint}"),
        *label_bar(labels, class_picker.with_reminder(labels)),
        E.KeyPoint(name=POINT, toName=CLICK_IMAGE, strokeWidth="6", smart="false"),
        class_picker.class_required("point", CLICK_IMAGE),
        E.View(image, *[selected] * has_choice, className="askbox-canvas"),
        **shown_in(MODE),
    )


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    return Page()


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    return [mode_result(MODE, interface)]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    clicks = read_points(result, POINT, POINT_LABEL, interface)
    return [Answer(Kind.CLICKS, ask.image, clicks=tuple(click for click, _ in clicks))]


def read_points(
    result: list[Json], control: str, label_control: str, interface: Interface
) -> list[tuple[Click, Json]]:
    """Each click, with the result that holds its point. A double click counts once."""
    points: list[tuple[Click, Json]] = []
    for region in regions(result):
        point = region.get(control) or region.get(label_control)
        if not point or "height" in point["value"]:
            continue
        xy = fraction(point["value"]["x"]), fraction(point["value"]["y"])
        click = Click(xy, class_picker.only_class(region.get(label_control), interface))
        if not (points and _is_double_click(points[-1][0], click, point)):
            points.append((click, point))
    return points


def _is_double_click(first: Click, second: Click, point: Json) -> bool:
    """Whether two successive clicks are close both on the screen and in the image.

    A point's stored width is its radius on the screen, as a share of the image. It takes no
    account of zoom, so the distance in the image's pixels must be small too.
    """
    width, height = point.get("original_width"), point.get("original_height")
    if first.label != second.label or not (width and height):
        return first == second
    radius = fraction(point["value"].get("width") or 0) * width
    gap = math.hypot((first.xy[0] - second.xy[0]) * width, (first.xy[1] - second.xy[1]) * height)
    return gap <= min(radius / 2, DOUBLE_CLICK_PIXELS)


def price(answer: Answer, costs: Costs) -> float:
    return seconds(costs, len(answer.clicks), len({click.label for click in answer.clicks}))


def seconds(costs: Costs, objects: float, classes: float) -> float:
    """One scan, a click for each object, and a pick for each class after the first."""
    return costs.scan + objects * costs.click + max(classes - 1, 0) * costs.pick
