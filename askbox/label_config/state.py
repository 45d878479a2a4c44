"""What askbox remembers about a project, and cannot work out again from its tasks."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel

from askbox.core.depth import DisplayRange
from askbox.core.errors import AskboxError
from askbox.core.settings import Settings, setting_name
from askbox.label_config.classes import ClassTable

STATE_FORMAT = 2
MAX_EXTRA_PARAMS = 10_000  # characters

Side = Literal["user", "work"]  # one of the two projects


class State(BaseModel, frozen=True):
    format: int = STATE_FORMAT
    connected: bool = True
    work_project: int | None = None
    classes: ClassTable = ClassTable()
    changes: dict[str, Any] = {}  # the settings that someone chose
    # Each project's model settings as last taken over, to see what the admin edits next.
    extra_params: dict[Side, dict[str, Any]] = {}
    copied_fields: dict[str, Any] = {}  # of the user's project, as last given to the work project
    owner: str = ""  # the backend that runs the project
    display_range: DisplayRange | None = None  # chosen when the first deep image is read
    warm_start: str | None = None  # the version of the user's project's predictions to pre-draw

    @property
    def settings(self) -> Settings:
        return Settings().changed(self.changes)

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def source_of(self, name: str) -> str:
        """Where the value in force came from, in an admin's words."""
        if name not in self.changes:
            return "default"
        typed = [each[name] for each in self.extra_params.values() if name in each]
        if self.changes[name] in typed:
            return "Label Studio's model settings"
        if name == "hard_switch" and self.changes[name]:
            return "the switch itself, or an admin"
        return f"the dashboard or the command line{', over the model settings' if typed else ''}"

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        return self.changed(changes=self.settings.changed(changes).model_dump(exclude_unset=True))

    def with_extra_params(self, extra_params: Any, side: Side) -> Self:
        """Takes over what changed in a project's model settings, so that the latest edit wins."""
        typed, before = _as_mapping(extra_params), self.extra_params.get(side, {})
        checked = self.settings.changed(typed)
        now = {name: getattr(checked, name) for name in map(setting_name, typed)}
        if now == before:
            return self
        edited = {name: value for name, value in now.items() if (name, value) not in before.items()}
        changes = {
            name: value
            for name, value in self.changes.items()
            if name in now or (name, value) not in before.items()
        }
        taken_over = self.changed(changes=changes, extra_params={**self.extra_params, side: now})
        return taken_over.with_settings(edited)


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
