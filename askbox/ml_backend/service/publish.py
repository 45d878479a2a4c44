"""Putting a ranked queue before the annotators, in the work project.

Each publication is a new model version: predictions whose scores give the order and whose results
give the templates. Nothing is ever deleted here, since that would make an open task's Submit fail.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from askbox.core.answers import Ask, Kind, Purpose
from askbox.core.progress import Track, silently
from askbox.label_config.label_stream import PROJECT_FIELDS
from askbox.ml_backend.service.imported_labels import imported_boxes
from askbox.ml_backend.service.new_tasks import new_tasks
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import (
    Queue,
    Version,
    current_version,
    latest_version,
    published_versions,
)
from askbox.ml_backend.service.searches import question_key, requested_questions
from askbox.questions.grid import in_grids
from askbox.questions.kinds import prediction_result
from askbox.questions.results import Json

LAST = 1.0  # the lowest score is served first
RANDOM_IMAGES = 50  # in a queue that no model has ranked; it is filled up when half are left


def close_moot_tasks(project: Project) -> None:
    moot = project.tasks.moot_tasks(project.connected_state().settings.strategy)
    close_tasks(project, moot)


def close_tasks(project: Project, tasks: Collection[int]) -> None:
    """Takes work tasks out of the label stream. Whoever has one open can still submit it."""
    for task in tasks:
        project.studio.call("PATCH", f"tasks/{task}/", {"overlap": 0, "is_labeled": True})
    if tasks:
        project.sync()


def needs_repair(project: Project) -> bool:
    """Whether Label Studio has stopped following the queue, or is running out of teaching tasks."""
    queue, version, tasks = Queue.of(project), current_version(project), project.tasks
    if not tasks.open:
        return bool(_random_images(project, ()))
    existing = queue.asks.keys() & tasks.work.keys()
    return (
        version is None
        or str(version) != queue.version
        or (queue.generation != project.classes.generation and bool(queue.remaining(project)))
        # Without a prediction, a question would open as a box task.
        or any(t.ask.kind is not Kind.BOXES and i not in existing for i, t in tasks.open.items())
        or published_versions(project.studio, project.work["id"]).get(version, 0) < len(existing)
        or bool(_random_images(project, list(queue.remaining(project).values())))
    )


def repair(project: Project, questions: Sequence[Ask] = ()) -> None:
    """Publishes what is left of the queue again, with random images where no model can rank.

    Any `questions` join it.
    """
    latest, remaining = latest_version(project), Queue.of(project).remaining(project)
    left = [ask for task, ask in remaining.items() if task not in project.tasks.pending]
    left += _random_images(project, list(remaining.values()))
    if not left and not project.tasks.pending:
        left = project.loop_state().teaching_queue(RANDOM_IMAGES)
    version = Version(latest.round, latest.revision + 1) if latest else Version(0)
    publish(project, [*questions, *left], version)


def _random_images(project: Project, queued: Sequence[Ask]) -> list[Ask]:
    """Those to add so that nobody runs out of work before a round can rank the images."""
    if 2 * len(queued) > RANDOM_IMAGES:
        return []
    state, taken = project.loop_state(), {ask.image for ask in queued}
    if queued and not state.is_teaching:
        return []
    return [ask for ask in state.teaching_queue(RANDOM_IMAGES) if ask.image not in taken]


def publish(
    project: Project,
    asks: Sequence[Ask],
    version: Version,
    track: Track = silently,
    labelled: Collection[int] = (),
) -> None:
    """The unanswered questions and follow-ups stay at the head of the queue, and `asks` follow.

    What a search has found goes before all of them.
    `labelled` are the images that were complete when the asks were chosen. Only those come back.
    """
    close_moot_tasks(project)
    tasks, work = project.tasks, project.work
    earlier = Queue.of(project).remaining(project)  # has the boxes that follow-ups were given
    skipped = project.loop_state().skipped_images

    def is_first_pass(ask: Ask) -> bool:
        """A validation task is none: it keeps its place in the queue, and stays empty."""
        is_new_image = not ask.kind.is_question and ask.image not in labelled
        return is_new_image and ask.purpose is not Purpose.VALIDATE

    def is_wanted(ask: Ask) -> bool:
        """Answers may have come in while the model trained."""
        is_repair = ask.purpose is Purpose.NEW_CLASS or (
            ask.purpose is Purpose.SECOND_LOOK and ask.kind is Kind.CLASS
        )
        return not (
            ask.image not in tasks.urls
            or tasks.is_moot(ask, is_first_pass(ask))
            or (is_first_pass(ask) and ask.image in skipped)
            or (is_repair and tasks.reader.lost)  # the admin may yet say that it was a rename
        )

    asks = list(filter(is_wanted, asks))
    if project.connected_state().settings.grid:
        asks = in_grids(asks)
    # Each entry is a task's id, or None for one that does not exist yet.
    order = [
        *((task, earlier.get(task, ask)) for task, ask in tasks.pending.items()),
        *((tasks.first_passes.get(a.image) if is_first_pass(a) else None, a) for a in asks),
        *((number, task.ask) for number, task in tasks.open.items() if task.is_touched),
    ]
    if requested := requested_questions(project):
        keys = project.classes.keys
        order.sort(key=lambda e: requested.isdisjoint(question_key(p, keys) for p in e[1].parts))

    bare = {
        rank: ask
        for rank, (task, ask) in enumerate(order)
        if ask.kind is Kind.BOXES
        and is_first_pass(ask)
        and not ask.boxes
        and task not in tasks.pending
    }
    imported = imported_boxes(project, {ask.image for ask in bare.values()})
    for rank, ask in bare.items():
        order[rank] = order[rank][0], replace(ask, boxes=imported.get(ask.image, ()))

    def prediction(rank: int, name: object = version, score: float | None = None) -> Json:
        return {
            "model_version": str(name),
            "score": rank / len(order) if score is None else score,
            "result": prediction_result(order[rank][1], tasks.reader.work),
        }

    ids = {rank: task for rank, (task, _) in enumerate(order) if task is not None}
    project.studio.import_predictions(
        work["id"], ({"task": task, **prediction(rank)} for rank, task in ids.items())
    )
    new = {rank: (a, is_first_pass(a)) for rank, (task, a) in enumerate(order) if task is None}
    bodies = new_tasks(project, new, track)
    for rank, body in bodies.items():
        # A new task can be served before the version changes, so it gets its template in both.
        before = [prediction(rank, work["model_version"], LAST)] if work["model_version"] else []
        body["predictions"] = [prediction(rank), *before]
    ids.update(zip(bodies, project.studio.import_tasks(work["id"], bodies.values()), strict=True))
    if ids:  # Label Studio accepts no version without predictions
        project.update_work(model_version=str(version), **PROJECT_FIELDS)
    queue = Queue(
        version=project.work["model_version"] or "",
        classes=project.classes.keys,
        generation=project.classes.generation,
        asks={ids[rank]: order[rank][1] for rank in sorted(ids)},
    )
    project.ledger.set_note("queue", queue.model_dump(mode="json"))
    project.sync()
