"""A project's tasks, read as images, answers and open questions."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from askbox.answers import Answer, Ask, Kind
from askbox.label_config.annotations import read_image_answer, read_question_answer
from askbox.label_config.interface import Interface
from askbox.label_config.own_tasks import image_fingerprint, image_url, read_marker
from askbox.label_config.predictions import Json

NO_IMAGE = -1  # the source of a task of ours was deleted


@dataclass(frozen=True)
class OpenTask:
    """A task that Label Studio may still serve, and that must keep its template."""

    ask: Ask
    answers: int
    skipped: bool


@dataclass
class Work:
    """An image's id is that of the first task that shows it."""

    urls: dict[int, str] = field(default_factory=dict)
    data: dict[int, Json] = field(default_factory=dict)
    answers: list[Answer] = field(default_factory=list)  # oldest first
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


def read_work(tasks: Iterable[Json], interface: Interface, answers_wanted: int = 1) -> Work:
    """`tasks` come in order of id. Of several answers, ground truth counts, or else the latest."""
    work = Work()
    markers = [(task, read_marker(task["data"])) for task in tasks]
    images: dict[str, int] = {}
    for task, marker in markers:
        if marker is None and (url := image_url(task["data"], interface.image_key)):
            image = images.setdefault(image_fingerprint(url), task["id"])
            work.urls.setdefault(image, url)
            work.data.setdefault(image, task["data"])

    dated = []
    for task, marker in markers:
        if marker:
            by_id = marker.source_task if marker.source_task in work.urls else NO_IMAGE
            ask = marker.ask(images.get(marker.source_image, by_id), interface)
        elif url := image_url(task["data"], interface.image_key):
            ask = Ask(Kind.BOXES, images[image_fingerprint(url)])
        else:
            work.problems[task["id"]] = f"no image under the key {interface.image_key!r}"
            continue

        submitted = [each for each in task["annotations"] if not each.get("was_cancelled")]
        answer = None
        if task["annotations"]:
            work.touched.add(task["id"])
        if submitted and ask.image != NO_IMAGE:
            best = max(
                submitted,
                key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or "", a["id"]),
            )
            answer, problem = _read(best["result"] or [], ask, interface)
            if problem:
                work.problems[task["id"]] = problem
        if answer:
            dated.append((min(each["id"] for each in submitted), answer))
        elif task["annotations"]:
            work.skipped.append(ask)
        if len(submitted) < answers_wanted and (marker or answer):
            shown = Ask(answer.kind, ask.image) if answer and not marker else ask
            work.open_tasks[task["id"]] = OpenTask(
                shown, len(submitted), skipped=bool(task["annotations"]) and not submitted
            )
    work.answers = [answer for _, answer in sorted(dated, key=lambda pair: pair[0])]
    return work


def _read(result: list[Json], ask: Ask, interface: Interface) -> tuple[Answer | None, str | None]:
    try:
        if ask.kind.is_question:
            answer = read_question_answer(result, ask, interface)
            return answer, None if answer else "the annotation does not answer the question"
        answer = read_image_answer(result, ask.image, interface)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        return None, f"the annotation cannot be read ({error!r})"
    unlabelled = any(box.label is None for box in answer.boxes)
    return answer, "a box has none of the project's labels" if unlabelled else None
