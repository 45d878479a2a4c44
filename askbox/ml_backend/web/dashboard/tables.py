"""A report's tables as plain rows, each with a row of column names first."""

from collections.abc import Sequence
from typing import Any

from askbox.core.answers import Kind
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.testset.report import read_report
from askbox.ml_backend.web.dashboard.confusion import verdict_of
from askbox.ml_backend.web.dashboard.galleries import Findings
from askbox.ml_backend.web.dashboard.views import Context

Table = list[Sequence[Any]]

CLASS_COLUMNS = (
    *("examples", "drawn", "clicked", "confirmed", "refused"),
    *("checked", "ap50", "precision", "recall", "tested", "test_ap50"),
)
ANNOTATOR_COLUMNS = ("name", "answers", "skips", "disagreement", "second_looks", "corrections")
ESTIMATE_COLUMNS = ("map50", "low", "high")


def tables(project: Project, context: Context) -> dict[str, Table]:
    """By name, from what the report's template is given."""
    findings: Findings = context["findings"]

    def title(label: int | None) -> str:
        return "" if label is None else findings.titles[label]

    return {
        "classes": [
            ("class", *CLASS_COLUMNS, "queued"),
            *(
                (row.title, *_fields(row, CLASS_COLUMNS), _sentence(row.plan))
                for row in context["classes"]
            ),
        ],
        "confusion": [
            ("verdict", "labelled", "detected", "count"),
            *(
                (verdict_of(cell).value, *map(title, cell), count)
                for cell, count in findings.confusion.counts.most_common()
            ),
        ],
        "mistakes": [
            ("verdict", "class", "cause", "task", "link"),
            *(
                (gallery.name, tile.title, tile.note, tile.task, context["studio"].task(tile.task))
                for gallery in findings.mistakes()
                for tile in gallery.tiles
            ),
        ],
        "counts": [
            ("table", "line", "count"),
            *(
                (each.ours[0], *line)
                for each in context["counts"].tables
                for line in (each.theirs, *each.differences, each.ours)
            ),
        ],
        "annotators": [
            (*ANNOTATOR_COLUMNS, *(f"{kind}_seconds" for kind in Kind)),
            *(
                (*_fields(row, ANNOTATOR_COLUMNS), *map(row.pace.get, Kind))
                for row in context["annotators"]
            ),
        ],
        "rounds": _rounds(project),
    }


def _rounds(project: Project) -> Table:
    """Each round's mAP and its 90% interval, by validation and on the test set."""
    test = read_report(project)
    tested = {each.round: each.estimate for each in test.rounds} if test else {}
    names = (f"{side}_{name}" for side in ("validation", "test") for name in ESTIMATE_COLUMNS)
    table: Table = [("number", "human_seconds", *names)]
    for record in project.ledger.rounds():
        estimates = record.estimate, tested.get(record.number)
        figures = (each and getattr(each, name) for each in estimates for name in ESTIMATE_COLUMNS)
        table.append((record.number, record.human_seconds, *figures))
    return table


def _fields(record: object, names: Sequence[str]) -> list[Any]:
    return [getattr(record, name) for name in names]


def _sentence(plan: Sequence[str]) -> str:
    return f"Queued: {'; '.join(plan)}" if plan else ""
