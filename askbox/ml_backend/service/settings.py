"""Changing a project's settings: from a command, the dashboard or Label Studio's model settings."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from askbox.core.errors import AskboxError
from askbox.core.settings import Settings
from askbox.label_config.state import State
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.registration import our_backend, sides


def change_settings(project: Project, changes: Mapping[str, Any]) -> Settings:
    """Returns the settings in force. A bad value stops it before anything changes."""
    project.connected_state().with_settings(changes)
    adopt_extra_params(project)
    if changes:
        project.change_state(lambda state: state.with_settings(changes))
    return project.connected_state().settings


def adopt_extra_params(project: Project) -> dict[int, Any]:
    """Takes over edits from both projects' model settings, and returns them by project.

    What is wrong with them goes into the ledger's note "settings_error".
    """
    typed, problem = {}, None
    project.connected_state()
    for side, number in sides(project).items():
        if (backend := our_backend(project.studio, number)) is None:
            continue
        typed[number] = backend["extra_params"]
        adopt = partial(State.with_extra_params, extra_params=typed[number], side=side)
        try:
            is_edited = adopt(project.connected_state()) != project.state
        except AskboxError as error:
            problem = f"The model settings of project {number} are ignored: {error}."
            continue
        if is_edited:
            project.change_state(adopt)
    project.ledger.set_note("settings_error", problem)
    return typed
