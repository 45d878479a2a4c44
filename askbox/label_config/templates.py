"""Adding askbox's views to a project's own config, without disturbing it."""

import re
from collections.abc import Sequence
from copy import deepcopy

from lxml import etree
from lxml.builder import E

from askbox.core.errors import AskboxError
from askbox.label_config import interface as names
from askbox.label_config import views
from askbox.label_config.interface import (
    Element,
    find,
    own_part,
    parse,
    read_interface,
    stored_name,
)
from askbox.label_config.state import State, is_state
from askbox.questions.page import label_bar, whole_image

AUTOMATIC_HOTKEYS = "1234567890qwetasdfgzxcvbyiopjklnm"  # in the order that the editor deals them
COLOURS = ("#e6194b", "#4363d8", "#3cb44b", "#f58231", "#911eb4", "#00a5b5", "#f032e6", "#9a6324")


def new_config(classes: Sequence[str]) -> str:
    """Plain box labelling, for a project that askbox creates."""
    return _text(
        E.View(
            *label_bar(
                E.RectangleLabels(
                    *_labels(classes, 0), name="label", toName="image", canRotate="false"
                )
            ),
            E.Image(name="image", value="$image", **whole_image(len(classes))),
        )
    )


def with_classes(config: str, added: Sequence[str]) -> str:
    root = parse(config)
    interface = read_interface(root)
    holder = next(
        tag for tag in root.iter(etree.Element) if tag.get("name") == interface.label_control
    )
    holder.extend(_labels(added, len(interface.labels)))
    return _text(root)


def wrap(config: str, state: State) -> str:
    """The project's own tags plus ours, which are hidden unless it is connected. Idempotent."""
    root = parse(config)
    own = own_part(root)
    if own is root:
        parts = [root]
    else:  # tags that an admin has added beside our two views are theirs too
        beside = [
            n
            for n in root
            if n is not own and not is_state(n) and n.get("className") != names.ADDED_VIEW
        ]
        parts = [*own, *beside]
    above = reversed(list(root.itersiblings(etree.Comment, preceding=True)))
    parts = [*above, *parts, *root.itersiblings(etree.Comment)]
    theirs = E.View(*map(deepcopy, parts), className=names.OWN_VIEW)
    _pin_hotkeys(theirs)
    _pin_categories(theirs)
    interface = read_interface(theirs)
    ours, point = views.templates(interface), views.smart_point(interface)
    if state.connected:
        theirs.attrib.update(views.IN_BOX_MODE)
        heading = [] if find(theirs, "Header") else [views.box_heading(interface)]
        parts = [point, *heading, theirs]  # Auto-Annotation starts with the first smart tool
    else:  # Label Studio refuses a config without the tags that stored answers use
        ours.set("style", "display:none")
        parts = [theirs, point]
    return _text(E.View(state.comment(), *parts, ours))


def categories(config: str) -> list[tuple[int, str]]:
    """Each class's id and title. Ids are as in Label Studio's exports, and survive a new class."""
    own = own_part(parse(wrap(config, State())))
    pinned = {
        stored_name(tag): tag.get("category", "")
        for tag in find(own, "Label", "Choice")
        if tag.get("category")
    }
    interface = read_interface(own)
    try:
        ids = [int(pinned[name]) for name in interface.classes]
    except ValueError as error:
        raise AskboxError("A <Label> has a category that is not a whole number.") from error
    if len(set(ids)) < len(ids):
        raise AskboxError("Two <Label> tags have the same category. Give each its own.")
    return list(zip(ids, interface.titles, strict=True))


def _labels(classes: Sequence[str], first_colour: int) -> list[Element]:
    for name in classes:
        if re.search(r"\$[\w\[\].{}]|[\x00-\x1f\ud800-\udfff\ufffe\uffff]", name):
            raise AskboxError(
                f"Label Studio cannot show the class {name!r}: drop its $ or unprintable character."
            )
    return [
        E.Label(value=name, background=COLOURS[i % len(COLOURS)])
        for i, name in enumerate(classes, first_colour)
    ]


def _pin_hotkeys(own: Element) -> None:
    """Writes down the automatic hotkeys, which ours would otherwise shift."""
    taken = {tag.get("hotkey") for tag in own.iter(etree.Element)}
    free = (key for key in AUTOMATIC_HOTKEYS if key not in taken)
    for tag, key in zip(
        (t for t in find(own, "Label", "Choice") if not t.get("hotkey")), free, strict=False
    ):
        tag.set("hotkey", key)


def _pin_categories(own: Element) -> None:
    """Writes down the built-in exports' class ids, which our choices would otherwise shift."""
    tags = find(own, "Label", "Choice")
    pinned = {stored_name(tag) for tag in tags if tag.get("category")}
    taken = {tag.get("category") for tag in tags}
    free = (str(number) for number in range(len(tags) + 1) if str(number) not in taken)
    # One tag for each name, or the exports list it twice.
    unpinned = {stored_name(tag): tag for tag in reversed(tags)}
    for name, number in zip(sorted(unpinned.keys() - pinned), free, strict=False):
        unpinned[name].set("category", number)


def _text(root: Element) -> str:
    etree.indent(root)
    return etree.tostring(root, encoding="unicode")
