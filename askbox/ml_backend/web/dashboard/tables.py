"""A report's tables as plain rows, each with a row of column names first."""

from collections.abc import Sequence
from typing import Any

from askbox.core.answers import Kind
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.web.dashboard.confusion import verdict_of
from askbox.ml_backend.web.dashboard.galleries import Findings
from askbox.ml_backend.web.dashboard.views import Context

Table = list[Sequence[Any]]

CLASS_COLUMNS = (
    *("examples", "drawn", "clicked", "confirmed", "refused"),
    *("checked", "ap50", "precision", "recall"),
)
ANNOTATOR_COLUMNS = ("name", "answers", "skips", "disagreement", "second_looks", "corrections")
ROUND_COLUMNS = ("number", "human_seconds", "map50", "error", "low", "high")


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
        "rounds": [
            ROUND_COLUMNS,
            *(_fields(record, ROUND_COLUMNS) for record in project.ledger.rounds()),
        ],
    }


def _fields(record: object, names: Sequence[str]) -> list[Any]:
    return [getattr(record, name) for name in names]


def _sentence(plan: Sequence[str]) -> str:
    return f"Queued: {'; '.join(plan)}" if plan else ""
