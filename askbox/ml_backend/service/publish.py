"""Putting a ranked queue before the annotators.

Each publication is a new model version: predictions whose scores give the order and whose results
give the templates. Nothing is ever deleted here, since that would make an open task's Submit fail.
"""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache

from PIL import Image

from askbox.core.answers import Ask, Kind, Purpose
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.progress import Track, silently
from askbox.label_config.own_tasks import task_data
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Queue, Version, latest_version, published_versions
from askbox.questions.grid import in_grids
from askbox.questions.kinds import prediction_result
from askbox.questions.results import Json

QUEUE_FIELDS = {"sampling": "Uncertainty sampling", "show_collab_predictions": True}
LAST = 1.0  # the lowest score is served first
IMPORT_BATCH = 100  # tasks in one request


def needs_repair(project: Project) -> bool:
    """Whether Label Studio has stopped following the queue, or could open a question for boxes."""
    queue, version = Queue.of(project), Version.parse(project.fields["model_version"])
    existing = queue.asks.keys() & project.ledger.task_ids()
    return (
        version is None
        or str(version) != queue.version
        or any(project.fields[name] != value for name, value in QUEUE_FIELDS.items())
        or any(
            each.ask.kind is not Kind.BOXES and task not in existing
            for task, each in project.work.open_tasks.items()
        )
        or published_versions(project).get(version, 0) < len(existing)
    )


def repair(project: Project) -> None:
    """Publishes what is left of the queue again; where there is none, random images for boxes."""
    latest = latest_version(project)
    left = [
        ask
        for task, ask in Queue.of(project).remaining(project).items()
        if task in project.work.urls
    ]
    version = Version(latest.round, latest.revision + 1) if latest else Version(0)
    publish(project, left or project.loop_state().teaching_queue(), version)


def publish(
    project: Project,
    asks: Sequence[Ask],
    version: Version,
    track: Track = silently,
    clicked: Collection[int] = (),
) -> None:
    """Our unanswered tasks stay at the head of the queue, unless moot, and `asks` follow.

    `clicked` are the images that had been clicked when the asks were chosen. Only those come back.
    """
    work, interface, before = project.work, project.interface, Queue.of(project)
    earlier = before.remaining(project)  # has the boxes that follow-ups were given
    moot = [task for task, ask in work.pending.items() if work.is_moot(ask)]
    since = before.retired if earlier else {}  # once the queue runs dry, anyone may have opened one
    retired = {task: since.get(task, time.time()) for task in moot}
    waiting = {t: earlier.get(t, ask) for t, ask in work.pending.items() if t not in retired}
    begun = {task: each.ask for task, each in work.open_tasks.items() if task not in waiting}

    def prediction(ask: Ask, score: float, name: object = version) -> Json:
        return {
            "model_version": str(name),
            "score": score,
            "result": prediction_result(ask, interface),
        }

    def is_new_task(ask: Ask) -> bool:
        comes_back = ask.kind is Kind.BOXES and ask.image in clicked
        return ask.kind.is_question or comes_back or ask.purpose is Purpose.AUDIT

    # Answers came in while the model trained.
    asks = [
        a for a in asks if a.image in work.urls and (is_new_task(a) or a.image not in work.touched)
    ]
    asks = [ask for ask in asks if not (is_new_task(ask) and work.is_moot(ask))]
    if project.connected_state().settings.grid:
        asks = in_grids(asks)
    # Each entry is a task's id, or None for one that does not exist yet.
    order = [
        *waiting.items(),
        *((None if is_new_task(a) else a.image, a) for a in asks),
        *begun.items(),
    ]
    scores = [rank / len(order) for rank in range(len(order))]
    tasks = {rank: task for rank, (task, _) in enumerate(order) if task is not None}

    batch = [
        {"task": task, **prediction(order[rank][1], scores[rank])} for rank, task in tasks.items()
    ]
    if batch:
        created = project.studio.call("POST", f"projects/{project.id}/import/predictions", batch)[
            "created"
        ]
        if created != len(batch):
            raise AskboxError(f"Label Studio kept only {created} of {len(batch)} predictions.")

    # A new task can be served before the version changes, so it gets its template in both.
    current = project.fields["model_version"]
    new = _task_data(
        project, {rank: ask for rank, (task, ask) in enumerate(order) if task is None}, track
    )
    ranks = sorted(new)
    for start in range(0, len(ranks), IMPORT_BATCH):
        part = ranks[start : start + IMPORT_BATCH]
        body = [
            {
                "data": new[rank],
                "predictions": [prediction(order[rank][1], scores[rank])]
                + ([prediction(order[rank][1], LAST, current)] if current else []),
            }
            for rank in part
        ]
        reply = project.studio.call(
            "POST", f"projects/{project.id}/import", body, return_task_ids=True
        )
        tasks.update(zip(part, reply["task_ids"], strict=True))

    if tasks:  # Label Studio accepts no version without predictions
        project.update(model_version=str(version), **QUEUE_FIELDS)
    queue = Queue(
        version=project.fields["model_version"] or "",
        classes=interface.classes,
        asks={tasks[rank]: order[rank][1] for rank in sorted(tasks)},
        retired=retired,
    )
    project.ledger.set_note("queue", queue.model_dump(mode="json"))


def _task_data(project: Project, asks: dict[int, Ask], track: Track) -> dict[int, Json]:
    @lru_cache(maxsize=1)
    def picture(image: int) -> Image.Image:
        try:
            return project.picture(image)
        except UnreadableImage as error:
            project.report_unreadable({image: str(error)})
            raise

    data = {}
    for rank, ask in track(
        sorted(asks.items(), key=lambda item: item[1].image), "Preparing questions"
    ):
        with suppress(UnreadableImage):
            data[rank] = task_data(ask, project.work.data, picture, project.interface)
    return data
