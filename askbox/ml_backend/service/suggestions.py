"""The predictions that askbox stores in the user's project.

They hold what cannot be an annotation there: boxes made from clicks, and corrections from the work
project to an annotation that a person made in the user's project.
"""

from collections.abc import Mapping, Sequence
from statistics import mean

from pydantic import TypeAdapter

from askbox.core.answers import Box
from askbox.core.boxes import match
from askbox.ml_backend.service.project import Project
from askbox.questions.boxes import rectangle
from askbox.questions.interface import Interface
from askbox.questions.results import Json

SUGGESTED = "askbox-suggested"
MOVED_IOU = 0.8  # a click-made box that overlaps its prediction less has that replaced
REPLACED_AT_ONCE = 50  # predictions, since each takes two requests
BoxesByImage = TypeAdapter(dict[int, tuple[Box, ...]])


def suggestions(project: Project) -> dict[int, tuple[Box, ...]]:
    """The boxes that the user's project shows, by image."""
    noted = project.ledger.note("suggestions", {})
    is_current = noted.get("names") == project.interface.classes
    return BoxesByImage.validate_python(noted["boxes"]) if is_current else {}


def publish_suggestions(project: Project, made: Mapping[int, tuple[Box, ...]]) -> None:
    """`made` are the boxes from clicks. A prediction changes in place, as its task may be open."""
    studio, tasks, shown = project.studio, project.tasks, suggestions(project)
    made = {i: boxes for i, boxes in made.items() if i in tasks.labels and tasks.labels[i].clicks}
    made |= {image: tasks.labels[image].drawn or () for image in tasks.corrected}
    made |= {i: () for i in shown if i in tasks.urls and i not in tasks.labels}  # clicks deleted
    listing = studio.call("GET", f"projects/{project.id}/model-versions/", extended=True)
    count = sum(v["count"] for v in listing["static"] if v["model_version"] == SUGGESTED)
    shown = {image: boxes for image, boxes in shown.items() if image in tasks.urls}
    new = made.keys() - shown.keys() if count == len(shown) else set()  # else each is looked up
    moved = [
        image
        for image in made.keys() - new
        if image not in shown or not _are_alike(made[image], shown[image])
    ][:REPLACED_AT_ONCE]

    def body(image: int) -> Json:
        return {"task": image, **prediction(made[image], SUGGESTED, project.interface)}

    studio.import_predictions(project.id, map(body, new))
    for image in moved:
        listed = studio.call("GET", "predictions/", task=image)
        ours = [each["id"] for each in listed if each["model_version"] == SUGGESTED]
        method, path = ("PATCH", f"predictions/{ours[0]}/") if ours else ("POST", "predictions/")
        studio.call(method, path, body(image))
    shown |= {image: made[image] for image in (*new, *moved)}
    noted = BoxesByImage.dump_python(shown, mode="json")
    project.ledger.set_note("suggestions", {"names": project.interface.classes, "boxes": noted})
    if new and not project.fields["model_version"] and project.fields["show_collab_predictions"]:
        project.update(model_version=SUGGESTED)  # or its editor would not offer them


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
