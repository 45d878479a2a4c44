"""How Label Studio's counts lead to askbox's, line by line."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from askbox.core.labels import ImageState
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Queue
from askbox.ml_backend.studio.client import StudioError
from askbox.questions.results import Json

COMPLETE = (ImageState.BOXED, ImageState.CLICKED, ImageState.EMPTY)
UNREAD = "Changes that askbox has not read yet; it does not look while it trains"


@dataclass(frozen=True)
class Reconciliation:
    """A count of Label Studio's, plus the differences, is a count of askbox's."""

    theirs: tuple[str, int]
    differences: list[tuple[str, int]]
    ours: tuple[str, int]
    project_id: int  # where Label Studio shows its count

    @classmethod
    def of(
        cls,
        project_id: int,
        theirs: tuple[str, int],
        known: Mapping[str, int],
        ours: tuple[str, int],
        rest: str = UNREAD,
    ) -> Reconciliation:
        """`rest` names whatever the known differences leave unexplained."""
        lines = {**known, rest: ours[1] - theirs[1] - sum(known.values())}
        return cls(theirs, [(why, n) for why, n in lines.items() if n], ours, project_id)


@dataclass(frozen=True)
class Counts:
    tables: list[Reconciliation]
    is_fresh: bool  # False if Label Studio did not answer, so that its counts are the last known


def read_counts(project: Project) -> Counts:
    own, work, is_fresh = project.fields, project.work_fields, False
    with suppress(StudioError):
        own, work = project.studio.project(own["id"]), work and project.studio.project(work["id"])
        is_fresh = True
    tables = [_images(project, own), _complete(project, own)]
    if work:
        tables += [_answers(project, work), _queued(project, work)]
    return Counts(tables, is_fresh)


def _images(project: Project, own: Json) -> Reconciliation:
    pool, read = project.tasks.pool, len(project.ledger.task_ids(project.id))
    return Reconciliation.of(
        own["id"],
        ("Tasks in your project", own["task_number"] or 0),
        {
            "Tasks that hold no image": len(pool.by_task) - read,
            "Tasks with the same image address as an earlier task": len(pool.urls)
            - len(pool.by_task),
        },
        ("Images", len(pool.urls)),
    )


def _complete(project: Project, own: Json) -> Reconciliation:
    tasks, state = project.tasks, project.loop_state()
    complete = {i for i in state.labels if i in tasks.urls and state.state_of(i) in COMPLETE}
    annotated = tasks.annotated | tasks.copies.keys()
    clicked = {image for image in complete - annotated if state.labels[image].drawn is None}
    return Reconciliation.of(
        own["id"],
        ("Completed tasks in your project", own["finished_task_number"] or 0),
        {
            "Images done with clicks, whose boxes your project holds as predictions": len(clicked),
            "Images boxed in the work project and not copied yet": len(
                complete - annotated - clicked
            ),
            "Annotated images that lack a class, or whose file has changed": -len(
                annotated - complete
            ),
        },
        ("Images complete", len(complete)),
        "Tasks that repeat an image, were skipped or wait for more annotators, and changes that "
        "askbox has not read yet",
    )


def _answers(project: Project, work: Json) -> Reconciliation:
    tasks = project.tasks
    annotations = sum(task.answers for task in tasks.work.values())
    parts = sum(task.answers * len(task.ask.parts) for task in tasks.work.values())
    in_work = sum(each.in_work for each in tasks.counted if each.answer)
    return Reconciliation.of(
        work["id"],
        ("Annotations in the work project", work["total_annotations_number"] or 0),
        {
            "Further answers in grids, where each picture counts": parts - annotations,
            "Answers that were overruled, said “can't tell” or lost their image": in_work - parts,
            "Annotations that were made or imported in your project": len(tasks.answers) - in_work,
        },
        ("Answers", len(tasks.answers)),
    )


def _queued(project: Project, work: Json) -> Reconciliation:
    tasks, queued = project.tasks.work.values(), Queue.of(project).remaining(project)
    touched = sum(task.is_touched for task in tasks)
    closed = sum(task.is_closed and not task.is_touched for task in tasks)
    parts = sum(len(ask.parts) for ask in queued.values())
    return Reconciliation.of(
        work["id"],
        ("Tasks in the work project", work["task_number"] or 0),
        {
            "Tasks that were answered or skipped": -touched,
            "Tasks that askbox withdrew, which Label Studio counts as completed": -closed,
            "Tasks of earlier rounds that wait behind the queue": touched
            + closed
            + len(queued)
            - len(tasks),
            "Further questions in grids, where each picture counts": parts - len(queued),
        },
        ("Queued", parts),
    )
