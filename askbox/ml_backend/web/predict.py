"""Answering Label Studio's own requests: for predictions, and for Auto-Annotation."""

import time
from typing import Any

from askbox.core.answers import Box, Click
from askbox.core.boxes import LIKELY, distinct
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.labels import ImageLabels
from askbox.detector.backbones.networks import Networks
from askbox.detector.weak.clicks import boxes_for_clicks
from askbox.detector.weak.sizes import size_prior
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import LAST
from askbox.ml_backend.service.queue import Queue, Version, current_version
from askbox.ml_backend.service.rounds import feature_store, latest_model
from askbox.ml_backend.service.suggestions import prediction, suggestions
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.questions.boxes import clicked_points, suggestion
from askbox.questions.kinds import prediction_result
from askbox.questions.results import Json

DEADLINE_SECONDS = 30  # Label Studio gives up after 100


def results(supervisor: Supervisor, project_id: int | None, tasks: list[int], context: Any) -> Any:
    """The reply to /predict, for either project. A context comes with Auto-Annotation."""
    reconciler = supervisor.reconciler_of(project_id)
    if reconciler is None:
        return [[] for _ in tasks]
    project = reconciler.project
    in_work = project_id != project.id
    if not context or len(tasks) != 1:
        return (templates if in_work else predict)(project, supervisor.networks, tasks)
    interface = project.tasks.reader.work if in_work else project.interface
    try:
        clicks = clicked_points(context["result"], interface)
    except AttributeError, KeyError, TypeError, ValueError:
        raise AskboxError('"context" must hold the "result" of a key point.') from None
    boxes = {i: box_for_click(project, supervisor.networks, tasks[0], c) for i, c in clicks.items()}
    result = [item for i, box in boxes.items() if box for item in suggestion(box, i, interface)]
    return [{"model_version": supervisor.model_version(project_id), "result": result}]


def box_for_click(project: Project, networks: Networks, task: int, click: Click) -> Box | None:
    """None before the first model."""
    tasks, model = project.tasks, latest_model(project, networks)
    image = tasks.work[task].ask.image if task in tasks.work else tasks.pool.by_task.get(task)
    if model is None or image not in tasks.urls or not any(k.drawn for k in tasks.labels.values()):
        return None
    feature_map = model.feature_map(feature_store(project, networks), image)
    prior = size_prior(tasks.labels, len(model.classes))
    return boxes_for_clicks(model, feature_map, ImageLabels(clicks=(click,)), prior)[0]


def templates(project: Project, networks: Networks, task_ids: list[int]) -> list[list[Json]]:
    """For each work task, the prediction that gives it its template and its place in the queue."""
    queue, tasks = Queue.of(project), project.tasks
    ranks = {task: rank / len(queue.asks) for rank, task in enumerate(queue.asks)}
    asks = {number: task.ask for number, task in tasks.open.items()} | queue.remaining(project)

    def template(task: int) -> Json:
        result = prediction_result(asks[task], tasks.reader.work)
        return {"model_version": queue.version, "score": ranks.get(task, LAST), "result": result}

    return [[template(task)] if task in asks else [] for task in task_ids]


def predict(project: Project, networks: Networks, task_ids: list[int]) -> list[list[Json]]:
    """For each task of the user's project the model's boxes; nothing before the first model."""
    deadline, model = time.monotonic() + DEADLINE_SECONDS, latest_model(project, networks)
    if model is None:
        return [[] for _ in task_ids]
    last, suggested = project.ledger.rounds()[-1], suggestions(project)
    version = str(current_version(project) or Version(0))

    def boxes_on(image: int | None) -> tuple[Box, ...] | None:
        if image is None or time.monotonic() > deadline:
            return None
        try:
            found = model.detect_fused(feature_store(project, networks), image)
        except UnreadableImage:
            return None
        if last.predraw_from is None:
            return distinct(model.likely(found, LIKELY))
        return distinct(model.calibrated(found.confident(last.predraw_from)))

    images = map(project.tasks.pool.by_task.get, task_ids)
    found = (suggested.get(image or 0) or boxes_on(image) for image in images)
    return [
        [] if each is None else [prediction(each, version, project.interface)] for each in found
    ]
