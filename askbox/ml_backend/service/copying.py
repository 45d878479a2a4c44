"""Copying the boxes that were drawn in the work project into the user's project.

A copy is an annotation by the same person. askbox changes or deletes only a copy that nobody has
touched.
"""

from collections import defaultdict

import httpx

from askbox.core.answers import Kind
from askbox.label_config.copies import converted, copy_id, is_untouched_copy
from askbox.label_config.interface import control_names
from askbox.label_config.marker import Copied
from askbox.label_config.tasks import Submission
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import StudioError
from askbox.questions.results import Json


def copy_answers(project: Project, at_most: int | None = None) -> int:
    """Brings the copies into line with the last sync. Returns how many images changed."""
    tasks, done = project.tasks, 0
    boxed = {
        each.answer.image: each  # the latest
        for each in tasks.counted
        if each.in_work and each.answer and each.answer.kind is Kind.BOXES
    }
    marked = defaultdict(list)
    for number, task in tasks.work.items():
        if task.notes.copied:
            marked[task.notes.copied.task].append(number)
    for image in boxed.keys() | (marked.keys() & tasks.copies.keys()):
        if done == at_most:
            break
        if image in boxed and image not in tasks.annotated:
            done += _write(project, image, boxed[image])
        elif image in tasks.copies:  # its answer is gone, or a person's annotation has replaced it
            for number in marked[image]:  # so that this does not read as a person's deletion
                _mark(project, number, Copied(task=image, until=""))
            for copy in tasks.copies[image]:
                _change_copy(project, copy, None)
            done += 1
    if done:
        project.sync()
    return done


def _write(project: Project, image: int, source: Submission) -> bool:
    tasks, reader = project.tasks, project.tasks.reader
    labels, copies = tasks.labels[image], tasks.copies.get(image, [])
    if labels.has_unnamed:  # until a question, or the admin, has named that object's class
        return False
    result, controls = source.annotation["result"] or [], control_names(project.config)
    result = converted(result, labels.drawn or (), reader.work, reader.theirs, controls)
    body = {"result": result, "import_id": copy_id(result), "completed_by": source.user}
    is_current = [each["import_id"] for each in copies] == [body["import_id"]]
    try:
        if not copies:
            project.studio.call("POST", f"tasks/{image}/annotations/", body)
        for place, copy in enumerate(() if is_current else copies):
            _change_copy(project, copy, None if place else body)
    except StudioError as error:
        if error.status not in (httpx.codes.BAD_REQUEST, httpx.codes.NOT_FOUND):
            raise
        tasks.problems[image] = f"its boxes cannot be copied from the work project: {error}"
        return False
    is_final = tasks.work[source.task].answers >= tasks.answers_wanted
    copied = Copied(task=image, until=source.time, is_final=is_final)
    is_new = tasks.work[source.task].notes.copied != copied
    if is_new and is_final and project.fields["maximum_annotations"] > 1:
        # One copy stands for all the annotators, or the image would export several times.
        project.studio.call("PATCH", f"tasks/{image}/", {"overlap": 1, "is_labeled": True})
    _mark(project, source.task, copied)
    return is_new or not is_current


def _change_copy(project: Project, copy: Json, body: Json | None) -> None:
    """Replaces or deletes it, unless someone has edited it since the last sync."""
    path = f"annotations/{copy['id']}/"
    if is_untouched_copy(project.studio.call("GET", path)):
        project.studio.call("PATCH" if body else "DELETE", path, body)


def _mark(project: Project, task: int, copied: Copied) -> None:
    if (notes := project.tasks.work[task].notes).copied == copied:
        return
    notes = notes.model_copy(update={"copied": copied, "classes": project.classes})
    project.studio.call("PATCH", f"tasks/{task}/", {"meta": notes.stored()})
