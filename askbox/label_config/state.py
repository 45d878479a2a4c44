"""What askbox remembers about a project, kept as a comment in its labeling config.

Label Studio then holds everything that cannot be recomputed, with or without a connected backend.
"""

import json
from collections.abc import Mapping
from typing import Any

from lxml import etree
from pydantic import BaseModel, ValidationError

from askbox.core.errors import AskboxError
from askbox.core.settings import Settings, setting_name
from askbox.label_config.interface import Element

STATE_FORMAT = 1
MARK = " askbox "
MAX_EXTRA_PARAMS = 10_000  # characters


class State(BaseModel, frozen=True):
    format: int = STATE_FORMAT
    connected: bool = True
    changes: dict[str, Any] = {}  # the settings that someone chose
    extra_params: dict[str, Any] = {}  # as last taken over, to see what the admin edits next
    before: dict[str, Any] = {}  # the project's fields that `disconnect` restores
    owner: str = ""  # the backend that runs the project

    @property
    def settings(self) -> Settings:
        return Settings().changed(self.changes)

    def source_of(self, name: str) -> str:
        """Where the value in force came from, in an admin's words."""
        if name not in self.changes:
            return "default"
        if name in self.extra_params and self.extra_params[name] == self.changes[name]:
            return "Label Studio's model settings"
        if name == "hard_switch" and self.changes[name]:
            return "the switch itself, or an admin"
        overridden = ", over the model settings" if name in self.extra_params else ""
        return f"the dashboard or the command line{overridden}"

    def with_settings(self, changes: Mapping[str, Any]) -> "State":
        return self.model_copy(
            update={"changes": self.settings.changed(changes).model_dump(exclude_unset=True)}
        )

    def with_extra_params(self, extra_params: Any) -> "State":
        """Takes over what changed in the model settings: the latest edit wins, from either side."""
        typed = _as_mapping(extra_params)
        checked = self.settings.changed(typed)
        now = {name: getattr(checked, name) for name in map(setting_name, typed)}
        edited = {
            name: value
            for name, value in now.items()
            if (name, value) not in self.extra_params.items()
        }
        removed = {
            name
            for name, value in self.extra_params.items()
            if name not in now and self.changes.get(name) == value
        }
        changes = {name: value for name, value in self.changes.items() if name not in removed}
        return self.model_copy(update={"changes": changes, "extra_params": now}).with_settings(
            edited
        )

    def comment(self) -> Element:
        return etree.Comment(f"{MARK}{self.model_dump_json()} ".replace("--", r"-\u002d"))


def is_state(node: Element) -> bool:
    return isinstance(node, etree._Comment) and (node.text or "").startswith(MARK + "{")


def read_state(root: Element) -> State | None:
    """None for a project that askbox has never touched."""
    comment = next(filter(is_state, root), None)
    if comment is None:
        return None
    try:
        state = State.model_validate_json((comment.text or "").removeprefix(MARK))
    except ValidationError as error:
        raise AskboxError(
            "The labeling config's askbox comment is damaged. Delete it and run `askbox connect`."
        ) from error
    if state.format != STATE_FORMAT:
        raise AskboxError("This project was connected by a newer askbox. Upgrade askbox.")
    return state


def _as_mapping(extra_params: Any) -> Mapping[str, Any]:
    """The settings page stores a string; the API stores an object."""
    if isinstance(extra_params, str) and extra_params.strip():
        if len(extra_params) > MAX_EXTRA_PARAMS:
            raise AskboxError(f"the text is longer than {MAX_EXTRA_PARAMS:,} characters")
        try:
            extra_params = json.loads(extra_params)
        except (ValueError, RecursionError) as error:
            raise AskboxError(f'the text is not JSON like {{"gamma": 0.2}}: {error}') from error
    elif not extra_params or isinstance(extra_params, str):
        return {}
    if not isinstance(extra_params, dict):
        raise AskboxError('the text must be a JSON object like {"gamma": 0.2}')
    return extra_params
