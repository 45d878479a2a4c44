"""Where a project stands."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from askbox.answers import Kind
from askbox.ml_backend.project import Project
from askbox.ml_backend.publish import Queue, Version
from askbox.situation import ImageState

HEARTBEAT_SECONDS = 180  # without a sign of life for this long, no backend is running


@dataclass(frozen=True)
class Status:
    project: int
    title: str
    connected: bool
    round: int
    model_version: str | None
    stage: str
    answers: dict[str, int]  # tasks, by kind
    queued: dict[str, int]
    images: dict[str, int]  # by how far they are labelled
    human_hours: float  # by the cost profile
    validation_map: float | None  # percent, at IoU 0.5
    round_seconds: float | None
    hard_switch: bool
    settings: dict[str, Any]
    settings_error: str | None
    activity: str | None  # None when no backend is running
    last_error: str | None
    problems: dict[int, str]  # by task id


def report_activity(project: Project, activity: str | None) -> None:
    project.ledger.set_note("activity", [activity, time.time() // 30 * 30])


def read_status(project: Project) -> Status:
    settings_error = project.adopt_extra_params() if project.is_connected else None
    project.sync()
    situation, rounds = project.situation(), project.ledger.rounds()
    last, version = rounds[-1] if rounds else None, Version.parse(project.fields["model_version"])
    activity, reported_at = project.ledger.note("activity", [None, 0])

    stage = "learning"
    if situation.is_teaching:
        boxed = sum(len(each.drawn or ()) for each in situation.known.values())
        stage = f"teaching ({boxed} of {situation.settings.teach_objects} objects)"
    answers = Counter(answer.kind for answer in situation.answers)
    queued = Counter(ask.kind for ask in Queue.of(project).remaining(project).values())
    images = Counter(situation.state_of(image) for image in project.work.urls)
    return Status(
        project=project.id,
        title=project.fields["title"],
        connected=project.is_connected,
        round=max(last.number if last else 0, version.round if version else 0),
        model_version=project.fields["model_version"] or None,
        stage=stage if project.is_connected else "not connected",
        answers={kind.value: answers[kind] for kind in Kind},
        queued={kind.value: queued[kind] for kind in Kind},
        images={each.value: images[each] for each in ImageState},
        human_hours=round(situation.seconds / 3600, 3),
        validation_map=last.map50 if last else None,
        round_seconds=round(last.seconds, 1) if last else None,
        hard_switch=situation.settings.hard_switch,
        settings=situation.settings.model_dump(),
        settings_error=settings_error,
        activity=activity if time.time() - reported_at < HEARTBEAT_SECONDS else None,
        last_error=project.ledger.note("last_error"),
        problems={**project.work.problems, **project.unreadable()},
    )
