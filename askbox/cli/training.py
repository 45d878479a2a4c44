"""The commands that run the model once and exit."""

from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import MinScore, ProjectId, networks, open_project
from askbox.cli.console import say, track, warn
from askbox.core.boxes import LIKELY
from askbox.ml_backend.service.settings import adopt_extra_params


def train(project_id: ProjectId) -> None:
    """Run one round now: train, choose the next tasks and publish them."""
    project = open_project(project_id)
    adopt_extra_params(project)
    if problem := project.ledger.note("settings_error"):
        warn(problem)
    from askbox.ml_backend.service.rounds import train_now

    say(f"Project {project.id}: {train_now(project, networks(project.environment), track)}.")


def detect(
    model: Annotated[Path, typer.Argument(help="A model's folder; `askbox status` names one.")],
    images: Annotated[list[Path], typer.Argument(help="Files or folders.")],
    out: Annotated[Path, typer.Option(help="The COCO file to write.")],
    draw: Annotated[Path | None, typer.Option(help="A folder for copies with the boxes.")] = None,
    min_score: MinScore = LIKELY,
) -> None:
    """Run a saved model on images, without Label Studio."""
    from askbox.datasets.detections import write_detections
    from askbox.detector.standalone import Detector

    count, boxes, problems = write_detections(
        Detector.load(model), images, out, draw, min_score, track
    )
    for path, problem in problems.items():
        warn(f"Skipped {path}: {problem}")
    say(f"Wrote {boxes} boxes on {count} images to {out}.")
