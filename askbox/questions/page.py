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
PROMPT = "$askbox_prompt"
PICTURE = "$askbox_picture"
TITLE = "$askbox_titles[{}]"
FIT = "Most of it, and little else, must be inside."
INVISIBLE = "\N{WORD JOINER}"
PLAIN_PICTURE = {"zoom": "false", "zoomControl": "false", "selectionControl": "false"}
STYLE = ".askbox-question .lsf-toolbar { display: none }"


@dataclass(frozen=True)
class Page:
    """What a task puts into its template."""

    prompt: str = ""
    picture: Image.Image | None = None  # None shows the whole image
    titles: tuple[str, ...] = ()  # of the choices that differ from task to task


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


def unused_hotkey(key: str) -> str:
    """A hotkey that nobody presses. The editor deals a plain one to each choice without any."""
    return f"ctrl+alt+shift+{key}"


def as_text(text: str) -> str:
    """For an attribute that the editor shows, where it would read $word as a data key."""
    return text.replace("$", f"${INVISIBLE}")


def class_attributes(interface: Interface, *extra: str) -> list[dict[str, str]]:
    """For each class, the attributes of a Label or Choice that shows its title and stores its key.

    `extra` names, in lower case, the attributes to keep from the user's Label.
    """
    keys, tags = set(interface.classes), []
    for label, key, title in zip(
        interface.labels, interface.classes, interface.titles, strict=True
    ):
        # The editor finds a stored label by alias or by value, so no title may be another's key.
        value = as_text(title) + INVISIBLE * (title != key and title in keys)
        kept = {name: text for name, text in label.items() if name.lower() in extra}
        tags.append({"value": value, **({} if value == key else {"alias": key}), **kept})
    return tags


def heading(text: str) -> Element:
    """The line at the top of a task that says what to do."""
    return E.Header(
        value=text, size="4", style="margin: 0 0 8px; font-size: 17px; line-height: 22px"
    )


def notice(text: str) -> Element:
    """A line that must not be missed."""
    colours = "background: #ffe600; color: black"
    return E.Header(value=text, size="5", style=f"{colours}; padding: 0 10px; font-size: 14px")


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
    height = "max(100vh - 210px, 200px)"  # what the editor's bars and the heading leave
    picture = E.Image(name=QUESTION_IMAGE, value=PICTURE, maxHeight=height, **PLAIN_PICTURE)
    return E.View(
        heading(PROMPT),
        E.View(
            E.View(picture, style=f"flex: 0 1 {CROP_WH[0] * 1.5:.0f}px; min-width: 0"),
            E.View(
                *answers.values(),
                style=f"flex: 1 0 220px; max-height: {height}; overflow-y: auto",
            ),
            style="display: flex; gap: 12px",
        ),
        className="askbox-question",
        **shown_in(*answers),
    )


def whole_image(classes: int) -> dict[str, str]:
    """An Image tag's attributes, so that it fits the window under the labels."""
    taken = 250 if classes < MANY_CLASSES else 330
    return {"zoom": "true", "zoomControl": "true", "maxHeight": f"calc(100vh - {taken}px)"}


def label_bar(labels: Element, shown: Element | None = None) -> list[Element]:
    """Many labels get a search box and a scroll bar, or they would push the image out of sight.

    `shown` is a view around the labels, to show in their place.
    """
    shown = labels if shown is None else shown
    if len(labels) < MANY_CLASSES:
        return [shown]
    name = labels.get("name", "")
    search = E.Filter(
        name=f"{name}_search",
        toName=name,
        hotkey="shift+f",
        minlength="1",
        placeholder="Find a class",
    )
    return [search, E.View(shown, style="max-height: 84px; overflow-y: auto")]


def every_class(interface: Interface) -> str:
    """The classes in words, to follow "every"."""
    *others, last = interface.titles
    text = f"{', '.join(others)} and {last}" if others else last
    return as_text(text) if len(text) <= MAX_NAMED else "object of the listed classes"
