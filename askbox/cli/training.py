"""The commands that run the model once and exit."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import ProjectId, in_charge_of, networks, open_project
from askbox.cli.console import say, track, warn


class Format(StrEnum):
    COCO = "coco"


def train(project_id: ProjectId) -> None:
    """Run one round now: train, choose the next tasks and publish them."""
    project = open_project(project_id)
    if problem := project.adopt_extra_params():
        warn(problem)
    from askbox.ml_backend.rounds import train_and_publish

    with in_charge_of(project):
        record = train_and_publish(project, networks(project.environment), track)
    say(f"Project {project.id}: {record}.")


def export(
    project_id: ProjectId,
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    _format: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.COCO,
    partial: Annotated[
        bool, typer.Option("--partial", help="Also write partly labelled images.")
    ] = False,
) -> None:
    """Write the labelled images and their boxes as a dataset."""
    project = open_project(project_id)
    from askbox.ml_backend.export import export_coco

    done = export_coco(project, networks(project.environment), out, partial, track)
    for task, problem in done.problems.items():
        warn(f"Task {task}: {problem}")
    boxes = Counter(provenance for entry in done.entries for _, provenance in entry.image.boxes)
    sources = ", ".join(f"{count} {provenance}" for provenance, count in boxes.items()) or "none"
    say(f"Wrote {len(done.entries)} images to {out}. Boxes: {sources}.")
    if done.left_out:
        say(f"Left out {done.left_out} images that are partly labelled or cannot be read.")
