"""The labeling config of a work project, and the data that its templates show."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from lxml import etree
from lxml.builder import E

from askbox.core.answers import Ask
from askbox.label_config.box_view import box_view, colour_labels, pin_hotkeys
from askbox.label_config.interface import Element, read_interface
from askbox.questions import (
    boxes,
    class_picker,
    clicks,
    crops,
    grid,
    page,
    pick_class,
    reload_guard,
    yes_no,
)
from askbox.questions.interface import Interface
from askbox.questions.kinds import QUESTIONS, question_for
from askbox.questions.page import Pictures
from askbox.questions.results import Json

BLANK = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
MODES = [mode for mode in QUESTIONS if mode != boxes.MODE]
# The attributes of the user's Image tag that click tasks share.
VIEWING = ("crossorigin", "brightnesscontrol", "contrastcontrol", "smoothing", "crosshair")


def work_interface(theirs: Interface, keys: Sequence[str], generation: int = 0) -> Interface:
    """The work project's controls. Its results spell each class by its key, which never changes."""
    labels = [{**label, "alias": key} for label, key in zip(theirs.labels, keys, strict=True)]
    return replace(theirs, box_control=boxes.BOX, labels=tuple(labels), generation=generation)


def work_config(theirs: Element, keys: Sequence[str], generation: int = 0) -> str:
    """The config for a user's config and class keys. The user's other tags show in box tasks."""
    theirs = deepcopy(theirs)
    pin_hotkeys(theirs)
    colour_labels(theirs)
    own = read_interface(theirs)
    interface = work_interface(own, keys, generation)

    click_view = clicks.template(interface)
    image = next(tag for tag in theirs.iter(etree.Element) if tag.get("name") == own.image)
    viewing = {name: value for name, value in image.items() if name.lower() in VIEWING}
    next(click_view.iter("Image")).attrib.update(viewing)

    modes = [E.Choice(value=m, hotkey=page.unused_hotkey(str(6 + i))) for i, m in enumerate(MODES)]
    answers = {each.MODE: each.template(interface) for each in (yes_no, pick_class)}
    root = E.View(
        E.Style(page.STYLE + class_picker.STYLE),
        reload_guard.template(interface),
        box_view(theirs, own, interface, page.shown_in(*MODES, condition="choice-unselected")),
        E.View(E.Choices(*modes, name=page.MODE, toName=interface.image), style="display:none"),
        click_view,
        page.beside_crop(answers, interface),
        grid.template(interface),
    )
    etree.indent(root)
    return etree.tostring(root, encoding="unicode")


def page_data(ask: Ask, source: Json, pictures: Pictures, interface: Interface) -> Json:
    """A work task's data, less its marker. `source` is the data of the user's task."""
    shown = question_for(ask).page(ask, interface, pictures)
    picture = crops.data_url(shown.picture) if shown.picture else None
    return filled(source, picture, shown.prompt, shown.titles, interface)


def filled(
    source: Json, picture: str | None, prompt: str, titles: Sequence[str], interface: Interface
) -> Json:
    """Builds a work task's data from its parts. Without a picture, it shows the whole image.

    The source's other keys come along, since the user's tags demand them of every task. Hidden
    templates load their images too, so the image that a task does not show is a blank pixel.
    """
    data = with_value(source, interface.image_key, BLANK) if picture else source
    shown = {"picture": picture or BLANK, "prompt": prompt, "titles": list(titles)}
    return {**data, **{f"askbox_{name}": value for name, value in shown.items()}}


def with_value(data: Json, key: str, value: str) -> Json:
    """A copy of a task's data with one value replaced. The key may be a path, as in $photo.url."""
    first, _, rest = key.partition(".")
    if key in data or not rest:
        return {**data, key: value}
    return {**data, first: with_value(data.get(first) or {}, rest, value)}
