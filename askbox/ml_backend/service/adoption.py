"""Connecting a project to askbox, and giving it back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from askbox.core.errors import AskboxError
from askbox.label_config.label_stream import PROJECT_FIELDS
from askbox.ml_backend.service import work_project
from askbox.ml_backend.service.cleanup import delete_unanswered, drafted
from askbox.ml_backend.service.copying import copy_answers
from askbox.ml_backend.service.migration import backup_path, migrate
from askbox.ml_backend.service.ownership import our_name
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import close_moot_tasks, close_tasks, needs_repair, repair
from askbox.ml_backend.service.queue import current_version
from askbox.ml_backend.service.registration import (
    BACKEND_TITLE,
    BackendRefused,
    is_registered,
    local_backend_url,
    register,
    sides,
    unregister,
)
from askbox.ml_backend.service.suggestions import publish_suggestions


@dataclass(frozen=True)
class Change:
    summary: str
    apply: Callable[[], object]


def connect(project: Project, backend_url: str | None) -> list[str]:
    """Returns what was done."""
    done = []
    with project.in_charge():
        for change in connection_changes(project, backend_url):
            try:
                change.apply()
                done.append(change.summary)
            except BackendRefused as error:
                project.log.warning(
                    "%s askbox will poll instead; use `askbox settings` and `askbox train`.", error
                )
        project.sync()
        copy_answers(project)
    return done


def connection_changes(project: Project, backend_url: str | None) -> list[Change]:
    """What connecting would do, in order. Nothing, for a project that is connected."""
    changes, work = [], project.work_fields
    if project.legacy:
        summary = (
            f"Back the project up to {backup_path(project)}, move askbox's tasks and their answers "
            "to a work project, and take askbox's tags out of the labeling config"
        )
        changes.append(Change(summary, partial(migrate, project)))
    elif work is None:
        summary = "Make a work project for askbox's tasks"
        if project.state and project.state.work_project:
            count = sum(len(each.annotations) for each in work_project.rescued(project))
            summary = f"Rebuild the deleted work project, with the {count} answers known here"
        changes.append(Change(summary, partial(_make_work_project, project)))
    is_unranked = work is not None and (
        any(work[name] != value for name, value in PROJECT_FIELDS.items())
        or (
            project.fields["task_number"] > project.fields["finished_task_number"]
            and not current_version(project)
        )
    )
    if project.connection_problem or is_unranked:
        changes.append(Change("Serve its tasks in askbox's order", partial(_start, project)))
    url = backend_url or local_backend_url(project)
    if url and (
        work is None
        or not all(is_registered(project.studio, n, url) for n in sides(project).values())
    ):
        summary = f'Register {url} as the ML backend "{BACKEND_TITLE}" of both projects'
        changes.append(Change(summary, partial(_register, project, url)))
    return changes


def _make_work_project(project: Project) -> None:
    project.sync()
    lost = project.state and project.state.work_project
    number = work_project.create(project, work_project.rescued(project))
    project.change_state(
        lambda s: s.changed(work_project=number, connected=False, copied_fields={})
    )
    project.reload()
    project.ledger.set_note("queue", {})
    if lost:
        project.sync()  # its questions have lost their pictures, so nobody may get one again
        close_tasks(project, [i for i, t in project.tasks.open.items() if t.ask.kind.is_question])
        project.ledger.update_tasks(lost, deleted=project.ledger.task_ids(lost))


def _start(project: Project) -> None:
    if not project.is_connected:
        project.change_state(lambda state: state.changed(connected=True, owner=our_name()))
    project.sync()
    work_project.follow_fields(project)
    close_moot_tasks(project)
    if needs_repair(project):
        repair(project)


def _register(project: Project, url: str) -> None:
    for number in reversed(sides(project).values()):
        register(project, number, url)
    project.reload()
    if not project.fields["model_version"] and project.fields["show_collab_predictions"]:
        project.update(model_version=BACKEND_TITLE)  # as Label Studio does for a new backend
    if len(project.studio.call("GET", "ml/", project=project.id)) > 1:
        project.log.warning(
            "This project has another ML backend. Label Studio asks only the oldest one for "
            "predictions there. The work project is not affected."
        )


def disconnect(project: Project) -> tuple[int, int]:
    """Returns the numbers of unanswered tasks removed and of images with a suggestion.

    The work project stays, with its answers. It is safe to repeat.
    """
    with project.in_charge():
        if project.legacy:
            migrate(project)
        if project.state is None:
            raise AskboxError(f"Project {project.id} was never connected.")
        project.change_state(lambda state: state.changed(connected=False))
        for number in sides(project).values():
            unregister(project.studio, number)
        project.sync()
        untouched = {i for i, task in project.tasks.work.items() if not task.is_touched}
        unanswered = sorted(untouched - {task["id"] for task in drafted(project)})
        delete_unanswered(project, unanswered)
        project.sync()
        if project.work_fields:
            close_tasks(project, project.tasks.open)  # or a second annotator would still get them
            copy_answers(project)
            publish_suggestions(project, {})
        project.ledger.set_note("queue", {})
        clicked = {image for image, each in project.tasks.labels.items() if each.clicks}
        return len(unanswered), len(clicked | project.tasks.corrected)
