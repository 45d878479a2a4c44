"""Questions about answers that the model disputes, and about objects that were probably missed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from askbox.answers import Ask, Box, Kind, Purpose
from askbox.boxes import corners, iou, shortlist
from askbox.detector import regions
from askbox.detector.classifier import Classifier, Lessons
from askbox.detector.committee import MEMBERS
from askbox.detector.features import FeatureStore
from askbox.detector.geometry import labels_of, xyxy_of
from askbox.detector.model import Model
from askbox.knowledge import SAME_OBJECT_IOU, Knowledge, click_of
from askbox.progress import Track
from askbox.selectors.planner import run_of
from askbox.selectors.teaching import shuffled
from askbox.situation import Situation

MIN_IMAGES, MAX_IMAGES = 10, 400  # complete ones; more of them rotate through
DISPUTED, RIVAL = 0.15, 0.5  # the chances of the given class and of another
MISSED = 0.7  # the chance that a detection is right
UNEXPLAINED_IOU = 0.3
ROUND_SHARE = 0.15  # of a round's time, while second looks find enough
ENOUGH_FOUND = 0.25  # corrections for each look


def second_looks(
    situation: Situation,
    model: Model,
    objects: Mapping[int, Sequence[Box]],
    asked: Mapping[int, Sequence[Box]],
    store: FeatureStore,
    track: Track,
) -> list[Ask]:
    """`objects` are those of the completely labelled images. The less they find, the fewer come."""
    known, costs = situation.known, situation.costs
    looks = sum(len(each.reviewed) for each in known.values())
    found = (sum(each.corrections for each in known.values()) + 1) / (looks + 2)
    seconds = ROUND_SHARE * situation.round_seconds * min(found / ENOUGH_FOUND, 1)
    seconds -= costs.pick * sum(ask.purpose is Purpose.SECOND_LOOK for ask in situation.pending)
    objects = {image: each for image, each in objects.items() if not known[image].is_ground_truth}
    if len(objects) < MIN_IMAGES or seconds <= 0:
        return []

    missed, labelled, inputs = [], [], []
    for image in track(shuffled(objects, situation.round)[:MAX_IMAGES], "Checking the answers"):
        grid, boxes = model.grid(store, image), objects[image]
        inputs.append(regions.identity(grid, xyxy_of(boxes)))
        labelled += [(image, box) for box in boxes]
        missed += [
            Ask(Kind.YES_NO, image, (box,), Purpose.SECOND_LOOK)
            for box in model.calibrated(model.detect(grid).confident(0.3))
            if box.score >= MISSED and _is_unexplained(box, boxes, known[image])
        ]
    asks = [
        ask
        for ask in missed + disputed(labelled, torch.cat(inputs), len(model.classes))
        if (iou(corners(ask.boxes), corners(asked.get(ask.image, ()))) < SAME_OBJECT_IOU).all()
    ]
    asks.sort(key=lambda ask: -ask.boxes[0].score)
    return sorted(costs.within(asks, seconds), key=run_of)


def disputed(labelled: Sequence[tuple[int, Box]], inputs: torch.Tensor, classes: int) -> list[Ask]:
    """Class questions, judged by classifiers that never saw the image. The score is the doubt."""
    if classes == 1 or not labelled:
        return []
    places = {image: place for place, image in enumerate(dict(labelled))}
    labels = labels_of([box for _, box in labelled])
    folds = labels.new_tensor([places[image] % MEMBERS for image, _ in labelled])
    named, judge = labels >= 0, Classifier(inputs.shape[1], classes).to(inputs.device)
    rows = inputs, labels, torch.ones_like(inputs[:, 0]), folds
    judge.fit(Lessons(*(each[named] for each in rows)), torch.Generator().manual_seed(0))
    by_fold = torch.stack([judge(inputs, fold) for fold in range(MEMBERS)])
    chances = by_fold[folds, torch.arange(len(folds))].cpu().numpy()

    asks = []
    for (image, box), each in zip(labelled, chances, strict=True):
        given = 0.0 if box.label is None else float(each[box.label])
        if given < DISPUTED and (box.label is None or each.max() > RIVAL):
            shown = replace(box, label=int(each.argmax()) if box.label is None else box.label)
            each[shown.label] = 1  # so that it is on the shortlist
            shown = replace(shown, score=1 - given)
            asks.append(Ask(Kind.CLASS, image, (shown,), Purpose.SECOND_LOOK, shortlist(each)))
    return asks


def _is_unexplained(box: Box, objects: Sequence[Box], known: Knowledge) -> bool:
    overlap = iou(corners([box]), corners(objects)).max(initial=0)
    return overlap < UNEXPLAINED_IOU and click_of(box, known.clicks or ()) is None
