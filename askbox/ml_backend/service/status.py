"""Where a project stands."""

import time
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from askbox.core.answers import Kind
from askbox.core.labels import ImageState
from askbox.evaluation.audit import describe_audit
from askbox.evaluation.stats import Estimate
from askbox.evaluation.stopping import stopping_advice
from askbox.evaluation.summary import RoundSummary
from askbox.ml_backend.service.classes import class_questions
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Queue, current_version
from askbox.ml_backend.service.registration import address_file
from askbox.ml_backend.service.settings import adopt_extra_params
from askbox.ml_backend.service.suggestions import SUGGESTED
from askbox.ml_backend.service.testset.report import TestStatus, read_report

IDLE = "Waiting for answers"  # the activity of a backend that has nothing to do
HEARTBEAT_SECONDS = 180  # without a sign of life for this long, no backend is running

NOT_MEASURED = (
    "not measured yet: that takes a round with a few boxed images "
    "that are not all near-copies or from one group"
)
CORRECTED = (
    "the work project has corrected its annotation, which askbox may not edit; "
    f"see the prediction {SUGGESTED}"
)
ELSEWHERE = (
    "A backend on another machine, or with another ASKBOX_HOME, published this queue. "
    "Only it knows the queue, the model, its accuracy and which images cannot be read."
)


@dataclass(frozen=True)
class Status:
    project: int
    work_project: int | None
    label_stream: str | None  # where annotators start
    title: str
    connected: bool
    round: int
    model_version: str | None
    stage: str
    answers: dict[str, int]  # by kind; a grid counts as its tiles
    queued: dict[str, int] | None  # None where only another machine knows
    images: dict[str, int]  # by how far they are labelled
    human_hours: float
    costs: dict[str, float]  # seconds per action
    validation_map: float | None  # percent, at IoU 0.5; None until the data can say
    validation_low: float | None  # these two are its 90% interval
    validation_high: float | None
    validation_error: float | None  # its standard error
    validation_hours: float  # the part of `human_hours` that validation tasks took
    test_set: TestStatus | None  # with one, `outlook` rests on its figures
    reason: str | None  # for the kind of task
    outlook: str | None
    hours_left: float | None  # under the dataset goal
    audit: str | None
    dashboard: str | None
    model: str | None  # the latest one's folder
    learner: str | None  # what that model consists of
    round_seconds: float | None
    hard_switch: bool
    settings: dict[str, Any]
    settings_error: str | None
    class_questions: list[str]  # for the admin, after a class has left the config
    elsewhere: str | None  # says which figures only another machine knows
    activity: str | None  # None when no backend is running
    last_error: str | None
    problems: dict[int, str]  # by task id

    @property
    def accuracy(self) -> str:
        """The validation mAP and its interval in words, or why there is none."""
        figures = self.validation_map, self.validation_low, self.validation_high
        if len(known := [each for each in figures if each is not None]) == len(figures):
            return str(Estimate(*known))
        return "not known here" if self.elsewhere else NOT_MEASURED


def report_activity(project: Project, activity: str | None) -> None:
    project.ledger.set_note("activity", [activity, time.time() // 30 * 30])


def read_status(project: Project) -> Status:
    if project.is_connected:
        adopt_extra_params(project)
    project.sync()
    return status_of(project)


def status_of(project: Project) -> Status:
    """As of the last sync."""
    loop_state, rounds = project.loop_state(), project.ledger.rounds()
    version, queue, problem = (
        current_version(project),
        Queue.of(project),
        project.connection_problem,
    )
    is_elsewhere = problem is None and version is not None and queue.version != str(version)
    rounds = [] if version and rounds and rounds[-1].number < version.round else rounds
    last = rounds[-1] if rounds else None
    activity, reported_at = project.ledger.note("activity", [None, 0])

    stage = "learning"
    if loop_state.is_teaching:
        boxed = sum(len(each.drawn or ()) for each in loop_state.labels.values())
        stage = f"teaching ({boxed} of {loop_state.settings.teach_objects} objects)"
    answers = Counter(answer.kind for answer in loop_state.answers)
    asks = queue.remaining(project).values()
    queued = Counter(part.kind for ask in asks for part in ask.parts)
    summary, hours = project.ledger.summary() if last else RoundSummary(), loop_state.seconds / 3600
    estimate = last.estimate if last else None
    curve = [(r.human_seconds / 3600, r.estimate) for r in rounds if r.estimate] if estimate else []
    if (test := read_report(project)) and test.rounds:
        curve = test.curve
    backend = address_file(project.studio)
    images = Counter(loop_state.state_of(image) for image in project.tasks.urls)
    return Status(
        project=project.id,
        work_project=project.work_fields["id"] if project.work_fields else None,
        label_stream=None if problem else project.label_stream,
        title=project.fields["title"],
        connected=project.is_connected,
        round=max(last.number if last else 0, version.round if version else 0),
        model_version=str(version) if version else None,
        stage=stage if project.is_connected else "not connected",
        answers={kind.value: answers[kind] for kind in Kind},
        queued=None if is_elsewhere else {kind.value: queued[kind] for kind in Kind},
        images={each.value: images[each] for each in ImageState},
        human_hours=round(hours, 3),
        costs={name: round(seconds, 1) for name, seconds in asdict(loop_state.costs).items()},
        validation_map=estimate.map50 if estimate else None,
        validation_low=estimate.low if estimate else None,
        validation_high=estimate.high if estimate else None,
        validation_error=estimate.error if estimate else None,
        validation_hours=round(loop_state.validation_seconds / 3600, 3),
        test_set=TestStatus.of(test) if test else None,
        reason=summary.reason,
        outlook=stopping_advice(loop_state.settings, hours, curve),
        hours_left=summary.hours_left,
        audit=describe_audit(loop_state),
        dashboard=f"{backend.read_text()}/dashboard/{project.id}" if backend.exists() else None,
        model=str(project.model_folder(last.number)) if last else None,
        learner=_learner(summary.finetuned_weight) if last else None,
        round_seconds=round(last.seconds, 1) if last else None,
        hard_switch=loop_state.settings.hard_switch,
        settings=loop_state.settings.model_dump(),
        settings_error=project.ledger.note("settings_error"),
        activity=activity if time.time() - reported_at < HEARTBEAT_SECONDS else None,
        class_questions=class_questions(project),
        elsewhere=ELSEWHERE if is_elsewhere else None,
        last_error=problem
        if project.legacy or (problem and project.is_connected)
        else project.ledger.note("last_error"),
        problems={
            **dict.fromkeys(sorted(project.tasks.corrected), CORRECTED),
            **project.tasks.problems,
            **project.unreadable(),
        },
    )


def _learner(finetuned_weight: float) -> str:
    if not finetuned_weight:
        return "The model is the quick heads on frozen features."
    return (
        f"The model fuses the quick heads ({1 - finetuned_weight:.0%} of the weight) "
        f"with the fine-tuned detector ({finetuned_weight:.0%})."
    )
