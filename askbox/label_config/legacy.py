"""The config of a project that askbox 0.2.0 connected, which held our templates and our state."""

from copy import deepcopy
from typing import Any

from lxml import etree
from lxml.builder import E
from pydantic import BaseModel, ValidationError

from askbox.core.errors import AskboxError
from askbox.label_config.box_view import AUTOMATIC_HOTKEYS
from askbox.label_config.classes import classes_of
from askbox.label_config.interface import Element, as_text, find
from askbox.label_config.state import State

MARK = " askbox {"  # starts the comment that holds the state
OWN_VIEW, ADDED_VIEW = "askbox-theirs", "askbox-ours"


class LegacyState(BaseModel, frozen=True):
    """Project state of format 1."""

    connected: bool = True
    changes: dict[str, Any] = {}
    extra_params: dict[str, Any] = {}
    before: dict[str, Any] = {}  # the project's fields as they were before `connect`

    def upgraded(self, config: Element) -> State:
        return State(
            connected=self.connected,
            classes=classes_of(_own_part(config)),
            changes={"profile": "hq", **self.changes},  # the default of 0.2.0
            extra_params={"user": self.extra_params},
        )


def read_legacy_state(config: Element) -> LegacyState | None:
    """None unless the config still holds askbox's templates."""
    comment = next(filter(_is_state, config), None)
    if comment is None:
        return None if config.find(f"View[@className='{OWN_VIEW}']") is None else LegacyState()
    try:
        return LegacyState.model_validate_json((comment.text or "").removeprefix(MARK[:-1]))
    except ValidationError as error:
        raise AskboxError(
            "The labeling config's askbox comment is damaged. Delete it and run `askbox connect`."
        ) from error


def own_config(config: Element) -> Element:
    """The user's part of any config, with the `category` attributes that 0.2.0 gave it."""
    return _own_part(config) if read_legacy_state(config) else config


def unwrapped(config: Element) -> str:
    """The user's own config, without the tags and attributes that 0.2.0 added."""
    own = _own_part(config)
    tags = find(own, "Label", "Choice")
    last = [tag for tag in tags if tag.keys()[-1:] == ["category"]]  # where 0.2.0 wrote its own
    keys = {tag.get("hotkey") for tag in tags[: len(AUTOMATIC_HOTKEYS)]}
    numbers = {str(number) for number in range(len(tags))}
    are_ours = keys == {*AUTOMATIC_HOTKEYS[: len(tags)]} and all(
        tag.get("category") in numbers for tag in last
    )
    before = classes_of(own).categories
    for tag in reversed(last):
        number = tag.attrib.pop("category")
        if not are_ours and classes_of(own).categories != before:  # it may be the user's
            tag.set("category", number or "")
    for tag, key in zip(tags, AUTOMATIC_HOTKEYS, strict=False):
        if tag.get("hotkey") != key:  # from here on, the editor would deal other keys
            break
        del tag.attrib["hotkey"]
    own.tail = None
    return as_text(own)


def _own_part(config: Element) -> Element:
    """A copy, with any tags that an admin has added beside our views."""
    parts: list[Element] = []
    for node in config:
        if node.get("className") == OWN_VIEW:
            parts += node
        elif not _is_state(node) and node.get("className") != ADDED_VIEW:
            parts.append(node)
    is_whole = len(parts) == 1 and parts[0].tag == "View"
    return deepcopy(parts[0]) if is_whole else E.View(*map(deepcopy, parts))


def _is_state(node: Element) -> bool:
    return isinstance(node, etree._Comment) and (node.text or "").startswith(MARK)
