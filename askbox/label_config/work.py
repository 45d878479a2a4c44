"""A project's tasks, read as images, answers and open questions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mean

from askbox.core.answers import Answer, Ask, Kind, Purpose
from askbox.label_config.merging import agreement, winner
from askbox.label_config.own_tasks import Marker, image_fingerprint, image_url, read_marker
from askbox.questions.interface import Interface
from askbox.questions.kinds import read_answers
from askbox.questions.results import Json

NO_IMAGE = -1  # the source of a task of ours was deleted


@dataclass(frozen=True)
class OpenTask:
    """A task that Label Studio may still serve, and that must keep its template."""

    ask: Ask
    answers: int
    skipped: bool


@dataclass(frozen=True)
class Submission:
    """One person's answer, whether or not it counts. A grid gives one for each tile."""

    user: int | None
    answer: Answer | None  # None for a skip
    disagreement: float | None = None  # with the others who answered the same task


@dataclass
class Work:
    """An image's id is that of the first task that shows it."""

    urls: dict[int, str] = field(default_factory=dict)
    data: dict[int, Json] = field(default_factory=dict)
    images: dict[int, int] = field(default_factory=dict)  # by task id, unless it shows a crop
    answers: list[Answer] = field(default_factory=list)  # by their latest edit
    overruled: list[Answer] = field(default_factory=list)
    submissions: list[Submission] = field(default_factory=list)
    skipped: list[Ask] = field(default_factory=list)
    open_tasks: dict[int, OpenTask] = field(default_factory=dict)  # by task id
    touched: set[int] = field(default_factory=set)  # tasks that were answered or skipped
    problems: dict[int, str] = field(default_factory=dict)  # by task id

    @property
    def pending(self) -> dict[int, Ask]:
        """By task id: our own tasks that nobody has answered or skipped."""
        return {
            task: each.ask for task, each in self.open_tasks.items() if task not in self.touched
        }

    @cached_property
    def boxed(self) -> set[int]:
        return {answer.image for answer in self.answers if answer.kind is Kind.BOXES}

    def is_moot(self, ask: Ask) -> bool:
        """For a task of ours: its image or class is gone, or drawn boxes have answered it."""
        return all(
            part.image == NO_IMAGE
            or (part.kind is Kind.YES_NO and part.boxes[0].label is None)
            or (part.purpose is Purpose.LEARN and part.image in self.boxed)
            for part in ask.parts
        )


def read_work(tasks: Iterable[Json], interface: Interface, answers_wanted: int = 1) -> Work:
    """`tasks` come in order of id."""
    work = Work()
    markers = [(task, read_marker(task["data"])) for task in tasks]
    images: dict[str, int] = {}
    for task, marker in markers:
        if marker is None and (url := image_url(task["data"], interface.image_key)):
            image = images.setdefault(image_fingerprint(url), task["id"])
            work.urls.setdefault(image, url)
            work.data.setdefault(image, task["data"])

    def image_of(marker: Marker) -> int:
        by_id = marker.source_task if marker.source_task in work.urls else NO_IMAGE
        return images.get(marker.source_image, by_id)

    dated = []
    for task, marker in markers:
        if marker:
            ask = marker.ask(image_of, interface)
        elif url := image_url(task["data"], interface.image_key):
            ask = Ask(Kind.BOXES, images[image_fingerprint(url)])
        else:
            work.problems[task["id"]] = f"no image under the key {interface.image_key!r}"
            continue

        if not ask.kind.is_question:
            work.images[task["id"]] = ask.image
        submitted = [each for each in task["annotations"] if not each.get("was_cancelled")]
        answers = _merge(work, task, ask, interface)
        dated += [(max(map(_edited, submitted)), answer) for answer in answers]
        if len(submitted) < answers_wanted and (marker or answers):
            shown = ask if marker else Ask(answers[0].kind, ask.image)
            work.open_tasks[task["id"]] = OpenTask(
                shown, len(submitted), skipped=bool(task["annotations"]) and not submitted
            )
    work.answers = [answer for _, answer in sorted(dated, key=lambda pair: pair[0])]
    return work


def _edited(annotation: Json) -> tuple[str, int]:
    return annotation.get("updated_at") or "", annotation["id"]


def _merge(work: Work, task: Json, ask: Ask, interface: Interface) -> list[Answer]:
    """The answers that count, one for each part of the task. All else is noted in `work`."""
    if not task["annotations"]:
        return []
    work.touched.add(task["id"])
    given = []
    for each in sorted(task["annotations"], key=_edited):
        if each.get("was_cancelled"):
            work.submissions.append(Submission(each.get("completed_by"), None))
            continue
        answers, problem = _read(each, ask, interface)
        given.append((each, answers))
        if problem:
            work.problems[task["id"]] = problem

    counted: list[Answer] = []
    for place, part in enumerate(ask.parts):
        rivals = [(each, answer) for each, answers in given if (answer := answers[place])]
        if not rivals or part.image == NO_IMAGE:
            work.skipped.append(part)
            continue
        best = winner([a for _, a in rivals], [a.is_ground_truth for _, a in rivals])
        for index, (each, answer) in enumerate(rivals):
            (counted if index == best else work.overruled).append(answer)
            others = [agreement(answer, other) for e, other in rivals if e is not each]
            disagreement = 1 - mean(others) if others else None
            work.submissions.append(Submission(each.get("completed_by"), answer, disagreement))
    return counted


def _read(
    annotation: Json, ask: Ask, interface: Interface
) -> tuple[list[Answer | None], str | None]:
    try:
        answers = read_answers(annotation["result"] or [], ask, interface)
    except ValueError as error:
        return [None] * len(ask.parts), str(error)
    except (AttributeError, KeyError, TypeError) as error:
        return [None] * len(ask.parts), f"the annotation cannot be read ({error!r})"
    if 0 < (seconds := annotation.get("lead_time") or 0) < math.inf:
        answers = [each and replace(each, seconds=seconds / len(answers)) for each in answers]
    if annotation.get("ground_truth"):
        answers = [each and replace(each, is_ground_truth=True) for each in answers]
    if not any(answers):
        return answers, "the annotation does not answer the question"
    unlabelled = any(box.label is None for each in answers if each for box in each.boxes)
    return answers, "a box has none of the project's labels" if unlabelled else None
