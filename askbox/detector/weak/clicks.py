"""Turning centre clicks into boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import box_iou

from askbox.core.answers import Box, Click
from askbox.core.labels import CLICK_ZONE, ImageLabels
from askbox.detector.features.feature_map import FeatureMap
from askbox.detector.geometry import (
    UNKNOWN,
    apply_deltas,
    around,
    centres,
    labels_of,
    sizes,
    strays,
    xyxy_of,
)
from askbox.detector.heads import proposals, regions
from askbox.detector.model import Model
from askbox.detector.weak.sizes import SizePrior

CLICK_SPREAD = 0.1  # how far a click strays from a box's centre, in box sides
PRIOR_STEPS = (-1.0, 0.0, 1.0)  # standard deviations
NEAREST = 6  # proposals that each click also tries centred on itself
VOTE_IOU = 0.5
MODEL_SIZE_ERROR = 0.4  # of log size, in a learned box with a score of 0
STEADY_SPREAD = 0.3  # of log size; where a class varies less, its usual size makes a right box
BORDER_SLACK = (
    1.1  # a click is central, so its box reaches no further than twice the way to a border
)
LEAST_SHOWN = 0.4  # of a side, however near the border a click is
MOST_BY_SIZE = 0.5  # confidence; size alone never makes a box sure
TRUSTED = 0.6  # from this score, the model's box is preferred to the segmenter's
REFUSED_IOU = 0.7  # with a box that got a no


@torch.no_grad()
def boxes_for_clicks(
    model: Model,
    feature_map: FeatureMap,
    known: ImageLabels,
    prior: SizePrior,
    outlines: Mapping[Click, Sequence[tuple[Tensor, float]]] | None = None,
) -> tuple[Box, ...]:
    """A box for each click, chosen by the model, the click's position and the class's size.

    A box's score is the confidence in it. No two clicks share a proposal, and a box that someone
    confirmed goes to its click unchanged. `outlines` are a segmenter's scored boxes, best first.
    """
    clicks = known.clicks or ()
    if not clicks:
        return ()
    proposed, objectness = model.propose(feature_map)
    pretrained = len(feature_map.features.xyxy)
    points, labels = proposed.new_tensor([click.xy for click in clicks]), labels_of(clicks)
    offsets = strays(points, proposed)  # (clicks, proposals)
    closest = offsets.argmin(0)

    nearest = (
        (objectness.log() - (offsets / CLICK_ZONE) ** 2).topk(min(NEAREST, len(proposed))).indices
    )
    steps = torch.cartesian_prod(*[proposed.new_tensor(PRIOR_STEPS)] * 2)
    usual = (prior.mean[labels, None] + steps * prior.spread[labels, None]).exp()
    centred = around(points[:, None], torch.cat([sizes(proposed)[nearest], usual], 1))
    xyxy = torch.cat([proposed, centred.flatten(0, 1)])
    owner = torch.cat(
        [closest, torch.arange(len(clicks)).to(closest).repeat_interleave(centred.shape[1])]
    )

    outputs = regions.predict(model.region_head, feature_map, xyxy)
    by_click = torch.cat([model.reliance, model.reliance.mean()[None]])[labels]
    reliance = by_click[owner]
    place = torch.arange(len(xyxy)).to(owner)
    freedom = torch.where(place < pretrained, reliance, 1)
    support = proposals.support(xyxy, proposed, objectness, sharpness=3)
    plausible = (support + 0.01).log() + torch.where(place < pretrained, 1, reliance).log()
    refined = apply_deltas(xyxy, outputs.deltas * freedom[:, None])
    denied = xyxy_of(known.denied)
    if known.denied:
        # A "no" rules out its box, and casts doubt on those that are much like it.
        likeness = box_iou(refined, denied)
        plausible += (1.001 - ((likeness - 0.4) / 0.45).clamp(0, 1)).log().sum(1)
    boxes = []
    for index, click in enumerate(clicks):
        own = owner == index
        label = labels[index]
        chance = outputs.classes[own].amax(1) if label == UNKNOWN else outputs.classes[own, label]
        log_odds = (
            plausible[own]
            + reliance[own].clamp(min=0.3) * (outputs.fit[own] + 0.01).log()
            + reliance[own] * (chance + 0.01).log() / 2
            - (strays(points[index, None], refined[own])[0] / CLICK_SPREAD) ** 2 / 2
            - reliance[own] * prior.strangeness(refined[own], label)
        )
        best = int(log_odds.argmax())
        votes = log_odds.softmax(0) * (
            box_iou(refined[own][best, None], refined[own])[0] > VOTE_IOU
        )
        merged = (votes @ refined[own] / votes.sum()).clamp(0, 1)
        guessed = int(outputs.classes[own][best].argmax())
        score = float(votes.sum() * (outputs.fit[own][best] * support[own][best]).sqrt())
        doubt = by_click[index] * max(1 - score, 0)
        steadied, by_size = _steadied(merged, doubt, points[index], label, prior)
        options = [*(outlines or {}).get(click, ())] if score < TRUSTED else []
        options.append((steadied, score + float(doubt) * by_size))
        box, score = next(
            (each for each in options if (box_iou(each[0][None], denied) < REFUSED_IOU).all()),
            (merged, score),
        )
        boxes.append(
            Box(tuple(box.tolist()), guessed if click.label is None else click.label, score)
        )

    if model.edge_refiner:
        moved, _ = model.edge_refiner.refine(
            feature_map.features, xyxy_of(boxes), feature_map.fold, by_click
        )
        is_allowed = (box_iou(moved, denied) < REFUSED_IOU).all(1)
        for index in is_allowed.nonzero()[:, 0].tolist():
            boxes[index] = replace(boxes[index], xyxy=tuple(moved[index].tolist()))

    for confirmed in known.confirmed:
        stray, index_of = strays(points, xyxy_of([confirmed]))[:, 0].min(0)
        if stray < CLICK_ZONE and clicks[int(index_of)].label in (confirmed.label, None):
            boxes[int(index_of)] = confirmed
    return tuple(boxes)


def nearest_boxes(
    model: Model, feature_map: FeatureMap, clicks: Sequence[Click]
) -> tuple[Box, ...]:
    """The published rule, as a baseline: each click takes the detection with the nearest centre."""
    found = model.detect(feature_map)
    if not len(found) or not clicks:
        return ()
    pixels = torch.tensor(feature_map.features.size_wh)
    points = torch.tensor([click.xy for click in clicks]).float()
    nearest = torch.cdist(points * pixels, centres(torch.tensor(found.xyxy)) * pixels).argmin(1)
    return tuple(
        found.box(i, click.label) for i, click in zip(nearest.tolist(), clicks, strict=True)
    )


def _steadied(
    xyxy: Tensor, doubt: Tensor, point: Tensor, label: Tensor, prior: SizePrior
) -> tuple[Tensor, float]:
    """The model's box, drawn towards the click and the usual size as far as it is in doubt.

    Also the confidence that the usual size gives on its own.
    """
    variance = prior.spread[label] ** 2
    weight = variance / (variance + (MODEL_SIZE_ERROR * doubt) ** 2)
    centre = torch.lerp(centres(xyxy), point, doubt)
    size = torch.lerp(prior.mean[label], sizes(xyxy).log(), weight).exp()
    room = 2 * BORDER_SLACK * torch.minimum(centre, 1 - centre)
    shown = (room / size).clamp(LEAST_SHOWN, 1)
    confidence = MOST_BY_SIZE * shown.prod() * (-variance.mean() / STEADY_SPREAD**2).exp()
    return around(centre, size * shown), float(confidence)
