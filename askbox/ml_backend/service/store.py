"""Keeping each project's State in Label Studio, where no page can overwrite it.

A page that was opened earlier saves a project's config and fields as they were then. So the state
is one of the organisation's custom labels, a JSON record that only the API edits. It is linked to
no project, and outlives a work project that someone deletes.
"""

import re
from collections.abc import Iterator
from itertools import count

import httpx
from pydantic import ValidationError

from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.label_config.state import STATE_FORMAT, State
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.questions.results import Json

TITLE = "askbox state of project {}"


class StateStore:
    def __init__(self, studio: Studio, project_id: int) -> None:
        self.studio, self.project_id = studio, project_id
        self._record: int | None = None

    def read(self) -> State | None:
        """None for a project that has never had a work project."""
        if self._record is not None:
            try:
                return parse_state(self.studio.call("GET", f"labels/{self._record}/"))
            except StudioError as error:
                if error.status != httpx.codes.NOT_FOUND:
                    raise
        record = stored_states(self.studio).get(self.project_id)
        self._record = record["id"] if record else None
        return parse_state(record) if record else None

    def write(self, state: State) -> None:
        """Call `read` first."""
        value = state.model_dump(mode="json")
        if self._record is not None:
            self.studio.call("PATCH", f"labels/{self._record}/", {"value": value})
            return
        link = {"project": self.project_id, "from_name": "askbox"}  # the API demands one
        record = {"title": TITLE.format(self.project_id), "value": value, **link}
        self._record = self.studio.call("POST", "labels/", [record])[0]["id"]
        for number in self.studio.call("GET", f"labels/{self._record}/")["links"]:
            self.studio.call("DELETE", f"label_links/{number}/")


def stored_states(studio: Studio) -> dict[int, Json]:
    """The records by the number of the user's project, which may have been deleted since."""
    titled = (
        (re.fullmatch(TITLE.format(r"(\d+)"), each["title"]), each) for each in _labels(studio)
    )
    return {int(found[1]): record for found, record in titled if found}


def parse_state(record: Json) -> State:
    value = record["value"]
    if isinstance(value, dict) and value.get("format") != STATE_FORMAT:
        raise from_newer_askbox("This project was connected by")
    try:
        return State.model_validate(value)
    except ValidationError as error:
        raise AskboxError(
            f"The record {record['title']!r} in Label Studio is damaged. "
            f"Delete /api/labels/{record['id']}/ and run `askbox connect`."
        ) from error


def _labels(studio: Studio) -> Iterator[Json]:
    for page in count(1):
        listing = studio.call("GET", "labels/", page=page)
        yield from listing["results"]
        if not listing["next"]:
            return
