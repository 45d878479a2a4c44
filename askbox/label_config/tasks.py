"""The tasks of the user's project and of its work project, as answers and open questions."""

from dataclasses import dataclass, field
from functools import cached_property

from askbox.core.answers import Answer, Ask, Kind, Purpose
from askbox.core.boxes import match
from askbox.core.labels import ImageLabels, merge_answers
from askbox.label_config.marker import (
    KEY,
    Marker,
    Notes,
    image_fingerprint,
)
from askbox.label_config.pool import NO_IMAGE, Pool
from askbox.label_config.reading import AnnotationReader
from askbox.questions.results import Json

SAME_BOX_IOU = 0.95


@dataclass(frozen=True)
class WorkTask:
    marker: Marker
    notes: Notes
    ask: Ask  # once an image's task has an answer, it asks for that kind again
    asked_at: str
    answers: int
    is_touched: bool  # answered or skipped
    is_closed: bool  # taken out of the label stream


@dataclass(frozen=True)
class Submission:
    """One person's answer, whether or not it counts. A grid gives one for each tile."""

    task: int
    annotation: Json
    time: str
    in_work: bool
    answer: Answer | None  # None for a skip
    disagreement: float | None = None  # with the others who answered the same task
    part: int = 0  # of a grid

    @property
    def key(self) -> tuple[int, int]:
        return id(self.annotation), self.part

    @property
    def user(self) -> int | None:
        return self.annotation.get("completed_by")


@dataclass
class ProjectTasks:
    pool: Pool
    reader: AnnotationReader
    answers_wanted: int = 1  # for each work task
    work: dict[int, WorkTask] = field(default_factory=dict)  # by task id
    counted: list[Submission] = field(default_factory=list)  # oldest first
    submissions: list[Submission] = field(default_factory=list)
    skipped: list[Ask] = field(default_factory=list)
    copies: dict[int, list[Json]] = field(default_factory=dict)  # the untouched ones, by image
    own_edits: dict[int, str] = field(default_factory=dict)  # in the user's project: when, by image
    annotated: set[int] = field(default_factory=set)  # images with a person's annotation there
    replaced: dict[int, int] = field(default_factory=dict)  # by image: where its answers went
    problems: dict[int, str] = field(default_factory=dict)  # by task id

    @property
    def urls(self) -> dict[int, str]:
        return self.pool.urls

    @cached_property
    def answers(self) -> list[Answer]:
        """Those that count, oldest first."""
        return [each.answer for each in self.counted if each.answer]

    @cached_property
    def overruled(self) -> list[Answer]:
        counted = {each.key for each in self.counted}
        return [each.answer for each in self.submissions if each.answer and each.key not in counted]

    @cached_property
    def corrected(self) -> set[int]:
        """The images whose boxes differ from those of their annotation in the user's project."""
        own = {
            each.answer.image: each.answer.boxes
            for each in self.submissions
            if each.answer
            and not each.in_work
            and each.time == self.own_edits.get(each.answer.image)
        }
        drawn = {image: self.labels[image].drawn or () for image in own.keys() & self.labels.keys()}
        return {
            image
            for image, boxes in drawn.items()
            if len(boxes) != len(own[image]) or None in match(boxes, own[image], SAME_BOX_IOU)
            if not self.labels[image].has_unnamed
        }

    @cached_property
    def sizes_wh(self) -> dict[int, tuple[int, int]]:
        """Each image's size in pixels, as the annotation that counts for it states it."""
        sizes_wh, own = {}, self.reader.theirs.image
        for each in (s for s in self.counted if s.answer and not s.answer.kind.is_question):
            for item in each.annotation["result"] or ():
                target = item.get("to_name") or ""
                size = item.get("original_width"), item.get("original_height")
                is_stated = all(isinstance(side, int | float) and side >= 1 for side in size)
                if each.answer and is_stated and (own in ("", target) or target.startswith(KEY)):
                    sizes_wh[each.answer.image] = round(size[0]), round(size[1])
        return sizes_wh

    @cached_property
    def labels(self) -> dict[int, ImageLabels]:
        return merge_answers(self.answers)

    @cached_property
    def open(self) -> dict[int, WorkTask]:
        """The work tasks that Label Studio may still serve."""
        wanted = self.answers_wanted
        return {i: t for i, t in self.work.items() if t.answers < wanted and not t.is_closed}

    @cached_property
    def pending(self) -> dict[int, Ask]:
        """By task id: the questions and follow-ups that nobody has answered or skipped."""
        untouched = ((i, t) for i, t in self.open.items() if not t.is_touched)
        return {i: task.ask for i, task in untouched if not task.marker.is_first_pass}

    @cached_property
    def first_passes(self) -> dict[int, int]:
        """By image: its untouched task for boxes or clicks."""
        untouched = ((i, t) for i, t in self.open.items() if not t.is_touched)
        return {task.ask.image: i for i, task in untouched if task.marker.is_first_pass}

    def moot_tasks(self, policy: str) -> list[int]:
        """The open tasks to withdraw: the needless ones, and those of another policy."""

        def is_stale(task: WorkTask) -> bool:
            marker, ask = task.marker, task.ask
            now = ask.image, image_fingerprint(self.urls.get(ask.image, ""))
            if not ask.kind.is_question and (marker.source_task, marker.source_image) != now:
                return True  # its address may show another picture by now, or none
            if task.answers:  # it waits for a second annotator
                return False
            is_unwanted = not marker.is_first_pass and marker.policy != policy
            return is_unwanted or self.is_moot(ask, marker.is_first_pass, task.asked_at)

        return [number for number, task in self.open.items() if is_stale(task)]

    def is_moot(self, ask: Ask, is_first_pass: bool = False, asked_at: str | None = None) -> bool:
        """Whether the ask's image or class is gone, or other answers have made it needless."""

        def is_needless(part: Ask) -> bool:
            labels = self.labels.get(part.image, ImageLabels())
            return (
                part.image == NO_IMAGE
                or (part.kind is Kind.YES_NO and part.boxes[0].label is None)
                or (asked_at is not None and asked_at < self.own_edits.get(part.image, ""))
                or ((is_first_pass or part.purpose is Purpose.VALIDATE) and labels.is_complete)
                or (part.purpose is Purpose.LEARN and labels.drawn is not None)
                or (part.purpose is Purpose.NEW_CLASS and not labels.unknown)
            )

        return all(map(is_needless, ask.parts))
