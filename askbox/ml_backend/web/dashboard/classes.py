"""The table of classes: how many examples each has, how good it is, and what is queued for it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from askbox.core.answers import Ask, Kind, Purpose
from askbox.core.labels import ProjectLabels
from askbox.evaluation.diagnosis import Diagnosis
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Queue
from askbox.ml_backend.service.searches import Stage, stored_searches
from askbox.ml_backend.service.testset.report import read_report
from askbox.ml_backend.web.dashboard.confusion import Confusion

FEW = 10  # objects. With fewer, a class is rare, and a figure about it is little more than chance.


@dataclass(frozen=True)
class ClassRow:
    key: str
    title: str
    drawn: int  # by hand
    clicked: int
    confirmed: int  # a model's boxes that a person accepted or said yes to
    refused: int
    examples: int  # each object once
    checked: int  # the objects that the next three figures rest on
    ap50: float | None  # its part of the validation mAP; these three are in percent
    precision: float | None
    recall: float | None
    tested: int  # its objects in the test set
    test_ap50: float | None
    plan: list[str]  # what askbox is doing about the class

    @property
    def is_rare(self) -> bool:
        return self.examples < FEW

    @property
    def is_uncertain(self) -> bool:
        return self.checked < FEW


def class_rows(project: Project, labels: ProjectLabels, diagnosis: Diagnosis) -> list[ClassRow]:
    known = labels.labels.values()
    counts = [
        Counter(item.label for each in known for item in getattr(each, field) or ())
        for field in ("by_hand", "clicks", "confirmed", "denied")
    ]
    examples = Counter(
        item.label for each in known for item in each.drawn or each.clicks or each.confirmed
    )
    confusion, then = Confusion.of(diagnosis), {k: i for i, k in enumerate(diagnosis.classes)}
    now = {key: label for label, key in enumerate(labels.classes)}
    expected = {
        image: [now[key] for label in found if (key := diagnosis.classes[label]) in now]
        for image, found in diagnosis.queued.items()
    }
    plans = queued_work(Queue.of(project).remaining(project).values(), expected)
    searching = {each.key for each in stored_searches(project) if each.stage is Stage.SEARCHING}
    rounds, test = project.ledger.rounds(), read_report(project)
    # A round without an estimate may be an earlier askbox's, which measured AP in another way.
    estimated = project.ledger.summary().ap50 if rounds and rounds[-1].estimate else {}
    on_test_set = test.rounds[-1].score.classes if test and test.rounds else {}
    rows = []
    for label, each in enumerate(project.classes.current):
        key = each.keys[0]
        drawn, clicked, confirmed, refused = (count[label] for count in counts)
        old = then.get(key, -1)  # a class that was added since has no figures
        scored = on_test_set.get(each.title)
        rows.append(
            ClassRow(
                key,
                each.title,
                drawn,
                clicked,
                confirmed,
                refused,
                examples[label],
                confusion.objects[old],
                estimated.get(key),
                confusion.precision(old),
                confusion.recall(old),
                scored.objects if scored else 0,
                scored.ap50 if scored else None,
                ["searching the pool"] * (key in searching) + plans.get(label, []),
            )
        )
    return rows


def queued_work(
    asks: Iterable[Ask], expected: Mapping[int, Sequence[int]]
) -> dict[int | None, list[str]]:
    """By label, the queued tasks that concern it, in words. `expected` are labels, by image."""
    counts: dict[int | None, Counter[tuple[str, str]]] = defaultdict(Counter)
    for ask in (part for each in asks for part in each.parts):
        labels: set[int | None] = {box.label for box in ask.boxes}
        if ask.purpose is Purpose.SECOND_LOOK:
            what = "second look", ""
        elif ask.kind is Kind.YES_NO:
            what = "yes/no question", ""
        elif ask.kind is Kind.CLASS:
            what, labels = ("class question", ""), set(ask.shortlist) or labels
        else:
            action = "box" if ask.kind is Kind.BOXES else "click"
            what = "image", f" of it to {action}"
            labels.update(expected.get(ask.image, ()))
        for label in labels:
            counts[label][what] += 1
    return {
        label: [f"{n} {noun}{'s' * (n > 1)}{rest}" for (noun, rest), n in each.items()]
        for label, each in counts.items()
    }
