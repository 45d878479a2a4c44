"""Answering Label Studio's own requests: for tasks outside the queue, and for Auto-Annotation."""

import time
import uuid
from typing import Any

from askbox.core.answers import Ask, Click, Kind
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.labels import ImageLabels, merge_answers
from askbox.detector.backbones.networks import Networks
from askbox.detector.weak.clicks import boxes_for_clicks
from askbox.detector.weak.sizes import size_prior
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import LAST
from askbox.ml_backend.service.queue import Queue
from askbox.ml_backend.service.rounds import feature_store, latest_model
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.questions.boxes import clicked_point, rectangle
from askbox.questions.kinds import prediction_result
from askbox.questions.results import Json

DEADLINE_SECONDS = 30  # Label Studio gives up after 100


def results(supervisor: Supervisor, project_id: int | None, tasks: list[int], context: Any) -> Any:
    """The reply to /predict. A context comes with Auto-Annotation."""
    reconciler = supervisor.reconcilers.get(project_id or 0)
    if reconciler is None:
        return [[] for _ in tasks]
    if not context or len(tasks) != 1:
        return predict(reconciler.project, supervisor.networks, tasks)
    try:
        click = clicked_point(context["result"], reconciler.project.interface)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise AskboxError('"context" must hold the "result" of a key point.') from None
    found = click and box_for_click(reconciler.project, supervisor.networks, tasks[0], click)
    return found or [{"result": []}]


def box_for_click(project: Project, networks: Networks, task: int, click: Click) -> list[Json]:
    """A prediction of one box; none before the first model."""
    work, model = project.work, latest_model(project, networks)
    image = work.open_tasks[task].ask.image if task in work.open_tasks else task
    known = merge_answers(work.answers)
    if model is None or image not in work.urls or not any(each.drawn for each in known.values()):
        return []
    feature_map = model.feature_map(feature_store(project, networks), image)
    prior = size_prior(known, len(model.classes))
    (box,) = boxes_for_clicks(model, feature_map, ImageLabels(clicks=(click,)), prior)
    result = rectangle(box, uuid.uuid4().hex[:10], project.interface)
    return [{"model_version": project.fields["model_version"], "result": result}]


def predict(project: Project, networks: Networks, task_ids: list[int]) -> list[list[Json]]:
    """For each task one prediction, or none where there is nothing to show yet."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    queue, rounds, work = Queue.of(project), project.ledger.rounds(), project.work
    ranks = {task: rank / len(queue.asks) for rank, task in enumerate(queue.asks)}
    asks = {
        **{task: each.ask for task, each in work.open_tasks.items()},
        **queue.remaining(project),
    }
    threshold = rounds[-1].predraw_from if rounds else None
    model = latest_model(project, networks) if threshold is not None else None

    def ask_for(task: int) -> Ask | None:
        if task in asks or task not in work.urls or time.monotonic() > deadline:
            return asks.get(task)
        if model is None or threshold is None:
            return None
        try:
            found = model.detect(model.feature_map(feature_store(project, networks), task))
        except UnreadableImage:
            return None
        return Ask(Kind.BOXES, task, model.calibrated(found.confident(threshold)))

    return [
        [
            {
                "model_version": queue.version,
                "score": ranks.get(task, LAST),
                "result": prediction_result(ask, project.interface),
            }
        ]
        if (ask := ask_for(task))
        else []
        for task in task_ids
    ]
