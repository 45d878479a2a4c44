"""Click the centre of every object of an image."""

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Click, Kind
from askbox.core.costs import Costs
from askbox.questions.interface import Interface
from askbox.questions.page import (
    Element,
    Page,
    Pictures,
    every_class,
    label_bar,
    mode_result,
    shown,
    shown_in,
    whole_image,
)
from askbox.questions.results import Json, fraction, label_of, regions

MODE = Kind.CLICKS.value
POINT, POINT_LABEL, CLICK_IMAGE = "askbox_point", "askbox_point_label", "askbox_image_click"


def template(interface: Interface) -> Element:
    labels = [E.Label(**shown(label, "hotkey", "background")) for label in interface.labels]
    labels[0].set("selected", "true")
    hint = ", with its class selected." if len(labels) > 1 else "."
    return E.View(
        E.Header(
            value=f"Click once on the centre of every {every_class(interface)}{hint}", size="4"
        ),
        # Unlike KeyPointLabels, these keep the class selected and built-in exports right.
        *label_bar(E.Labels(*labels, name=POINT_LABEL, toName=CLICK_IMAGE, opacity="1")),
        E.KeyPoint(name=POINT, toName=CLICK_IMAGE, strokeWidth="6", smart="false"),
        E.Image(name=CLICK_IMAGE, value=f"${interface.image_key}", **whole_image(len(labels))),
        **shown_in(MODE),
    )


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    return Page()


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    return [mode_result(MODE, interface)]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    clicks = []
    for region in regions(result):
        if point := region.get(POINT) or region.get(POINT_LABEL):
            xy = fraction(point["value"]["x"]), fraction(point["value"]["y"])
            clicks.append(Click(xy, label_of(region, POINT_LABEL, interface)))
    return [Answer(Kind.CLICKS, ask.image, clicks=tuple(clicks))]


def price(answer: Answer, costs: Costs) -> float:
    return seconds(costs, len(answer.clicks), len({click.label for click in answer.clicks}))


def seconds(costs: Costs, objects: float, classes: float) -> float:
    """One scan, a click for each object, and a pick for each class after the first."""
    return costs.scan + objects * costs.click + max(classes - 1, 0) * costs.pick
