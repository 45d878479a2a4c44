"""Which class does this box fit, if any? The papers' type 2."""

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Kind
from askbox.core.boxes import SHORTLIST
from askbox.core.costs import Costs
from askbox.questions.crops import crop_around
from askbox.questions.interface import Interface
from askbox.questions.page import (
    FIT,
    MANY_CLASSES,
    TITLE,
    Element,
    Page,
    Pictures,
    class_attributes,
    mode_result,
    one_choice,
    shown_in,
)
from askbox.questions.results import Json, choice

MODE = Kind.CLASS.value
CLASS, NOTHING = "askbox_class", "askbox_nothing"
OPTION = "askbox_option_{}"  # by place on the shortlist


def template(interface: Interface) -> Element:
    return E.View(one_choice(CLASS, _options(interface), "Choose a class."), **shown_in(MODE))


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    return Page(
        f"Which object does the box fit? {FIT}",
        crop_around(pictures(ask.image), ask.boxes[0].xyxy),
        tuple(interface.titles[label] for label in ask.shortlist),
    )


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    return [mode_result(MODE, interface)]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    labels = {name: label for label, name in enumerate(interface.classes)}
    labels |= {OPTION.format(i): each for i, each in enumerate(ask.shortlist) if each >= 0}
    if (chosen := choice(result, CLASS)) in labels:
        return [ask.answered(labels[chosen], True)]
    return [ask.answered(None, False) if chosen == NOTHING else None]


def price(answer: Answer, costs: Costs) -> float:
    return costs.pick


def _options(interface: Interface) -> list[Element]:
    """With many classes, the number keys go to each question's own shortlist."""
    nothing = "None of these" + " (no object)" * ("None of these" in interface.titles)
    if len(interface.labels) < MANY_CLASSES:
        taken = {label.get("hotkey") for label in interface.labels}
        key = next((key for key in "0n" if key not in taken), "shift+n")
        return [
            *(E.Choice(**each) for each in class_attributes(interface, "hotkey")),
            E.Choice(value=nothing, alias=NOTHING, hotkey=key),
        ]
    return [
        *(
            E.Choice(value=TITLE.format(i), alias=OPTION.format(i), hotkey=str(i + 1))
            for i in range(SHORTLIST)
        ),
        E.Choice(value="No class fits the box", alias=NOTHING, hotkey="0"),
        E.View(E.Header(value="All classes", size="5"), style="width: 100%"),
        *(E.Choice(**each) for each in class_attributes(interface)),
    ]
