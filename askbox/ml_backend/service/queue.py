"""The queue that was last published, and its model version in Label Studio."""

import re
from typing import NamedTuple

from pydantic import BaseModel

from askbox.core.answers import Ask
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import Studio


class Version(NamedTuple):
    round: int
    revision: int = 0  # above 0, the same round's queue was published again

    def __str__(self) -> str:
        return f"askbox-{self.round}" + (f".{self.revision}" if self.revision else "")

    @classmethod
    def parse(cls, name: str | None) -> Version | None:
        found = re.fullmatch(r"askbox-(\d+)(?:\.(\d+))?", name or "")
        return cls(int(found[1]), int(found[2] or 0)) if found else None


class Queue(BaseModel):
    """The work project's tasks as they were last published."""

    version: str = ""
    classes: list[str] = []
    generation: int = 0  # of those classes
    asks: dict[int, Ask] = {}  # by task id, in order

    @classmethod
    def of(cls, project: Project) -> Queue:
        return cls.model_validate(project.ledger.note("queue", {}))

    def remaining(self, project: Project) -> dict[int, Ask]:
        """The unanswered tasks. They lose their pre-drawn boxes if the classes have changed."""
        untouched = {i: task for i, task in project.tasks.open.items() if not task.is_touched}
        is_current = self.classes == project.classes.keys
        return {
            task: ask if is_current else project.tasks.pending.get(task, Ask(ask.kind, ask.image))
            for task, ask in self.asks.items()
            if task in untouched
        }


def published_versions(studio: Studio, project_id: int) -> dict[Version, int]:
    """Our versions in Label Studio, with their numbers of predictions."""
    listing = studio.call("GET", f"projects/{project_id}/model-versions/", extended=True)
    parsed = ((Version.parse(each["model_version"]), each["count"]) for each in listing["static"])
    return {version: count for version, count in parsed if version}


def current_version(project: Project) -> Version | None:
    """The one that the work project serves."""
    return Version.parse((project.work_fields and project.work_fields["model_version"]) or None)


def latest_version(project: Project) -> Version | None:
    published = published_versions(project.studio, project.work["id"])
    return max(filter(None, [*published, Version.parse(Queue.of(project).version)]), default=None)
