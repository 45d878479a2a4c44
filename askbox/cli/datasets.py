"""The commands that move datasets in and out."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import MinScore, ProjectId, open_project, until_interrupted
from askbox.cli.console import say, track, warn
from askbox.core.boxes import LIKELY
from askbox.core.errors import AskboxError
from askbox.datasets.archives import open_archives
from askbox.datasets.reading import ImportFormat, open_dataset
from askbox.datasets.source import Format
from askbox.datasets.studio_json import read_export_files
from askbox.datasets.writing import Choices, Exported, write_dataset
from askbox.ml_backend.service.export import follow, source_of
from askbox.ml_backend.service.importing import import_dataset

Out = Annotated[Path, typer.Option(help="The folder to write.")]
Form = Annotated[Format, typer.Option("--format", case_sensitive=False)]
Partial = Annotated[bool, typer.Option("--partial", help="Also write partly labelled images.")]
Fill = Annotated[bool, typer.Option("--fill", help="Complete every image with the model's boxes.")]
Val = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="The share of the images to keep for validation, as in 0.2. 0 makes no split.",
        show_default="the folder's, or else 0.2 for YOLO and 0 for the others",
    ),
]
Images = Annotated[Path | None, typer.Option(help="The folder or zip file of the images.")]


def export(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A project's number, or the JSON exports of a project and its work project.",
        ),
    ],
    out: Out,
    form: Form = Format.COCO,
    partial: Partial = False,
    fill: Fill = False,
    min_score: MinScore = LIKELY,
    val: Val = None,
    images: Images = None,
    config: Annotated[Path | None, typer.Option(help="The file's labeling config.")] = None,
) -> None:
    """Write the labelled images and their boxes as a dataset."""
    choices = Choices(form, partial, fill, min_score, val=val)
    with open_archives() as archives:
        if len(sources) > 1 or not sources[0].strip().isdecimal():
            folder = images and archives.unpacked(images)
            found = read_export_files(list(map(Path, sources)), folder, config)
        elif images or config:
            raise AskboxError("--images and --config go with a JSON file, and not with a project.")
        else:
            found = source_of(open_project(int(sources[0])), verify=True, track=track)
        done = write_dataset(found, out, choices, track)
    problems = {task: archives.shown(problem) for task, problem in done.problems.items()}
    _summarise(replace(done, problems=problems), out)
    if found.images is None:
        say("Only the labels were written. Add --images to copy the images too.")


def sync(
    project_id: ProjectId,
    out: Out,
    form: Form = Format.COCO,
    partial: Partial = False,
    fill: Fill = False,
    min_score: MinScore = LIKELY,
    val: Val = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep running.")] = False,
) -> None:
    """Bring an export up to date, writing only what changed."""
    choices = Choices(form, partial, fill, min_score, reread=False, val=val)
    project = open_project(project_id)
    if not watch:
        _summarise(write_dataset(source_of(project), out, choices, track), out)
        return
    syncs = follow(project, out, choices, track, threading.Event())
    with until_interrupted():
        _summarise(next(syncs), out)
        say("Watching for changes. Press Ctrl-C to stop.")
        for done in syncs:
            if done.written or done.removed:
                _summarise(done, out)


def import_(
    project_id: ProjectId,
    dataset: Annotated[
        Path, typer.Argument(help="A COCO, YOLO, VOC or labelme folder, file or zip.")
    ],
    form: Annotated[
        ImportFormat | None, typer.Option("--format", case_sensitive=False, show_default="detected")
    ] = None,
    images: Images = None,
) -> None:
    """Add a dataset's images and boxes to a project."""
    with open_dataset(dataset, form, images) as found:
        done = import_dataset(open_project(project_id), found, track)
    for name, problem in done.problems.items():
        warn(f"{name}: {problem}")
    if done.new_classes:
        say(f"Added the classes: {', '.join(done.new_classes)}.")
    say(f"Imported {done.images} images with {done.boxes} boxes.")
    if done.unlabelled:
        say(f"{done.unlabelled} of them have no complete labels, and wait as ordinary tasks.")
    if done.predicted:
        say(f"{done.predicted} of those have predicted boxes, for annotators to check.")
    if done.present:
        say(f"The project already had {done.present} images; {done.updated} got new boxes.")
    if done.kept:
        say(f"{done.kept} of those keep boxes of other classes from an earlier import.")
    if done.partial:
        say(
            f"{done.partial} imported images are partial: no dataset says whether they hold "
            f"{' or '.join(done.unknown_classes)}. If they hold none, add that to their "
            "dataset's classes and import it again."
        )


def _summarise(done: Exported, out: Path) -> None:
    for task, problem in done.problems.items():
        warn(f"Task {task}: {problem}")
    sources = ", ".join(f"{count} {provenance}" for provenance, count in done.boxes.items())
    say(
        f"{out} holds {done.images} images. Boxes: {sources or 'none'}. "
        f"Files written: {done.written}, removed: {done.removed}."
    )
    if done.val_images is not None:
        say(f"Training: {done.images - done.val_images} images. Validation: {done.val_images}.")
    if done.images and done.val_images == 0:
        warn(
            "The validation side is empty. Draw the boxes of a new image that is no near-copy of "
            "a training image, and in none of their groups."
        )
    for group in done.cut_groups:
        warn(
            f"The group {group!r} was the whole project, so each side takes stretches of it. "
            "A score on those says little about another video or place."
        )
    if done.withheld:
        say(
            f"Withheld {done.withheld} images, which belong to the validation side and are not "
            "wholly drawn by people, or are tied to both sides by groups or near-copies."
        )
    if done.left_out:
        say(f"Left out {done.left_out} images that are partly labelled or cannot be read.")
