"""The queue that was last published, and its model version in Label Studio."""

import re
from typing import NamedTuple

from pydantic import BaseModel

from askbox.core.answers import Ask
from askbox.ml_backend.service.project import Project


class Version(NamedTuple):
    round: int
    revision: int = 0  # above 0, the same round's queue was published again

    def __str__(self) -> str:
        return f"askbox-{self.round}" + (f".{self.revision}" if self.revision else "")

    @classmethod
    def parse(cls, name: str | None) -> "Version | None":
        found = re.fullmatch(r"askbox-(\d+)(?:\.(\d+))?", name or "")
        return cls(int(found[1]), int(found[2] or 0)) if found else None


class Queue(BaseModel):
    """What was last published."""

    version: str = ""
    classes: list[str] = []
    asks: dict[int, Ask] = {}  # by task id, in order
    retired: dict[int, float] = {}  # moot tasks, and since when they have stood behind other work

    @classmethod
    def of(cls, project: Project) -> "Queue":
        return cls.model_validate(project.ledger.note("queue", {}))

    def remaining(self, project: Project) -> dict[int, Ask]:
        work = project.work
        return {
            task: ask
            if self.classes == project.interface.classes
            else work.pending.get(task, Ask(ask.kind, ask.image))
            for task, ask in self.asks.items()
            if task not in work.touched
            and task not in self.retired
            and (task in work.urls or task in work.open_tasks)
        }


def published_versions(project: Project) -> dict[Version, int]:
    """Our versions in Label Studio, with their numbers of predictions."""
    listing = project.studio.call("GET", f"projects/{project.id}/model-versions/", extended=True)
    parsed = ((Version.parse(each["model_version"]), each["count"]) for each in listing["static"])
    return {version: count for version, count in parsed if version}


def latest_version(project: Project) -> Version | None:
    return max(
        filter(None, [*published_versions(project), Version.parse(Queue.of(project).version)]),
        default=None,
    )
