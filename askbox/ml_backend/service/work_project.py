"""Making a work project, keeping its fields right, and carrying answered tasks into it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from askbox.label_config.classes import ClassTable
from askbox.label_config.interface import data_keys
from askbox.label_config.label_stream import PROJECT_FIELDS
from askbox.label_config.marker import KEY, Marker, Notes, read_marker, read_notes
from askbox.label_config.reading import edited_at
from askbox.label_config.work_config import BLANK, filled
from askbox.label_config.work_project import SIGN, config_for, followed_fields
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.sync import sync
from askbox.questions.results import Json

LOST_PICTURE = "This question's picture was lost with the first work project."
CARRIED_FIELDS = ("id", "result", "was_cancelled", "ground_truth", "lead_time", "completed_by")


@dataclass(frozen=True)
class Carried:
    """An answered task on its way from another project into the work project."""

    marker: Marker
    notes: Notes
    annotations: list[Json]  # with their results as the work project spells them
    picture: str | None = None
    prompt: str = ""
    titles: tuple[str, ...] = ()


def create(project: Project, carried: Iterable[Carried] = ()) -> int:
    """Returns the work project's number. After an interruption, it goes on with the same one."""
    studio, sign = project.studio, SIGN.format(project.id)
    number = next((n for n, config in studio.project_configs() if sign in config), None)
    if number is None:
        fields = {
            **followed_fields(project.fields),
            **PROJECT_FIELDS,
            "description": f"Label here. The finished boxes appear in project {project.id}.",
            "label_config": config_for(project.id, project.config, project.classes),
        }
        number = int(studio.call("POST", "projects/", fields)["id"])
    sync(studio, number, project.ledger)
    tasks = project.ledger.tasks(number)
    present = {pair for task in tasks for pair in read_notes(task).answered_at.items()}
    studio.import_tasks(number, _bodies(project, carried, present))
    return number


def rescued(project: Project) -> Iterator[Carried]:
    """The answered tasks of a deleted work project, as far as the ledger had read them."""
    lost = project.state.work_project if project.state and not project.work_fields else None
    for task in project.ledger.tasks(lost) if lost else ():
        if (marker := read_marker(task["data"])) and task["annotations"]:
            notes = read_notes(task)
            times = {each["id"]: edited_at(each, notes) for each in task["annotations"]}
            asked_at = notes.asked_at or task["created_at"]
            notes = Notes(copied=notes.copied, asked_at=asked_at, answered_at=times)
            picture = BLANK if marker.kind.is_question else None
            yield Carried(marker, notes, task["annotations"], picture, LOST_PICTURE)


def follow_fields(project: Project) -> None:
    """Passes on the user's edits of the instructions and the like, and restores the queue's."""
    wanted, last = followed_fields(project.fields), project.connected_state().copied_fields
    edited = {name: value for name, value in wanted.items() if last.get(name) != value}
    if edited or any(project.work[name] != value for name, value in PROJECT_FIELDS.items()):
        project.update_work(**edited | PROJECT_FIELDS)
        project.change_state(lambda state: state.changed(copied_fields=wanted))


def source_data(project: Project, image: int) -> Json:
    """The data of a user's task, with addresses that also work in another project."""

    def shared(value: object) -> object:
        if isinstance(value, dict):
            return {key: shared(each) for key, each in value.items()}
        if isinstance(value, list):
            return [shared(each) for each in value]
        return project.studio.shared_address(image, value) if isinstance(value, str) else value

    data = project.tasks.pool.data.get(image, {project.interface.image_key: BLANK})
    missing = {key: "" for key in data_keys(project.config) if key.partition(".")[0] not in data}
    return missing | {key: shared(value) for key, value in data.items() if key != KEY}


def task_body(data: Json, marker: Json, notes: Notes, classes: ClassTable) -> Json:
    return {
        "data": {**data, KEY: marker},
        "meta": notes.model_copy(update={"classes": classes}).stored(),
    }


def _bodies(
    project: Project, carried: Iterable[Carried], present: set[tuple[int, str]]
) -> Iterator[Json]:
    members = {user["id"] for user in project.studio.call("GET", "users/")}
    for each in carried:
        times = {i: time for i, time in each.notes.answered_at.items() if (i, time) not in present}
        if not times:
            continue
        image = next(iter(project.tasks.pool.sources_of(each.marker)), -1)
        source = source_data(project, image)
        data = filled(source, each.picture, each.prompt, each.titles, project.interface)
        notes = each.notes.model_copy(update={"answered_at": times})
        annotations = [
            {name: annotation[name] for name in CARRIED_FIELDS}
            | ({} if annotation["completed_by"] in members else {"completed_by": None})
            for annotation in each.annotations
            if annotation["id"] in times
        ]
        body = task_body(data, each.marker.stored(), notes, project.classes)
        yield body | {"annotations": annotations}
