"""Showing the work project's results in the user's project.

Boxes that a person drew become an annotation by that person, and boxes made from clicks become a
prediction. askbox changes or deletes only a copy that nobody has touched.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean

import httpx
from pydantic import TypeAdapter

from askbox.core.answers import Box, Kind
from askbox.core.boxes import match
from askbox.label_config.copies import converted, copy_id, is_untouched_copy
from askbox.label_config.interface import control_names
from askbox.label_config.marker import Copied
from askbox.label_config.tasks import Submission
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import StudioError
from askbox.questions.boxes import rectangle
from askbox.questions.interface import Interface
from askbox.questions.results import Json

CLICKS_VERSION = "askbox-clicks"
MOVED_IOU = 0.8  # a click-made box that overlaps its prediction less has that replaced
REPLACED_AT_ONCE = 50  # predictions, since each takes two requests
BoxesByImage = TypeAdapter(dict[int, tuple[Box, ...]])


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
    return _mark(project, source.task, Copied(task=image, until=source.time)) or not is_current


def _change_copy(project: Project, copy: Json, body: Json | None) -> None:
    """Replaces or deletes it, unless someone has edited it since the last sync."""
    path = f"annotations/{copy['id']}/"
    if is_untouched_copy(project.studio.call("GET", path)):
        project.studio.call("PATCH" if body else "DELETE", path, body)


def _mark(project: Project, task: int, copied: Copied) -> bool:
    if (notes := project.tasks.work[task].notes).copied == copied:
        return False
    notes = notes.model_copy(update={"copied": copied, "classes": project.classes})
    project.studio.call("PATCH", f"tasks/{task}/", {"meta": notes.stored()})
    return True


def click_boxes(project: Project) -> dict[int, tuple[Box, ...]]:
    """The boxes made from clicks that the user's project shows, by image."""
    noted = project.ledger.note("click_boxes", {})
    is_current = noted.get("names") == project.interface.classes
    return BoxesByImage.validate_python(noted["boxes"]) if is_current else {}


def publish_click_boxes(project: Project, made: Mapping[int, tuple[Box, ...]]) -> None:
    """Gives each clicked image one prediction. It is changed in place, as its task may be open."""
    studio, tasks, shown = project.studio, project.tasks, click_boxes(project)
    made = {i: boxes for i, boxes in made.items() if i in tasks.labels and tasks.labels[i].clicks}
    made |= {i: () for i in shown if i in tasks.urls and i not in tasks.labels}  # clicks deleted
    listing = studio.call("GET", f"projects/{project.id}/model-versions/", extended=True)
    count = sum(v["count"] for v in listing["static"] if v["model_version"] == CLICKS_VERSION)
    shown = {image: boxes for image, boxes in shown.items() if image in tasks.urls}
    new = made.keys() - shown.keys() if count == len(shown) else set()  # else each is looked up
    moved = [
        image
        for image in made.keys() - new
        if image not in shown or not _are_alike(made[image], shown[image])
    ][:REPLACED_AT_ONCE]

    def body(image: int) -> Json:
        return {"task": image, **prediction(made[image], CLICKS_VERSION, project.interface)}

    studio.import_predictions(project.id, map(body, new))
    for image in moved:
        listed = studio.call("GET", "predictions/", task=image)
        ours = [each["id"] for each in listed if each["model_version"] == CLICKS_VERSION]
        method, path = ("PATCH", f"predictions/{ours[0]}/") if ours else ("POST", "predictions/")
        studio.call(method, path, body(image))
    shown |= {image: made[image] for image in (*new, *moved)}
    noted = BoxesByImage.dump_python(shown, mode="json")
    project.ledger.set_note("click_boxes", {"names": project.interface.classes, "boxes": noted})
    if new and not project.fields["model_version"] and project.fields["show_collab_predictions"]:
        project.update(model_version=CLICKS_VERSION)  # or its editor would not offer them


def prediction(boxes: Sequence[Box], version: str, interface: Interface) -> Json:
    """An ordinary prediction for the user's project, whose score is its boxes' mean confidence."""
    return {
        "model_version": version,
        "score": mean(box.score for box in boxes) if boxes else 0.0,
        "result": [
            item
            for index, box in enumerate(boxes)
            for item in rectangle(box, f"predicted-{index}", interface)
        ],
    }


def _are_alike(a: Sequence[Box], b: Sequence[Box]) -> bool:
    return len(a) == len(b) and None not in match(a, b, MOVED_IOU)
