"""The views that askbox adds to a project's config."""

from lxml.builder import E

from askbox.label_config.interface import ADDED_VIEW, Element
from askbox.questions import boxes, clicks, grid, page, pick_class, yes_no
from askbox.questions.interface import Interface
from askbox.questions.kinds import QUESTIONS

MODES = [mode for mode in QUESTIONS if mode != boxes.MODE]
IN_BOX_MODE = page.shown_in(*MODES, condition="choice-unselected")


def box_heading(interface: Interface) -> Element:
    return E.View(boxes.template(interface), className=ADDED_VIEW, **IN_BOX_MODE)


def smart_point(interface: Interface) -> Element:
    """Auto-Annotation's click."""
    point = E.KeyPoint(name=boxes.SMART_POINT, toName=interface.image, smartOnly="true")
    return E.View(point, className=ADDED_VIEW, style="display:none")


def templates(interface: Interface) -> Element:
    # Without a hotkey of its own, a mode would be dealt one that people press.
    modes = [E.Choice(value=mode, hotkey=f"ctrl+alt+shift+{6 + i}") for i, mode in enumerate(MODES)]
    answers = {each.MODE: each.template(interface) for each in (yes_no, pick_class)}
    return E.View(
        E.View(E.Choices(*modes, name=page.MODE, toName=interface.image), style="display:none"),
        clicks.template(interface),
        page.beside_crop(answers, interface),
        grid.template(interface),
        className=ADDED_VIEW,
    )
