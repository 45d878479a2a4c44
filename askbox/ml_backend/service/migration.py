"""Upgrading a project of askbox 0.2.0, which held askbox's tasks and templates itself.

Every step can be repeated, and the config goes last. So after an interruption, the project still
shows as one to upgrade, and the next run finishes the work.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import httpx

from askbox.core.answers import Ask, Kind
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically
from askbox.label_config.copies import converted
from askbox.label_config.instructions import without_examples
from askbox.label_config.interface import control_names, parse
from askbox.label_config.legacy import unwrapped
from askbox.label_config.marker import KEY, Marker, Notes, image_url, read_marker
from askbox.label_config.pool import NO_IMAGE
from askbox.label_config.task_reading import read_tasks
from askbox.label_config.tasks import ProjectTasks
from askbox.ml_backend.service import work_project
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import published_versions
from askbox.ml_backend.service.sync import FIELDS, sync
from askbox.ml_backend.service.work_project import Carried
from askbox.ml_backend.studio.client import StudioError
from askbox.questions.results import Json
from askbox.questions.shapes import read_boxes

BOXED_TAB = "Boxed images"
DELETED_AT_ONCE = 500  # tasks


def backup_path(project: Project) -> Path:
    return project.folder / "backup-0.2.0.json"


def migrate(project: Project) -> None:
    """The caller holds the project's "queue" lock."""
    pages = project.studio.tasks(project.id, f"{FIELDS},drafts")
    tasks = [task for page in pages for task in page]
    _back_up(project, tasks)
    project.sync(thorough=True)
    moving = {
        task["id"]: [each for each in task["annotations"] if _is_ours(task, each)] for task in tasks
    }
    number = work_project.create(project, _carried(project, tasks, moving))
    _check(project, tasks, moving, number)
    project.change_state(lambda state: state.changed(work_project=number))
    _remove_tasks(project, tasks, moving)
    _restore_project(project)
    project.ledger.set_note("queue", {})


def _back_up(project: Project, tasks: list[Json]) -> None:
    """Keeps the first backup, which alone is whole if an earlier run was interrupted."""
    path = backup_path(project)
    if not path.exists():
        write_atomically(path.with_suffix(".xml"), project.fields["label_config"].encode())
        write_atomically(path, json.dumps(tasks).encode(), private=True)


def _is_ours(task: Json, annotation: Json) -> bool:
    """Whether an annotation or a draft needs askbox's task, or one of its controls."""
    controls = (str(item.get("from_name")) for item in annotation["result"] or ())
    return bool(read_marker(task["data"])) or any(name.startswith(f"{KEY}_") for name in controls)


def _carried(
    project: Project, tasks: list[Json], moving: dict[int, list[Json]]
) -> Iterator[Carried]:
    pool, reader, controls = project.tasks.pool, project.tasks.reader, control_names(project.config)

    def upgraded(marker: Marker) -> Marker:
        image = next(iter(pool.sources_of(marker)), NO_IMAGE)
        now = {"tiles": [upgraded(tile) for tile in marker.tiles]}
        if image == NO_IMAGE:
            return marker.model_copy(update=now)
        place = Marker.of(Ask(Kind.BOXES, image), [], pool.urls, pool.digests)
        fields = place.model_dump(include={"source_task", "source_image", "address", "digest"})
        return marker.model_copy(update=now | fields)

    def in_work_terms(annotation: Json, marker: Marker) -> Json:
        result, theirs = annotation["result"] or [], project.interface
        try:
            boxes = [] if marker.kind.is_question else [b for b, _ in read_boxes(result, theirs)]
        except AttributeError, KeyError, TypeError, ValueError:  # it stays as unreadable as it is
            boxes = []
        if boxes:
            result = converted(result, boxes, theirs, reader.work, controls)
        return {**annotation, "result": result}

    for task in tasks:
        marker, annotations = read_marker(task["data"]), moving[task["id"]]
        if not annotations or (marker is None and task["id"] not in pool.by_task):
            continue
        first_pass = marker is None
        marker = marker or Marker.of(Ask(Kind.BOXES, pool.by_task[task["id"]]), [], pool.urls, {})
        marker = upgraded(marker).model_copy(update={"is_first_pass": first_pass})
        times = {each["id"]: each["updated_at"] for each in annotations}
        shown = task["data"][KEY] if marker.kind.is_question else {}
        yield Carried(
            marker,
            Notes(asked_at=max(times.values()), answered_at=times),
            [in_work_terms(each, marker) for each in annotations],
            image_url(task["data"], project.interface.image_key) if shown else None,
            shown.get("prompt", ""),
            tuple(shown.get("titles", ())),
        )


def _check(project: Project, tasks: list[Json], moving: dict[int, list[Json]], number: int) -> None:
    """Every answer that moves must read the same in the work project, with its author and time."""

    def answers(read: ProjectTasks) -> Counter[str]:
        def rounded(xyxy: tuple[float, ...]) -> tuple[float, ...]:
            return tuple(round(value, 6) for value in xyxy)

        return Counter(
            repr(
                (
                    each.user if each.user in members else None,
                    each.time,
                    each.answer and replace(each.answer, boxes=(), undrawn=(), is_imported=False),
                    each.answer and [(rounded(box.xyxy), box.label) for box in each.answer.boxes],
                )
            )
            for each in read.submissions
        )

    sync(project.studio, number, project.ledger)
    members = {user["id"] for user in project.studio.call("GET", "users/")}
    old = [{**task, "annotations": moving[task["id"]]} for task in tasks]
    authors = {each["completed_by"] for task in old for each in task["annotations"]}
    members = members if authors <= members else set()  # a former member's go to the token's user
    new = [{**task, "annotations": []} for task in tasks] + project.ledger.tasks(number)
    before, after = (answers(read_tasks(t, project.interface, project.classes)) for t in (old, new))
    if lost := before - after:
        raise AskboxError(
            f"{lost.total()} answers do not read the same in the work project, so project "
            f"{project.id} is unchanged. Its backup is {backup_path(project)}."
        )


def _remove_tasks(project: Project, tasks: list[Json], moving: dict[int, list[Json]]) -> None:
    call, ours = project.studio.call, []
    sync(project.studio, project.id, project.ledger, thorough=True)

    def versions(of: list[Json]) -> set[tuple[int, str]]:
        return {(each["id"], each["updated_at"]) for task in of for each in task["annotations"]}

    if versions(project.ledger.tasks(project.id)) - versions(tasks):
        raise AskboxError(
            f"Someone is labelling in project {project.id}. Ask them to pause, and run this again."
        )
    for task in tasks:
        is_marked = read_marker(task["data"]) is not None
        if is_marked and task["id"] not in project.tasks.pool.urls:
            ours.append(task["id"])
            continue
        for annotation in moving[task["id"]]:
            call("DELETE", f"annotations/{annotation['id']}/")
        for draft in (each for each in task["drafts"] if _is_ours(task, each)):
            call("DELETE", f"drafts/{draft['id']}/")
        if is_marked:  # a follow-up is all that is left of its image
            call("PATCH", f"tasks/{task['id']}/", {"data": project.tasks.pool.data[task["id"]]})
    for start in range(0, len(ours), DELETED_AT_ONCE):
        chosen = {"selectedItems": {"all": False, "included": ours[start:][:DELETED_AT_ONCE]}}
        call("POST", "dm/actions/", chosen, id="delete_tasks", project=project.id)


def _restore_project(project: Project) -> None:
    assert project.legacy
    call, path, before = project.studio.call, f"projects/{project.id}", dict(project.legacy.before)
    for version in published_versions(project.studio, project.id):
        call("DELETE", f"{path}/model-versions/", {"model_version": str(version)})
    for view in call("GET", "dm/views/", project=project.id):
        if view["data"].get("title") == BOXED_TAB:
            call("DELETE", f"dm/views/{view['id']}/")
    call("POST", f"{path}/summary/reset/")  # it counts the controls in use, and may be behind
    if project.legacy.connected:
        version = before.pop("model_version", None)
        own = without_examples(project.fields["expert_instruction"])
        project.update(**before, expert_instruction=own)
        try:
            project.update(model_version=version or "")
        except StudioError as error:
            if error.status != httpx.codes.BAD_REQUEST:  # which says that the version is gone
                raise
    project.update(label_config=unwrapped(parse(project.fields["label_config"])))
