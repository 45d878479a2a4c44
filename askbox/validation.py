"""Measuring a model by cross-validation over the boxed images, which costs no human time."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import mean

import numpy as np
import torch

from askbox.boxes import RIGHT_IOU, corners, iou
from askbox.detector.calibration import fit_scaling
from askbox.detector.clicks import SizePrior, boxes_for_clicks
from askbox.detector.features import FeatureStore
from askbox.detector.metrics import accuracy, standard_error
from askbox.detector.training import FEW_IMAGES, Trained
from askbox.knowledge import Knowledge
from askbox.progress import Track
from askbox.selectors.costs import Costs
from askbox.selectors.evidence import Evidence, predrawing
from askbox.simulation.annotator import Annotator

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
    priors = {fold: SizePrior.of(boxes, classes) for fold, boxes in taught.items()}
    clicker = Annotator(truth, seed=0)
    found = {}
    click_overlaps: list[float] = []
    for image in track(list(truth), "Validating"):
        fold = trained.folds[image]
        found[image] = model.detect(model.grid(store, image, fold))
        if len(click_overlaps) < MAX_CLICKED_OBJECTS:
            clicked = Knowledge(clicks=tuple(map(clicker.click, truth[image])))
            grid = trained.unclicked.grid(store, image, fold)
            made = boxes_for_clicks(trained.unclicked, grid, clicked, priors[fold])
            overlaps = iou(corners(made), corners(truth[image])).diagonal()
            # A class that nobody has boxed gets boxed as soon as it is clicked.
            familiar = {box.label for box in taught[fold]}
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
        click_iou=(sum(click_overlaps) + IMAGINED_CLICKS * IMAGINED_IOU)
        / (len(click_overlaps) + IMAGINED_CLICKS),
    )
    if helping := predrawing(found, truth, costs):
        sure, predrawn, accepted = helping
        return replace(evidence, sure=sure, predrawn=predrawn, accepted=accepted)
    return evidence
