"""`askbox test-set`."""

from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import ProjectId, open_project
from askbox.cli.console import say, track, warn
from askbox.cli.evaluating import (
    DATASET_HELP,
    AsJson,
    Form,
    Images,
    SkipUnreadable,
    Split,
    say_scorecard,
)
from askbox.core.errors import AskboxError


def test_set(
    project_id: ProjectId,
    dataset: Annotated[Path | None, typer.Argument(help=DATASET_HELP)] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take the test set away.")] = False,
    as_json: AsJson = False,
    split: Split = None,
    form: Form = None,
    images: Images = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Give a project labelled images to score every round on, or show those scores."""
    from askbox.datasets.ground_truth import open_ground_truth
    from askbox.ml_backend.service.testset.giving import give_test_set, remove_test_set
    from askbox.ml_backend.service.testset.report import read_report

    if dataset and remove:
        raise AskboxError("Give either a dataset or --remove.")
    if not dataset and (split or form or images or skip_unreadable):
        raise AskboxError("--split, --format, --images and --skip-unreadable go with a dataset.")
    project = open_project(project_id)
    was_removed = remove and remove_test_set(project)
    if dataset:
        with open_ground_truth(dataset, form, images, split, skip_unreadable, track) as truth:
            give_test_set(project, truth, dataset, track)
    report = read_report(project)
    for notice in report.notices if report else ():
        warn(notice)
    if as_json:
        typer.echo(report.model_dump_json(indent=2, exclude={"basis"}) if report else "null")
    elif report is None:
        say(f"Project {project.id} has no test set{' any more' * was_removed}.")
    else:
        say(f"Project {project.id} is tested on {report.summary}.")
        for each in report.rounds[:-1]:
            say(f"Round {each.round}, after {each.hours:.2f} hours: mAP50 {each.score.map50:.1f}")
        for each in report.rounds[-1:]:
            say(f"Round {each.round}, after {each.hours:.2f} hours:")
            say_scorecard(each.score)
