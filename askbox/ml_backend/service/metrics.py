"""What /metrics reports. The supervisor sets the values, so a scrape does no work."""

import math
from collections import Counter as Counts

from prometheus_client import Counter, Gauge, Histogram

from askbox.core.answers import Kind
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Queue
from askbox.selectors.state import LoopState

BY_PROJECT = ["project"]
ANSWERS = Gauge("askbox_answers", "Answers that count", ["project", "kind"])
QUEUED = Gauge("askbox_queued_tasks", "Ranked tasks that nobody has answered", BY_PROJECT)
HUMAN = Gauge("askbox_human_seconds", "Human time so far", BY_PROJECT)
ROUND = Gauge("askbox_round", "The latest round's number", BY_PROJECT)
ROUND_SECONDS = Gauge("askbox_round_seconds", "How long the latest round took", BY_PROJECT)
ACCURACY = Gauge("askbox_validation_map", "Validation mAP at IoU 0.5, in percent", BY_PROJECT)
LOW = Gauge("askbox_validation_low", "The low end of its 90% interval", BY_PROJECT)
HIGH = Gauge("askbox_validation_high", "The high end of its 90% interval", BY_PROJECT)
UNREADABLE = Gauge("askbox_unreadable_images", "Images that are skipped", BY_PROJECT)
ERRORS = Counter("askbox_errors", "Looks at Label Studio, and rounds, that failed")
POLLED = Gauge("askbox_last_poll_timestamp_seconds", "When Label Studio last answered a poll")
REQUESTS = Histogram("askbox_request_seconds", "Time to answer a request", ["route"])


def measure(project: Project, loop_state: LoopState) -> None:
    answers = Counts(answer.kind for answer in loop_state.answers)
    for kind in Kind:
        ANSWERS.labels(project.id, kind).set(answers[kind])
    QUEUED.labels(project.id).set(len(Queue.of(project).remaining(project)))
    HUMAN.labels(project.id).set(loop_state.seconds)
    UNREADABLE.labels(project.id).set(len(project.unreadable()))
    for last in project.ledger.rounds()[-1:]:
        ROUND.labels(project.id).set(last.number)
        ROUND_SECONDS.labels(project.id).set(last.seconds)
        found = last.estimate
        figures = (found.map50, found.low, found.high) if found else (math.nan,) * 3
        for gauge, figure in zip((ACCURACY, LOW, HIGH), figures, strict=True):
            gauge.labels(project.id).set(figure)


def forget(project_id: int) -> None:
    for gauge in (ANSWERS, QUEUED, HUMAN, ROUND, ROUND_SECONDS, ACCURACY, LOW, HIGH, UNREADABLE):
        gauge.remove_by_labels({"project": str(project_id)})
