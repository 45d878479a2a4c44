"""Giving a project another model's boxes, so that its first tasks are checks."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.datasets.predictions import PoolImages, read_predictions
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import RANDOM_IMAGES, publish
from askbox.ml_backend.service.queue import Version, latest_version
from askbox.ml_backend.service.suggestions import prediction
from askbox.ml_backend.service.warm_boxes import GIVEN, NotedBoxes

VERSION_START = "askbox-warm-"  # of the predictions in the user's project
MEASURED_IMAGES = 20  # boxed ones, on which the other model can be judged at once


@dataclass(frozen=True)
class WarmStart:
    images: int
    boxes: int
    is_queued: bool  # False: the tasks get the boxes with the next round
    notes: list[str]  # on what was left out, as sentences


def start_warm(
    project: Project,
    source: Path,
    track: Track,
    names: Path | None = None,
    min_score: float | None = None,
    limit: int | None = None,
) -> WarmStart:
    """Stores the boxes of a model's folder or of a COCO file, in place of any earlier ones."""
    with project.lock("import"):
        project.reload()
        if not (settings := project.connected_state().settings).may_predraw:
            raise AskboxError(
                f"The {settings.policy} policy pre-draws no boxes. "
                f"Run `askbox settings {project.id} policy=auto` first."
            )
        project.sync()
        found = read_predictions(source, _pool(project), track, names, min_score, limit)
        # The name is new, and counts only once all its predictions are there.
        version, interface = VERSION_START + uuid.uuid4().hex[:8], project.interface
        bodies = ({"task": i, **prediction(b, version, interface)} for i, b in found.boxes.items())
        project.studio.import_predictions(project.id, bodies)
        noted = NotedBoxes(version=version, classes=project.classes.keys, boxes=found.boxes)
        noted.save(project.ledger, GIVEN)
        is_queued = _switch_to(project, version)
    return WarmStart(len(found.boxes), sum(map(len, found.boxes.values())), is_queued, found.notes)


def end_warm_start(project: Project) -> None:
    with project.lock("import"):
        project.reload()
        if not project.connected_state().warm_start:
            raise AskboxError(f"Project {project.id} has no warm start.")
        _switch_to(project, None)


def requeue_teaching(project: Project) -> bool:
    """Publishes the first tasks anew, with their present boxes. False once teaching is over."""
    if not (state := project.loop_state()).is_teaching:
        return False
    latest = latest_version(project)
    version = Version(latest.round, latest.revision + 1) if latest else Version(0)
    publish(project, state.teaching_queue(RANDOM_IMAGES), version)
    return True


def _pool(project: Project) -> PoolImages:
    state = project.loop_state()
    boxed = [image for image, each in state.labels.items() if each.drawn][-MEASURED_IMAGES:]
    unlabelled = shuffled({*state.incomplete} - state.skipped_images, state.settings.seed)
    if not unlabelled:
        raise AskboxError(f"Project {project.id} has no unlabelled image.")
    return PoolImages(
        project.interface.titles,
        project.tasks.urls,
        [*unlabelled[:RANDOM_IMAGES], *boxed, *unlabelled[RANDOM_IMAGES:]],
        project.images.read,
        lambda image: project.picture(image).size,
    )


def _switch_to(project: Project, version: str | None) -> bool:
    """Returns whether the queue has followed at once."""
    with project.in_charge():
        project.change_state(lambda state: state.changed(warm_start=version))
        project.sync()
        is_queued = requeue_teaching(project)
    # Deleting the version that the user's project shows would make an open task's Submit fail.
    kept, path = (
        (version, project.fields["model_version"]),
        f"projects/{project.id}/model-versions/",
    )
    for each in project.studio.call("GET", path, extended=True)["static"]:
        if (name := each["model_version"] or "").startswith(VERSION_START) and name not in kept:
            project.studio.call("DELETE", path, {"model_version": name})
    return is_queued
