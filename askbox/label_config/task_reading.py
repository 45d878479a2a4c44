"""Reading the tasks of both projects, and deciding which answers count."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from statistics import mean

from askbox.core.answers import Ask, Kind
from askbox.label_config.classes import ClassTable
from askbox.label_config.copies import is_copy, is_import, is_untouched_copy
from askbox.label_config.marker import (
    KEY,
    SHARED_FORMAT,
    Marker,
    Notes,
    image_url,
    imported_digest,
    read_marker,
    read_notes,
)
from askbox.label_config.merging import agreement, winner
from askbox.label_config.pool import NO_IMAGE, Contents, Pool
from askbox.label_config.reading import AnnotationReader, edited_at
from askbox.label_config.tasks import ProjectTasks, Submission, WorkTask
from askbox.questions.interface import Interface
from askbox.questions.results import Json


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
    ours = [(t, m) for t, m in marked if m and m.format != SHARED_FORMAT]
    shared = [(t, m) for t, m in marked if m and m.format == SHARED_FORMAT]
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
    _add_later_classes(read)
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
    pool, in_work, notes = read.pool, marker.format != SHARED_FORMAT, read_notes(task)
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
    """Reads a task's annotations, and returns the winning one for each of its parts.

    Skips, problems and the other submissions are recorded in `read`.
    """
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
            read.submissions.append(
                replace(submission, answer=answer, disagreement=disagreement, part=place)
            )
            winners += read.submissions[-1:] if index == best else []
    return winners


def _settle_copies(read: ProjectTasks) -> None:
    """Drops the answers whose copy a person deleted, and counts copies whose work task is gone."""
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


def _add_later_classes(read: ProjectTasks) -> None:
    """Completes an annotation in the user's project with the classes that only a work task sought.

    So an edit there, which wins, does not discard the boxes of a class that was added since.
    """
    searches = {
        each.answer.image: each
        for each in sorted(read.submissions, key=lambda each: each.time)
        if each.in_work and each.answer and each.answer.kind is Kind.BOXES
    }
    for place, own in enumerate(read.counted):
        answer = own.answer
        search = searches.get(answer.image) if answer and answer.unknown else None
        if own.in_work or not (answer and search and search.answer and answer.kind is Kind.BOXES):
            continue
        sought = set(answer.unknown) - set(search.answer.unknown)
        mark = read.work[search.task].notes.copied
        was_shown = is_copy(own.annotation) and mark and mark.until >= search.time
        found = [box for box in search.answer.boxes if box.label in sought and not was_shown]
        unknown = tuple(label for label in answer.unknown if label not in sought)
        completed = replace(answer, boxes=(*answer.boxes, *found), unknown=unknown)
        read.counted[place] = replace(own, answer=completed)
