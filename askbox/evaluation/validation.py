"""Measuring a model by cross-validation over the boxed images, which costs no human time."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mean

from askbox.core.boxes import RIGHT_IOU
from askbox.core.costs import Costs
from askbox.core.progress import Track
from askbox.detector.calibration import fit_scaling
from askbox.detector.learner import FEW_IMAGES, TrainedModel
from askbox.detector.weak.synthetic_clicks import first_objects, overlaps_by_size
from askbox.evaluation.metrics import accuracy, standard_error
from askbox.evaluation.stats import Predrawing, ValidationStats, predrawing

MAX_IMAGES = 150
MAX_CLICKED_OBJECTS = 200
PRIOR_CLICKS, PRIOR_IOU = 2, 0.5  # so that one lucky box does not start the clicks
FIRST_THRESHOLD = 0.25  # a model that knows one image gives low scores


def validate(model: TrainedModel, costs: Costs, track: Track) -> ValidationStats:
    truth = {image: each.drawn for image, each in model.labels.items() if each.drawn is not None}
    stats = ValidationStats(
        map50=None,
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        classes_per_image=mean(len({box.label for box in boxes}) for boxes in truth.values()),
    )
    by_size = overlaps_by_size(first_objects(truth, MAX_CLICKED_OBJECTS), model.click_spread)
    stats = replace(stats, click_iou=_mean_iou([each for each in by_size if each is not None]))
    truth = dict([item for item in truth.items() if item[0] in model.folds][-MAX_IMAGES:])
    if not any(truth.values()):  # a wrong box costs so little beside a right one that we try
        guess = stats.objects_per_image
        return replace(stats, predrawing=Predrawing(FIRST_THRESHOLD, guess, guess / 2))

    found = {}
    click_overlaps: list[float] = []
    for image in track(list(truth), "Validating"):
        found[image] = model.detect_out_of_fold(image)
        if len(click_overlaps) < MAX_CLICKED_OBJECTS:
            click_overlaps.extend(model.click_overlaps_out_of_fold(image))

    guesses = {
        image: [box for box in each.guesses() if box.label not in model.labels[image].unknown]
        for image, each in found.items()
    }
    if measured := accuracy(guesses, truth):
        error = standard_error(guesses, truth)
        stats = replace(stats, map50=measured.map50, ap50=measured.ap50, error=error)
    if len(truth) >= FEW_IMAGES:
        stats = replace(stats, scaling=fit_scaling(guesses, truth))
    right = sum(overlap >= RIGHT_IOU for overlap in click_overlaps)
    stats = replace(
        stats,
        click_right=float(right + PRIOR_CLICKS / 2) / (len(click_overlaps) + PRIOR_CLICKS),
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        click_iou=max(_mean_iou(click_overlaps), stats.click_iou),
    )
    return replace(stats, predrawing=predrawing(found, truth, costs))


def _mean_iou(overlaps: Sequence[float]) -> float:
    if not overlaps:
        return 0
    return float(sum(overlaps) + PRIOR_CLICKS * PRIOR_IOU) / (len(overlaps) + PRIOR_CLICKS)
