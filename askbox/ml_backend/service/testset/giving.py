"""Giving a project its test set, and taking it away."""

import shutil
from pathlib import Path

from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.datasets.ground_truth import GroundTruth
from askbox.evaluation.scorecard import shared_labels
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.status import read_status
from askbox.ml_backend.service.testset.figures import describe, has_objects, labels_in_test_set
from askbox.ml_backend.service.testset.overlap import COMPARED_AT_ONCE, Overlap
from askbox.ml_backend.service.testset.report import FILE, TestSetReport, read_report
from askbox.ml_backend.service.testset.storage import FOLDER, StoredTestSet, write_record


def give_test_set(
    project: Project, truth: GroundTruth, source: Path, track: Track
) -> TestSetReport:
    """Replaces any earlier test set, and scores the latest model. A refusal changes nothing."""
    project.reload()
    project.connected_state()
    if read_status(project).elsewhere:
        raise AskboxError(
            "A backend on another machine, or with another ASKBOX_HOME, runs this project. "
            "Give it the test set there."
        )
    if set(labels_in_test_set(project, truth.classes).values()) <= {None}:
        shared_labels(project.interface.titles, truth.classes)  # raises, naming both sides
    staged = project.folder / f"{FOLDER}.new"
    with project.lock(FOLDER):
        shutil.rmtree(staged, ignore_errors=True)
        try:
            _stage(project, truth, source, staged, track)
            _remove_folder(project)
            staged.rename(project.folder / FOLDER)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
    if project.ledger.rounds():
        from askbox.detector.backbones.networks import Networks
        from askbox.ml_backend.service.testset.scorer import Scorer

        project.sync()
        Scorer(project, Networks.of(project.environment)).catch_up(track)
    return read_report(project) or TestSetReport()


def remove_test_set(project: Project) -> bool:
    """Returns whether the project had one."""
    with project.lock(FOLDER):
        return _remove_folder(project)


def _remove_folder(project: Project) -> bool:
    if had_one := (project.folder / FOLDER).exists():
        shutil.rmtree(project.folder / FOLDER)
    return had_one


def _stage(project: Project, truth: GroundTruth, source: Path, folder: Path, track: Track) -> None:
    test_set = StoredTestSet.write(folder, truth, source, project.display_range, track)
    overlap = Overlap(project, test_set, is_new=True)
    overlap.compare(overlap.waiting[: overlap.waiting_labelled + COMPARED_AT_ONCE], track)
    report = describe(project, test_set, overlap)
    if report.in_pool and not has_objects(test_set, overlap.left_out()):
        name, task = next(iter(report.in_pool.items()))
        raise AskboxError(
            f"Every image of {source} that has an object is in project {project.id} too, as "
            f"{name} is in task {task}. A test set needs images that the model cannot learn from."
        )
    write_record(report, folder / FILE)
