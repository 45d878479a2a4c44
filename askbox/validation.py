"""Measuring a model by cross-validation over the boxed images, which costs no human time."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import mean

import numpy as np

from askbox.answers import Knowledge
from askbox.boxes import RIGHT_IOU, corners, iou
from askbox.detector.clicks import boxes_for_clicks
from askbox.detector.features import FeatureStore
from askbox.detector.metrics import accuracy
from askbox.detector.training import Trained, size_prior
from askbox.progress import Track
from askbox.selectors.costs import Costs
from askbox.selectors.evidence import Evidence, predrawing
from askbox.simulation.annotator import Annotator

MAX_IMAGES = 150
MAX_CLICKED_OBJECTS = 200


def validate(
    trained: Trained,
    known: Mapping[int, Knowledge],
    store: FeatureStore,
    costs: Costs,
    track: Track,
) -> Evidence:
    truth = {image: each.drawn for image, each in known.items() if each.drawn is not None}
    evidence = Evidence(
        map50=None,
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        classes_per_image=mean(len({box.label for box in boxes}) for boxes in truth.values()),
    )
    truth = dict([item for item in truth.items() if item[0] in trained.folds][-MAX_IMAGES:])
    if not any(truth.values()):
        return evidence

    model, prior = trained.model, size_prior(known, len(trained.model.classes))
    clicker = Annotator(truth, seed=0)
    found = {}
    click_overlaps: list[float] = []
    for image in track(list(truth), "Validating"):
        grid, fold = model.grid(store, image), trained.folds[image]
        found[image] = model.detect(grid, fold)
        if len(click_overlaps) < MAX_CLICKED_OBJECTS:
            clicked = Knowledge(clicks=tuple(map(clicker.click, truth[image])))
            made = boxes_for_clicks(model, grid, clicked, prior, fold)
            click_overlaps.extend(iou(corners(made), corners(truth[image])).diagonal())

    measured = accuracy({image: each.guesses() for image, each in found.items()}, truth)
    evidence = replace(
        evidence,
        map50=measured.map50 if measured else None,
        objects_per_image=mean(len(boxes) for boxes in truth.values()),
        click_quality=float(np.mean(np.array(click_overlaps) >= RIGHT_IOU)),
    )
    if helping := predrawing(found, truth, costs):
        sure, predrawn, accepted = helping
        return replace(evidence, sure=sure, predrawn=predrawn, accepted=accepted)
    return evidence
