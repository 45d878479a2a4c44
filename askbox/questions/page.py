"""What the templates share.

A hidden choice, the mode, picks a task's template. Each task's prediction sets it, and a task
without one opens for boxes. Every template has its own Image tag, so a hidden tool cannot draw.
"""

from collections.abc import Callable
from dataclasses import dataclass

from lxml import etree
from lxml.builder import E
from PIL import Image

from askbox.questions.crops import CROP_WH
from askbox.questions.interface import Interface
from askbox.questions.results import Json

Element = etree._Element
Pictures = Callable[[int], Image.Image]  # by image

MODE, QUESTION_IMAGE = "askbox_mode", "askbox_image_question"
MANY_CLASSES = 10  # from here on, the number keys run out
MAX_NAMED = 40  # characters of class names in a heading
PROMPT = "$askbox.prompt"
FIT = "Most of it, and little else, must be inside."


@dataclass(frozen=True)
class Page:
    """What a task puts into its template."""

    prompt: str = ""
    picture: Image.Image | None = None  # None shows the whole image
    titles: tuple[str, ...] = ()  # of a shortlist of classes


def mode_result(mode: str, interface: Interface) -> Json:
    return {
        "id": MODE,
        "from_name": MODE,
        "to_name": interface.image,
        "type": "choices",
        "value": {"choices": [mode]},
        "readonly": True,  # or "delete all regions" would drop the template too
    }


def shown_in(*modes: str, condition: str = "choice-selected") -> dict[str, str]:
    """The attributes of a View that shows in these modes."""
    return {"visibleWhen": condition, "whenTagName": MODE, "whenChoiceValue": ",".join(modes)}


def shown(label: dict[str, str], *extra: str) -> dict[str, str]:
    """The attributes of a class's Label that a copy of it needs."""
    return {key: value for key, value in label.items() if key in ("value", "alias", *extra)}


def one_choice(name: str, options: list[Element], required: str) -> Element:
    return E.Choices(
        *options,
        name=name,
        toName=QUESTION_IMAGE,
        choice="single-radio",
        showInline="true",
        required="true",
        requiredMessage=f"{required} If you cannot tell, press Skip.",
    )


def beside_crop(answers: dict[str, Element], interface: Interface) -> Element:
    """The view of the questions about one box: its crop, and each mode's answers."""
    picture = E.Image(
        name=QUESTION_IMAGE,
        value=f"${interface.image_key}",
        maxWidth=f"{CROP_WH[0]}px",
        zoom="false",
    )
    return E.View(
        E.Header(value=PROMPT, size="4"),
        E.View(
            E.View(picture, style=f"flex: 0 1 {CROP_WH[0] + 60}px; min-width: 0"),
            E.View(
                *answers.values(),
                style=f"flex: 1 0 220px; max-height: {CROP_WH[1]}px; overflow-y: auto",
            ),
            style="display: flex; gap: 12px",
        ),
        **shown_in(*answers),
    )


def whole_image(classes: int) -> dict[str, str]:
    """An Image tag's attributes, so that it fits the window under the labels."""
    taken = 290 if classes < MANY_CLASSES else 370
    return {"zoom": "true", "zoomControl": "true", "maxHeight": f"calc(100vh - {taken}px)"}


def label_bar(labels: Element) -> list[Element]:
    """Many labels get a search box and a scroll bar, or they would push the image out of sight."""
    if len(labels) < MANY_CLASSES:
        return [labels]
    name = labels.get("name", "")
    search = E.Filter(
        name=f"{name}_search",
        toName=name,
        hotkey="shift+f",
        minlength="1",
        placeholder="Find a class",
    )
    return [search, E.View(labels, style="max-height: 84px; overflow-y: auto")]


def every_class(interface: Interface) -> str:
    """The classes in words, to follow "every"."""
    *others, last = interface.titles
    text = f"{', '.join(others)} and {last}" if others else last
    fits = len(text) <= MAX_NAMED and "$" not in text  # the editor would read $ as a data key
    return text if fits else "object of the listed classes"
