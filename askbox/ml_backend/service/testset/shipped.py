"""Scoring a shipped model on its project's test set."""

from math import inf
from pathlib import Path

from askbox.core.answers import Box
from askbox.core.boxes import in_fractions
from askbox.core.progress import Track
from askbox.detector.shipping.card import MeasuredAccuracy
from askbox.detector.standalone import Detector
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.testset.figures import has_objects, score_detections
from askbox.ml_backend.service.testset.overlap import Overlap
from askbox.ml_backend.service.testset.storage import FOLDER, RoundDetections, StoredTestSet


def accuracy_on_test_set(project: Project, model: Path, track: Track) -> MeasuredAccuracy | None:
    """None without a test set. The model in this folder must have the project's present classes."""
    if not (project.folder / FOLDER).exists():
        return None
    with project.lock(FOLDER):
        test_set = StoredTestSet(project.folder / FOLDER)
        overlap = Overlap(project, test_set)
        overlap.compare(overlap.waiting[: overlap.waiting_labelled], track, inf)
        if not has_objects(test_set, left_out := overlap.left_out()):
            return None
        detector, found = Detector.load(model), RoundDetections(classes=project.classes.keys)
        for image in track(range(len(test_set.contents.images)), "Scoring it on the test set"):
            picture = detector.picture(test_set.read(image))
            found.boxes[image] = [
                Box(xyxy, detector.classes.index(each.label), each.score)
                for each in detector.detect(picture, min_score=0)
                if (xyxy := in_fractions(each.xyxy, picture.size))
            ]
        card = score_detections(project, test_set, found, left_out)
    return MeasuredAccuracy(
        map50=card.map50, low=card.map50_low, high=card.map50_high, measured_on="test set"
    )
