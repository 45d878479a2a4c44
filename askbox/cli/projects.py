"""The commands that manage a project and need no model."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import ProjectId, open_project, typed_settings
from askbox.cli.console import say, track, warn
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.settings import Settings, as_text
from askbox.datasets.predictions import FILE_IMAGES, MODEL_IMAGES
from askbox.ml_backend.service import adoption
from askbox.ml_backend.service.classes import class_questions, read_fate, settle_classes
from askbox.ml_backend.service.doctor import examine
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.settings import change_settings
from askbox.ml_backend.service.status import read_status
from askbox.ml_backend.service.warm_start import end_warm_start, start_warm

MAX_PROBLEMS_SHOWN = 10


def connect(
    project_id: ProjectId,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes and make none.")
    ] = False,
    backend_url: Annotated[
        str | None,
        typer.Option(
            help="Where Label Studio reaches `askbox serve`. Not needed when both run here."
        ),
    ] = None,
) -> None:
    """Give a project a work project for askbox's tasks. Its own config and tasks stay."""
    project = open_project(project_id)
    changes = adoption.connection_changes(project, backend_url)
    if not changes:
        say(f"Project {project.id} is connected. Nothing to change.")
        _say_where_to_label(project)
    elif dry_run:
        for change in changes:
            say(f"Would do: {change.summary}")
    else:
        for summary in adoption.connect(project, backend_url):
            say(f"Done: {summary}")
        say(f"Project {project.id} is connected. Keep `askbox serve` running.")
        _say_where_to_label(project)


def _say_where_to_label(project: Project) -> None:
    say(f"Label at {project.label_stream}")
    say(
        f'In a team, press "Label All Tasks" in project {project.work["id"]} the first time, '
        "which makes Label Studio keep two people off one task."
    )


def disconnect(project_id: ProjectId) -> None:
    """Go back to ordinary box labelling. No answer is lost."""
    project = open_project(project_id)
    removed, suggested = adoption.disconnect(project)
    say(
        f"Project {project.id} is disconnected. Unanswered tasks removed: {removed}. "
        f"Images with boxes from clicks or corrections, still to accept: {suggested}."
    )


def status(
    project_id: ProjectId,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show the round, the answers so far and the model's accuracy."""
    found = read_status(open_project(project_id))
    if as_json:
        typer.echo(json.dumps(asdict(found), indent=2))
        return

    def counts(numbers: dict[str, int]) -> str:
        return ", ".join(f"{count} {name.replace('_', '/')}" for name, count in numbers.items())

    rows = {
        "Project": f"{found.project}, {found.title}",
        "Label at": found.label_stream,
        "Stage": found.stage,
        "Round": f"{found.round} (model version {found.model_version or 'none'})",
        "Answers": counts(found.answers),
        "Queued": found.queued and counts(found.queued),
        "Images": counts(found.images),
        "Asking for": found.reason,
        "Human time": f"{found.human_hours:.2f} hours",
        "Test set mAP": found.test_set and found.test_set.accuracy,
        "Test set notes": found.test_set and " ".join(found.test_set.notices),
        "Validation mAP": found.accuracy,
        "Outlook": found.outlook,
        "Left to do": None if found.hours_left is None else f"about {found.hours_left:.1f} hours",
        "Audit": found.audit,
        "Hard switch": "fired" if found.hard_switch else "not fired",
        "Backend": found.activity or "not running here; start `askbox serve`",
        "Model": found.model,
        "Learner": found.learner,
        "Dashboard": found.dashboard,
        "Not known here": found.elsewhere,
        "Classes": " ".join(found.class_questions),
        "Settings error": found.settings_error,
        "Last error": found.last_error,
    }
    rows |= {f"Task {task}": why for task, why in list(found.problems.items())[:MAX_PROBLEMS_SHOWN]}
    if len(found.problems) > MAX_PROBLEMS_SHOWN:
        rows["..."] = f"{len(found.problems)} tasks have problems; --json lists them all"
    for name, value in rows.items():
        if value:
            say(f"{name:<15} {value}")


def doctor(project_id: Annotated[int | None, typer.Argument(metavar="[PROJECT]")] = None) -> None:
    """Check the installation and every connected project, and name the fix for each fault."""
    faults = 0
    for finding in examine(Environment.load(), project_id):
        say(f"{'ok' if finding.ok else 'FAIL':<5}{finding.subject}: {finding.message}")
        faults += not finding.ok
    if faults:
        raise AskboxError(f"{faults} of the checks failed.")


def settings(
    project_id: ProjectId,
    changes: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
) -> None:
    """Show a project's settings, or change them from the next round on."""
    typed = typed_settings(changes or [])
    project = open_project(project_id)
    in_force = change_settings(project, typed)
    if problem := project.ledger.note("settings_error"):
        warn(problem)
    for name, current in in_force:
        if name in typed or not typed:
            say(f"{f'{name}={as_text(current)}':<26} {Settings.model_fields[name].description}")


def warm(
    project_id: ProjectId,
    source: Annotated[
        Path | None, typer.Argument(help="An askbox model's folder, or predictions as a COCO file.")
    ] = None,
    names: Annotated[
        Path | None,
        typer.Option(help="For a bare list of results: the COCO file of its images and classes."),
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(help="For a box to be pre-drawn.", show_default="the model's own, or 0.4"),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            help="The most images to pre-draw.",
            show_default=f"{MODEL_IMAGES} for a model, {FILE_IMAGES} for a file",
        ),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="End the warm start.")] = False,
) -> None:
    """Pre-draw another model's boxes, until the project's own model does better."""
    if remove == (source is not None):
        raise AskboxError("Give a model's folder or a COCO file, or --remove.")
    project = open_project(project_id)
    if source is None:
        end_warm_start(project)
        say(f"Project {project.id} no longer has a warm start.")
        return
    done = start_warm(project, source, track, names, min_score, limit)
    for note in done.notes:
        warn(note)
    say(f"Stored {done.boxes} boxes for {done.images} images.")
    if done.is_queued:
        say(f"The next tasks show them pre-drawn. Label at {project.label_stream}")
    else:
        say("From the next round on, tasks show them if they beat the project's own model.")


def classes(
    project_id: ProjectId,
    fates: Annotated[list[str] | None, typer.Argument(metavar="[OLD=NEW | OLD=]...")] = None,
) -> None:
    """Show the classes, or say that one was renamed (OLD=NEW) or is gone (OLD=)."""
    project = open_project(project_id)
    settle_classes(project, dict(read_fate(typed, project) for typed in fates or ()))
    for each in project.classes.current:
        former = f" (formerly {', '.join(each.names[1:])})" if each.names[1:] else ""
        say(f"{each.id:<4}{each.title}{former}")
    for question in class_questions(project):
        warn(question)
