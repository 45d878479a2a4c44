"""Measuring a model by cross-validation over the boxed images."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import mean

from askbox.core.boxes import LIKELY, RIGHT_IOU
from askbox.core.costs import Costs
from askbox.core.progress import Track
from askbox.core.sampling import first_objects, shuffled
from askbox.detector.calibration import fit_scaling, scaled
from askbox.detector.learner import FEW_IMAGES, TrainedModel
from askbox.detector.weak.synthetic_clicks import overlaps_by_size
from askbox.evaluation.by_class import Ranking, rankings
from askbox.evaluation.learning_curve import Sample, estimate_accuracy
from askbox.evaluation.stats import Predrawing, ValidationStats, predrawing

MAX_IMAGES = 200
MAX_CLICKED_OBJECTS = 200
PRIOR_CLICKS, PRIOR_IOU = 2, 0.5  # so that one lucky box does not start the clicks
FIRST_THRESHOLD = 0.25  # a model that knows one image gives low scores
PRIOR_OBJECTS = 20  # with this many, a class's threshold lies halfway from LIKELY to its best one


def validate(
    model: TrainedModel,
    costs: Costs,
    track: Track,
    random_sample: Collection[int] = (),
    pool_size: int = 0,
) -> ValidationStats:
    """`random_sample` holds the boxed images that chance chose from a pool of `pool_size`."""
    truth = {image: each.drawn for image, each in model.labels.items() if each.drawn is not None}
    stats = ValidationStats(
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        classes_per_image=mean(len({box.label for box in boxes}) for boxes in truth.values()),
    )
    by_size = overlaps_by_size(first_objects(truth, MAX_CLICKED_OBJECTS), model.click_spread)
    stats = replace(stats, click_iou=_mean_iou([each for each in by_size if each is not None]))
    kept = set(sorted(shuffled(model.folds), key=lambda i: i not in random_sample)[:MAX_IMAGES])
    truth = {image: boxes for image, boxes in truth.items() if image in kept}
    if not any(truth.values()):  # a wrong box costs so little beside a right one that we try
        guess = stats.objects_per_image
        return replace(stats, predrawing=Predrawing(FIRST_THRESHOLD, guess, guess / 2))

    found = model.map_images(model.detect_out_of_fold, list(truth), track, "Validating")
    click_overlaps: list[float] = []
    for image in track(list(truth), "Trying clicks"):
        if len(click_overlaps) < MAX_CLICKED_OBJECTS:
            click_overlaps.extend(model.click_overlaps_out_of_fold(image))

    guesses = {
        image: [box for box in each.guesses() if box.label not in model.labels[image].unknown]
        for image, each in found.items()
    }
    if len(truth) >= FEW_IMAGES:
        stats = replace(stats, scaling=fit_scaling(guesses, truth))
    if model.folds_are_apart:
        ranked = rankings(guesses, truth)
        stats = replace(stats, thresholds=thresholds(ranked, stats.scaling))
        pool_size, classes = max(pool_size, len(model.labels)), len(model.reliance)
        sample = Sample(model.labels, model.folds, truth, random_sample, pool_size, classes)
        if estimated := estimate_accuracy(ranked, sample):
            stats = replace(stats, estimate=estimated[0], ap50=estimated[1])
    right = sum(overlap >= RIGHT_IOU for overlap in click_overlaps)
    stats = replace(
        stats,
        click_right=float(right + PRIOR_CLICKS / 2) / (len(click_overlaps) + PRIOR_CLICKS),
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        click_iou=max(_mean_iou(click_overlaps), stats.click_iou),
    )
    return replace(stats, predrawing=predrawing(found, truth, costs))


def thresholds(ranked: Mapping[int, Ranking], scaling: tuple[float, float]) -> dict[int, float]:
    """By label, the calibrated score with the best F1. The fewer objects, the nearer to LIKELY."""
    found = {}
    for label, ranking in ranked.items():
        measured = ranking.accuracy()
        if measured.threshold is not None:
            trust = measured.objects / (measured.objects + PRIOR_OBJECTS)
            found[label] = LIKELY + trust * (scaled(measured.threshold, *scaling) - LIKELY)
    return found


def _mean_iou(overlaps: Sequence[float]) -> float:
    if not overlaps:
        return 0
    return float(sum(overlaps) + PRIOR_CLICKS * PRIOR_IOU) / (len(overlaps) + PRIOR_CLICKS)
