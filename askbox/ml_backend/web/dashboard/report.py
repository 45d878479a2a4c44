"""The dashboard as one HTML file that needs no server, and its tables as CSV files."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2

from askbox.core.progress import Track
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.thumbnails import draw_thumbnails
from askbox.ml_backend.web.dashboard import views
from askbox.ml_backend.web.dashboard.counts import read_counts
from askbox.ml_backend.web.dashboard.tables import tables

SPREADSHEET_WORDS = ("true", "false")


@dataclass(frozen=True)
class Report:
    project: Project
    context: views.Context

    @classmethod
    def of(cls, project: Project, track: Track) -> Report:
        """As of the project's last sync and its latest round."""
        draw_thumbnails(project, track)
        context = views.common(project, _data_url)
        context |= views.overview(project, context["diagnosis"])
        return cls(project, {**context, "counts": read_counts(project)})

    def html(self) -> bytes:
        loader = jinja2.FileSystemLoader(views.FOLDER / "templates")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
        written = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")
        return template.render(
            **self.context, stylesheet=views.stylesheet(), written=written
        ).encode()

    def csv_files(self) -> dict[str, bytes]:
        """By file name."""
        return {f"{n}.csv": as_csv(rows) for n, rows in tables(self.project, self.context).items()}


def as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    """With a byte order mark, without which Excel misreads every letter beyond ASCII."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    """An apostrophe goes before text that a spreadsheet may take for a formula, number or date."""
    if not isinstance(value, str):
        return round(value, 4) if isinstance(value, float) else value
    is_plain = not value or (value[0].isalpha() and value.lower() not in SPREADSHEET_WORDS)
    return value if is_plain else f"'{value}"


def _data_url(path: Path) -> str:
    return f"data:image/webp;base64,{base64.b64encode(path.read_bytes()).decode()}"
