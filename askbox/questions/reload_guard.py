"""Stopping an editor that still shows the classes from before an addition.

An open label stream keeps the config that it was loaded with. So each addition raises a number,
the generation. Predictions carry it, and a config refuses to submit a task of a later generation
than its own. The generation in an annotation then proves which classes its annotator could choose.
"""

from lxml.builder import E

from askbox.questions.interface import Interface
from askbox.questions.page import Element, notice, unused_hotkey
from askbox.questions.results import Json, choice

GENERATION, RELOAD = "askbox_generation", "askbox_reload"
AHEAD = 12  # additions that one open page can notice
MESSAGE = "The classes have changed. Reload this page."


def template(interface: Interface) -> Element:
    numbers = [str(number) for number in range(1, interface.generation + AHEAD + 1)]
    hidden = {"style": "display:none"}
    known = (E.Choice(value=number, hotkey=unused_hotkey("9")) for number in numbers)
    unanswerable = E.Choices(
        E.Choice(value=RELOAD, hotkey=unused_hotkey("9")),
        name=RELOAD,
        toName=interface.image,
        required="true",
        requiredMessage=MESSAGE,
    )
    return E.View(
        E.View(E.Choices(*known, name=GENERATION, toName=interface.image), **hidden),
        E.View(
            notice(MESSAGE),
            E.View(unanswerable, **hidden),
            visibleWhen="choice-selected",
            whenTagName=GENERATION,
            whenChoiceValue=",".join(numbers[-AHEAD:]),
        ),
    )


def prediction(interface: Interface) -> list[Json]:
    result = {
        "id": GENERATION,
        "from_name": GENERATION,
        "to_name": interface.image,
        "type": "choices",
        "value": {"choices": [str(interface.generation)]},
        "readonly": True,  # or "delete all regions" would drop it
    }
    return [result] if interface.generation else []


def generation_of(result: list[Json]) -> int:
    return int(choice(result, GENERATION) or 0)
