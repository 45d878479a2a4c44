"""Answering Label Studio's own requests for predictions, on tasks outside the published queue."""

import time

from askbox.answers import Ask, Kind
from askbox.detector.pretrained import Pretrained
from askbox.errors import UnreadableImage
from askbox.label_config.predictions import Json, prediction_result
from askbox.ml_backend.project import Project
from askbox.ml_backend.publish import LAST, Queue
from askbox.ml_backend.rounds import feature_store, latest_model

DEADLINE_SECONDS = 30  # Label Studio gives up after 100


def predict(project: Project, networks: Pretrained, task_ids: list[int]) -> list[list[Json]]:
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
            found = model.detect(model.grid(feature_store(project, networks), task))
        except UnreadableImage:
            return None
        return Ask(Kind.BOXES, task, found.confident(threshold))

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
