"""Does this box fit an object of this class? The papers' type 1."""

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Kind
from askbox.core.costs import Costs
from askbox.questions.crops import crop_around
from askbox.questions.interface import Interface
from askbox.questions.page import (
    FIT,
    Element,
    Page,
    Pictures,
    mode_result,
    one_choice,
    shown_in,
)
from askbox.questions.results import Json, choice

MODE = Kind.YES_NO.value
YES_NO, YES, NO = "askbox_yes_no", "Yes", "No"


def template(interface: Interface) -> Element:
    options = [E.Choice(value=YES, hotkey="y"), E.Choice(value=NO, hotkey="n")]
    return E.View(one_choice(YES_NO, options, "Choose Yes or No."), **shown_in(MODE))


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    (box,) = ask.boxes
    prompt = f"Does the box fit one {interface.titles[box.label or 0]}? {FIT}"
    return Page(prompt, crop_around(pictures(ask.image), box.xyxy))


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    return [mode_result(MODE, interface)]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    chosen = choice(result, YES_NO)
    return [verdict(ask, chosen == YES) if chosen in (YES, NO) else None]


def verdict(ask: Ask, is_yes: bool) -> Answer | None:
    """None where the class that was asked about no longer exists."""
    (box,) = ask.boxes
    return None if box.label is None else ask.answered(box.label, is_yes)


def price(answer: Answer, costs: Costs) -> float:
    return costs.yes_no
