"""Measuring a model by cross-validation over the boxed images, which costs no human time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mean

import numpy as np
import torch

from askbox.boxes import RIGHT_IOU, corners, iou
from askbox.detector.calibration import fit_scaling
from askbox.detector.features import FeatureStore
from askbox.detector.metrics import accuracy, standard_error
from askbox.detector.practice import first_objects, overlaps_by_size, practice_clicks
from askbox.detector.sizes import SizePrior
from askbox.detector.training import FEW_IMAGES, Trained
from askbox.knowledge import Knowledge
from askbox.progress import Track
from askbox.selectors.costs import Costs
from askbox.selectors.evidence import Evidence, predrawing

MAX_IMAGES = 150
MAX_CLICKED_OBJECTS = 200
IMAGINED_CLICKS, IMAGINED_IOU = 2, 0.5  # so that one lucky box does not start the clicks
FIRST_THRESHOLD = 0.25  # a model that knows one image gives low scores


def validate(
    trained: Trained,
    known: Mapping[int, Knowledge],
    store: FeatureStore,
    costs: Costs,
    track: Track,
) -> Evidence:
    """Also calibrates the model's scores."""
    truth = {image: each.drawn for image, each in known.items() if each.drawn is not None}
    evidence = Evidence(
        map50=None,
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        classes_per_image=mean(len({box.label for box in boxes}) for boxes in truth.values()),
    )
    by_size = overlaps_by_size(first_objects(truth, MAX_CLICKED_OBJECTS))
    evidence = replace(
        evidence, click_iou=_mean_iou([each for each in by_size if each is not None])
    )
    truth = dict([item for item in truth.items() if item[0] in trained.folds][-MAX_IMAGES:])
    if not any(truth.values()):  # a wrong box costs so little beside a right one that we try
        guess = evidence.objects_per_image
        return replace(evidence, sure=FIRST_THRESHOLD, predrawn=guess, accepted=guess / 2)

    model, classes = trained.blind, len(trained.model.classes)
    taught = {  # the boxes that each fold's member saw
        fold: [
            b for i, other in trained.folds.items() if other != fold for b in known[i].drawn or ()
        ]
        for fold in set(trained.folds.values())
    }
    boxers = {f: replace(trained.boxer, prior=SizePrior.of(b, classes)) for f, b in taught.items()}
    found = {}
    click_overlaps: list[float] = []
    for image in track(list(truth), "Validating"):
        fold = trained.folds[image]
        found[image] = model.detect(model.grid(store, image, fold))
        if len(click_overlaps) < MAX_CLICKED_OBJECTS:
            clicked = Knowledge(clicks=practice_clicks(image, truth[image]))
            made = boxers[fold].boxes(trained.unclicked, image, clicked, fold)
            overlaps = iou(corners(made), corners(truth[image])).diagonal()
            # A class that nobody has boxed gets boxed as soon as it is clicked.
            familiar = {box.label for box in taught[fold]} | trained.boxer.outlined
            fair = [box.label in familiar or not model.learns_proposals for box in truth[image]]
            click_overlaps.extend(overlaps[np.array(fair, dtype=bool)])

    guesses = {image: each.guesses() for image, each in found.items()}
    if measured := accuracy(guesses, truth):
        error = standard_error(guesses, truth)
        evidence = replace(evidence, map50=measured.map50, ap50=measured.ap50, error=error)
    if (
        len(truth) >= FEW_IMAGES
    ):  # with fewer, the members that were tested are far weaker than the model
        trained.model.scaling.copy_(torch.tensor(fit_scaling(guesses, truth)))
    right = sum(overlap >= RIGHT_IOU for overlap in click_overlaps)
    evidence = replace(
        evidence,
        click_right=float(right + IMAGINED_CLICKS / 2) / (len(click_overlaps) + IMAGINED_CLICKS),
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        click_iou=max(_mean_iou(click_overlaps), evidence.click_iou),
    )
    if helping := predrawing(found, truth, costs):
        sure, predrawn, accepted = helping
        return replace(evidence, sure=sure, predrawn=predrawn, accepted=accepted)
    return evidence


def _mean_iou(overlaps: Sequence[float]) -> float:
    if not overlaps:
        return 0
    return float(sum(overlaps) + IMAGINED_CLICKS * IMAGINED_IOU) / (len(overlaps) + IMAGINED_CLICKS)
