"""Finding the projects that askbox runs."""

from askbox.label_config.legacy import MARK, OWN_VIEW
from askbox.ml_backend.service.store import stored_states
from askbox.ml_backend.studio.client import Studio


def connected_projects(studio: Studio) -> list[int]:
    """The users' projects, also those that askbox 0.2.0 connected and that await their upgrade."""
    states = {number: each["value"] for number, each in stored_states(studio).items()}

    def is_connected(number: int, config: str) -> bool:
        if number in states:
            return not isinstance(states[number], dict) or bool(states[number].get("connected"))
        return MARK in config and OWN_VIEW in config and '"connected":true' in config

    return [number for number, config in studio.project_configs() if is_connected(number, config)]


def users_project(studio: Studio, number: int) -> int:
    """The number itself, unless it is that of a work project."""
    for owner, record in stored_states(studio).items():
        if isinstance(record["value"], dict) and record["value"].get("work_project") == number:
            return owner
    return number
