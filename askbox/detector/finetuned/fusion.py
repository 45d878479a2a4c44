"""Merging the detections of the heads and of the fine-tuned detector."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou

from askbox.core.answers import Box
from askbox.core.boxes import MIN_SCORE, Detections
from askbox.detector.calibration import outcomes

PAIR_IOU = 0.4  # two models' boxes that overlap this much show one object
# A score is P(object) x P(class) to this power. Doubt about the class then counts for less than
# doubt about the object, so an object of a rare class outranks the false alarms of that class.
CLASS_POWER = 2 / 3
EVEN = 0.5  # the fine-tuned detector's weight until held-out images say otherwise
MIN_WEIGHT, MAX_WEIGHT = 0.1, 0.75
DECISIVE_LEAD = 0.25  # in AP, from 0 to 1, that moves the weight by half its range
PRIOR_OBJECTS = 40  # with this many held-out objects, a lead counts half

Found = tuple[Tensor, Tensor]  # boxes (N, 4) and scores (N, classes)


def fuse(quick: Found, finetuned: Found, weight: Tensor) -> Found:
    """Averages the boxes that both found, and weighs the scores by class. Neither may be empty."""
    (xyxy, scores), (other_xyxy, other_scores) = quick, finetuned
    scores, other_scores = (1 - weight) * scores, weight * other_scores
    own, other = scores.sum(1, keepdim=True), other_scores.sum(1, keepdim=True)
    overlaps = box_iou(xyxy, other_xyxy)
    affinity = (overlaps >= PAIR_IOU) * overlaps * own * other.T
    # Two boxes pair if each is the other's best match.
    is_best = (affinity >= affinity.amax(0)) & (affinity >= affinity.amax(1, keepdim=True))
    pairs = (is_best & (affinity > 0)).float()
    merged = (own * xyxy + pairs @ (other * other_xyxy)) / (own + pairs @ other)
    is_single = pairs.sum(0) == 0
    xyxy = torch.cat([merged, other_xyxy[is_single]])
    return _ranked(xyxy, torch.cat([scores + pairs @ other_scores, other_scores[is_single]]))


def _ranked(xyxy: Tensor, scores: Tensor) -> Found:
    """With the final scores, the best first."""
    objectness = scores.sum(1, keepdim=True)
    scores = (objectness ** (1 - CLASS_POWER) * scores**CLASS_POWER).clamp(max=1)
    order = scores.amax(1).sort(descending=True, stable=True).indices
    return xyxy[order], scores[order]


def fused(quick: Detections, finetuned: Detections, weight: Tensor) -> Detections:
    """As `fuse`, for any number of detections. The result has no embeddings."""
    both = [(torch.tensor(each.xyxy), torch.tensor(each.scores)) for each in (quick, finetuned)]
    if len(quick) and len(finetuned):
        xyxy, scores = fuse(both[0], both[1], weight)
    else:
        xyxy, scores = both[not len(quick)]
        xyxy, scores = _ranked(xyxy, scores * (1 - weight if len(quick) else weight))
    kept = scores.amax(1) >= MIN_SCORE
    return as_detections((xyxy[kept], scores[kept]))


def as_detections(found: Found) -> Detections:
    xyxy, scores = (each.cpu().numpy() for each in found)
    return Detections(xyxy, scores, embeddings=np.zeros((len(xyxy), 0)))


def fusion_weight(
    quick: Mapping[int, Detections],
    finetuned: Mapping[int, Detections],
    drawn: Mapping[int, Sequence[Box]],
    labels: Collection[int],
) -> float:
    """The fine-tuned detector's weight for these classes, from images that neither had learned."""

    def counted(boxes: Sequence[Box]) -> list[Box]:
        return [box for box in boxes if box.label in labels]

    truth = {image: counted(boxes) for image, boxes in drawn.items()}
    if not (objects := sum(map(len, truth.values()))):
        return EVEN

    def average_precision(found: Mapping[int, Detections]) -> float:
        """Over all classes together, which varies far less than their mean."""
        scores, right = outcomes({i: counted(found[i].confident(0)) for i in truth}, truth)
        right = right[np.argsort(-scores)]
        return float(right @ (right.cumsum() / np.arange(1, len(right) + 1))) / objects

    lead = average_precision(finetuned) - average_precision(quick)
    trust = objects / (objects + PRIOR_OBJECTS)
    return float(np.clip(EVEN * (1 + trust * lead / DECISIVE_LEAD), MIN_WEIGHT, MAX_WEIGHT))
