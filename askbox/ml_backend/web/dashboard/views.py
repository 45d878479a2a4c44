"""What the templates are given. The dashboard and the report share these."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from askbox.core.answers import Kind
from askbox.core.boxes import LIKELY
from askbox.evaluation.diagnosis import Diagnosis
from askbox.evaluation.time_saved import time_saved
from askbox.ml_backend.service.diagnoses import stored_diagnosis
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.searches import stored_searches
from askbox.ml_backend.service.status import status_of
from askbox.ml_backend.service.testset.report import read_report
from askbox.ml_backend.service.thumbnails import Thumbnail, thumbnail_folder
from askbox.ml_backend.studio.client import StudioError
from askbox.ml_backend.web.dashboard import figures, galleries
from askbox.ml_backend.web.dashboard.classes import FEW, class_rows
from askbox.ml_backend.web.dashboard.links import StudioLinks

FOLDER = Path(__file__).parent
FEW_CHECKED = 10  # images. With fewer, the page warns that its mistakes say little.

Context = dict[str, Any]


def stylesheet() -> str:
    """For a page that must stand alone."""
    return (FOLDER / "static" / "dashboard.css").read_text("utf-8")


def common(project: Project, address_of: Callable[[Path], str]) -> Context:
    """For every page about a project. `address_of` gives the address of a thumbnail's file."""
    folder = thumbnail_folder(project)

    def picture(thumbnail: Thumbnail) -> str | None:
        """Its address: None until it is drawn, and empty if its image cannot be read."""
        try:
            path = folder / thumbnail.name
            return address_of(path) if path.stat().st_size else ""
        except FileNotFoundError:
            return None

    diagnosis = stored_diagnosis(project) or Diagnosis()
    return {
        "project_id": project.id,
        "project_title": project.fields["title"],
        "studio": StudioLinks(project),
        "picture": picture,
        "diagnosis": diagnosis,
        "findings": galleries.Findings(project, diagnosis),
        "searches": stored_searches(project)[::-1],
        "class_titles": galleries.class_titles(project),
        "found_tiles": partial(galleries.found_tiles, project),
        "example_tiles": partial(galleries.example_tiles, project),
        "few": FEW,
        "few_checked": FEW_CHECKED,
        "likely": LIKELY,
    }


def overview(project: Project, diagnosis: Diagnosis) -> Context:
    loop_state, summary = project.loop_state(), project.ledger.summary()
    title = "Validation mAP"
    curve = [(r.human_seconds / 3600, r.estimate) for r in project.ledger.rounds() if r.estimate]
    if (test := read_report(project)) and test.rounds:
        title, curve = "Test set mAP", test.curve
    return {
        "status": status_of(project),
        "summary": summary,
        "kinds": dict(zip(Kind, ("Boxes", "Clicks", "Yes/no", "Class"), strict=True)),
        "chart": figures.chart(curve, loop_state.settings.target_map, title),
        "chart_title": title,
        "classes": class_rows(project, loop_state, diagnosis),
        "annotators": figures.annotator_rows(
            loop_state, project.tasks.submissions, _names(project)
        ),
        "saving": time_saved(loop_state, loop_state.costs),
        "timed": sum(answer.seconds is not None for answer in loop_state.answers),
    }


def _names(project: Project) -> dict[int, str]:
    try:
        return {user["id"]: user["email"] for user in project.studio.call("GET", "users/")}
    except StudioError:  # the page matters most while Label Studio is down
        return {}
