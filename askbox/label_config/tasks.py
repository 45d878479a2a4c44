"""The tasks of the user's project and of its work project, read as answers and open questions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import mean

from askbox.core.answers import Answer, Ask, Kind, Purpose
from askbox.core.labels import ImageLabels, merge_answers
from askbox.label_config.classes import ClassTable
from askbox.label_config.copies import is_copy, is_import, is_untouched_copy
from askbox.label_config.marker import (
    KEY,
    TASK_FORMAT,
    Marker,
    Notes,
    image_fingerprint,
    image_url,
    imported_digest,
    read_marker,
    read_notes,
)
from askbox.label_config.merging import agreement, winner
from askbox.label_config.pool import NO_IMAGE, Contents, Pool
from askbox.label_config.reading import AnnotationReader, edited_at
from askbox.questions.interface import Interface
from askbox.questions.results import Json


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
        counted = set(map(id, self.counted))
        return [each.answer for each in self.submissions if each.answer and id(each) not in counted]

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
        """The open tasks that nobody should get any more, now that this is the policy."""

        def is_stale(task: WorkTask) -> bool:
            marker, ask = task.marker, task.ask
            if task.answers:  # it waits for a second annotator
                return False
            if self.is_moot(ask, marker.is_first_pass, task.asked_at):
                return True
            has_moved = marker.source_image != image_fingerprint(self.urls.get(ask.image, ""))
            is_unwanted = not marker.is_first_pass and marker.policy != policy
            return is_unwanted or (has_moved and not ask.kind.is_question)

        return [number for number, task in self.open.items() if is_stale(task)]

    def is_moot(self, ask: Ask, is_first_pass: bool = False, asked_at: str | None = None) -> bool:
        """Whether the ask's image or class is gone, or other answers have made it needless."""

        def is_needless(part: Ask) -> bool:
            labels = self.labels.get(part.image, ImageLabels())
            return (
                part.image == NO_IMAGE
                or (part.kind is Kind.YES_NO and part.boxes[0].label is None)
                or (asked_at is not None and asked_at < self.own_edits.get(part.image, ""))
                or (is_first_pass and labels.is_complete)
                or (part.purpose is Purpose.LEARN and labels.drawn is not None)
                or (part.purpose is Purpose.NEW_CLASS and not labels.unknown)
            )

        return all(map(is_needless, ask.parts))


def read_tasks(
    tasks: Iterable[Json],
    interface: Interface,
    classes: ClassTable,
    contents: Contents | None = None,
    answers_wanted: int = 1,
) -> ProjectTasks:
    """`tasks` are those of both projects, each project's in order of id."""
    reader = AnnotationReader(interface, classes)
    read = ProjectTasks(Pool(contents or Contents()), reader, answers_wanted)
    marked = [(task, read_marker(task["data"])) for task in tasks]
    ours = [(t, m) for t, m in marked if m and m.format == TASK_FORMAT]
    shared = [(t, m) for t, m in marked if m and m.format != TASK_FORMAT]
    theirs = [task for task, marker in marked if marker is None]
    for task in theirs:
        if url := image_url(task["data"], interface.image_key):
            read.pool.add(task["id"], url, task["data"])
        else:
            read.problems[task["id"]] = f"no image under the key {interface.image_key!r}"
    for task, marker in shared:  # a follow-up of 0.2.0 outlives the task that it was made from
        url = image_url(task["data"], interface.image_key)
        if url and marker.kind is Kind.BOXES and not read.pool.sources_of(marker):
            read.pool.add(task["id"], url, {k: v for k, v in task["data"].items() if k != KEY})
    for annotation in (each for task in theirs for each in task["annotations"]):
        reader.note_uses(annotation)

    # An upgrade that was interrupted leaves some answers in both projects.
    moved = {pair for task, _ in ours for pair in read_notes(task).answered_at.items()}
    by_image = defaultdict(list)
    for task in (each for each in theirs if each["id"] in read.pool.by_task):
        by_image[read.pool.by_task[task["id"]]].append(task)
    for image, showing in by_image.items():
        _read_users_tasks(read, image, showing, moved)
    for task, marker in shared:
        left = [a for a in task["annotations"] if (a["id"], a.get("updated_at")) not in moved]
        _read_marked_task(read, {**task, "annotations": left}, marker)
    for task, marker in ours:
        _read_marked_task(read, task, marker)
    _settle_copies(read)
    read.counted.sort(key=lambda each: (each.time, each.annotation["id"]))
    _note_problems(read)
    read.problems = dict(sorted(read.problems.items()))
    return read


def _read_users_tasks(
    read: ProjectTasks, image: int, tasks: list[Json], moved: set[tuple[int, str]]
) -> None:
    """Tasks that share an address count as one."""
    by_image = defaultdict(list)
    for each in (annotation for task in tasks for annotation in task["annotations"]):
        if is_untouched_copy(each):
            read.copies.setdefault(image, []).append(each)
            read.pool.stamp_of(each, image)
        elif (each["id"], each.get("updated_at")) not in moved or is_copy(each):
            located = read.pool.locate([image], read.pool.stamp_of(each, image))
            by_image[located].append(each)
            if not each.get("was_cancelled"):
                read.annotated.add(image)
                read.replaced |= {image: located} if located != image else {}
    is_imported = any(map(imported_digest, tasks))
    for located, annotations in by_image.items():
        ask = Ask(Kind.BOXES, located)
        for counted in _merge(read, image, annotations, ask, Notes(), False, is_imported):
            read.counted.append(counted)
            if counted.answer and counted.answer.kind is Kind.BOXES:
                read.own_edits[located] = max(counted.time, read.own_edits.get(located, ""))


def _read_marked_task(read: ProjectTasks, task: Json, marker: Marker) -> None:
    pool, in_work, notes = read.pool, marker.format == TASK_FORMAT, read_notes(task)
    asked_at = notes.asked_at or task.get("created_at") or ""
    ask = marker.ask(
        lambda part: pool.locate(pool.sources_of(part), part.digest),
        partial(read.reader.label_of, time=asked_at, in_work=True),
    )
    submitted = [each for each in task["annotations"] if not each.get("was_cancelled")]
    # The task showed whatever was behind its address, which may have changed while it waited.
    is_unproven = marker.digest and not (ask.kind.is_question or notes.answered_at or notes.copied)
    if is_unproven and [each for each in submitted if pool.had_changed(each, marker)]:
        ask = replace(ask, image=NO_IMAGE)
    counted = _merge(read, task["id"], task["annotations"], ask, notes, in_work)
    for part, marked in zip(ask.parts, marker.tiles or [marker], strict=True):
        sources = pool.sources_of(marked)
        if submitted and sources and part.image not in sources:
            read.replaced[sources[0]] = part.image
        elif submitted and part.image == NO_IMAGE and not ask.kind.is_question:
            read.problems[task["id"]] = "its image has been deleted from the project"
    # An edit in the user's project wins over every task that did not know of it.
    read.counted += [
        each
        for each in counted
        if each.answer and not (in_work and asked_at < read.own_edits.get(each.answer.image, ""))
    ]
    if in_work:
        if marker.is_first_pass and counted and counted[0].answer:
            ask = replace(ask, kind=counted[0].answer.kind)
        is_touched, is_closed = bool(task["annotations"]), task.get("overlap") == 0
        read.work[task["id"]] = WorkTask(
            marker, notes, ask, asked_at, len(submitted), is_touched, is_closed
        )


def _note_problems(read: ProjectTasks) -> None:
    for image, labels in read.labels.items():
        if labels.has_unnamed:
            read.problems.setdefault(image, "an object has none of the project's labels")
    for image, located in read.replaced.items():
        is_labelled_anew = image in read.labels and read.labels[image].is_complete
        if image in read.annotated or not is_labelled_anew:
            read.problems[image] = (
                "its file has changed, so the answers about the earlier one are set aside"
                if located == NO_IMAGE
                else f"its answers went to task {located}, which shows that picture now"
            )


def _merge(
    read: ProjectTasks,
    task: int,
    annotations: list[Json],
    ask: Ask,
    notes: Notes,
    in_work: bool,
    is_imported: bool = False,
) -> list[Submission]:
    """The submission that wins for each part of the task. All else is noted in `read`."""
    given = []
    for each in sorted(annotations, key=lambda each: (edited_at(each, notes), each["id"])):
        submission = Submission(task, each, edited_at(each, notes), in_work, None)
        if each.get("was_cancelled"):
            read.submissions.append(submission)
            continue
        answers, problem = read.reader.read(each, ask, submission.time, in_work)
        is_from_dataset = (is_imported or is_import(each)) and not each.get("lead_time")
        if is_copy(each) or is_from_dataset:  # nobody drew these here
            answers = [answer and replace(answer, is_imported=True) for answer in answers]
        given.append((submission, answers))
        if problem:
            is_about_image = in_work and not ask.kind.is_question and ask.image != NO_IMAGE
            where = f"in the work project's task {task}, " if is_about_image else ""
            read.problems[ask.image if is_about_image else task] = where + problem
    winners = []
    for place, part in enumerate(ask.parts if annotations else ()):
        rivals = [(each, answer) for each, answers in given if (answer := answers[place])]
        if part.image == NO_IMAGE:
            continue
        if not rivals:
            read.skipped.append(part)
            continue
        best = winner([a for _, a in rivals], [a.is_ground_truth for _, a in rivals])
        for index, (submission, answer) in enumerate(rivals):
            others = [agreement(answer, other) for e, other in rivals if e is not submission]
            disagreement = 1 - mean(others) if others else None
            read.submissions.append(replace(submission, answer=answer, disagreement=disagreement))
            winners += read.submissions[-1:] if index == best else []
    return winners


def _settle_copies(read: ProjectTasks) -> None:
    """A deleted copy takes its answers along, and a copy whose work task is gone stands alone."""
    copied: dict[int, str] = {}
    for task in read.work.values():
        if mark := task.notes.copied:
            copied[mark.task] = max(mark.until, copied.get(mark.task, ""))
    present = read.copies.keys() | read.annotated
    deleted = {image: until for image, until in copied.items() if image not in present}
    read.counted = [
        each
        for each in read.counted
        if not (each.in_work and each.answer and each.answer.kind is Kind.BOXES)
        or not (deleted.get(each.answer.image) and each.time <= deleted[each.answer.image])
    ]
    boxed = {s.answer.image for s in read.counted if s.answer and s.answer.kind is Kind.BOXES}
    for image in read.copies.keys() - copied.keys() - boxed:
        annotations = read.copies[image]
        located = read.pool.locate([image], read.pool.stamp_of(annotations[0], image))
        read.replaced |= {image: located} if located != image else {}
        read.counted += _merge(read, image, annotations, Ask(Kind.BOXES, located), Notes(), False)
