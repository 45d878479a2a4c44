"""Turning centre clicks into boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import box_iou

from askbox.answers import Box, Click
from askbox.detector import proposals, regions
from askbox.detector.geometry import (
    UNKNOWN,
    apply_deltas,
    around,
    centres,
    labels_of,
    sizes,
    xyxy_of,
)
from askbox.detector.grid import Grid
from askbox.detector.model import Model
from askbox.knowledge import CLICK_ZONE, Knowledge

CLICK_SPREAD = 0.1  # how far a click strays from a box's centre, in box sides
MIN_SIZE_SPREAD = 0.15  # of log size
PRIOR_STEPS = (-1.0, 0.0, 1.0)  # standard deviations
NEAREST = 6  # proposals that each click also tries centred on itself
VOTE_IOU = 0.5


@dataclass(frozen=True)
class SizePrior:
    """The log width and height of each class. The last row, for any class, serves UNKNOWN."""

    mean: Tensor  # (classes + 1, 2)
    spread: Tensor  # (classes + 1, 2)

    @classmethod
    def of(cls, boxes: Sequence[Box], classes: int) -> "SizePrior":
        log_sizes, labels = sizes(xyxy_of(boxes)).log(), labels_of(boxes)
        overall_mean, overall_spread = log_sizes.mean(0), log_sizes.std(0, correction=0)
        means, spreads = [], []
        for label in range(classes):
            own = log_sizes[labels == label]
            mean = own.mean(0) if len(own) else overall_mean
            # Two imagined boxes of wide spread keep a rare class from looking certain.
            squares = ((own - mean) ** 2).sum(0) + 2 * overall_spread.clamp(min=0.4) ** 2
            means.append(mean)
            spreads.append((squares / (len(own) + 1)).sqrt())
        spread = torch.stack([*spreads, overall_spread]).clamp(min=MIN_SIZE_SPREAD)
        return cls(torch.stack([*means, overall_mean]), spread)


@torch.no_grad()
def boxes_for_clicks(
    model: Model, grid: Grid, known: Knowledge, prior: SizePrior
) -> tuple[Box, ...]:
    """A box for each click, chosen by the model, the click's position and the class's size.

    A box's score is the model's confidence in it. No two clicks share a proposal, and a box that
    someone confirmed goes to its click unchanged.
    """
    clicks = known.clicks or ()
    if not clicks:
        return ()
    proposed, objectness = model.propose(grid)
    pretrained = len(grid.features.xyxy)
    points, labels = proposed.new_tensor([click.xy for click in clicks]), labels_of(clicks)
    strays = _strays(points, proposed)  # (clicks, proposals)
    closest = strays.argmin(0)

    nearest = (
        (objectness.log() - (strays / CLICK_ZONE) ** 2).topk(min(NEAREST, len(proposed))).indices
    )
    steps = torch.cartesian_prod(*[proposed.new_tensor(PRIOR_STEPS)] * 2)
    usual = (prior.mean[labels, None] + steps * prior.spread[labels, None]).exp()
    centred = around(points[:, None], torch.cat([sizes(proposed)[nearest], usual], 1))
    xyxy = torch.cat([proposed, centred.flatten(0, 1)])
    owner = torch.cat(
        [closest, torch.arange(len(clicks)).to(closest).repeat_interleave(centred.shape[1])]
    )

    verdicts = regions.judge(model.region_head, grid, xyxy)
    reliance = torch.cat([model.reliance, model.reliance.mean()[None]])[labels][owner]
    place = torch.arange(len(xyxy)).to(owner)
    freedom = torch.where(place < pretrained, reliance, 1)
    support = proposals.support(xyxy, proposed, objectness, sharpness=3)
    plausible = (support + 0.01).log() + torch.where(place < pretrained, 1, reliance).log()
    refined = apply_deltas(xyxy, verdicts.deltas * freedom[:, None])
    if known.denied:
        # A "no" rules out its box, and casts doubt on those that are much like it.
        likeness = box_iou(refined, xyxy_of(known.denied))
        plausible += (1.001 - ((likeness - 0.4) / 0.45).clamp(0, 1)).log().sum(1)
    boxes = []
    for index, click in enumerate(clicks):
        own = owner == index
        label = labels[index]
        chance = verdicts.classes[own].amax(1) if label == UNKNOWN else verdicts.classes[own, label]
        unusual = (sizes(refined[own]).log() - prior.mean[label]) / prior.spread[label]
        evidence = (
            plausible[own]
            + reliance[own].clamp(min=0.3) * (verdicts.fit[own] + 0.01).log()
            + reliance[own] * (chance + 0.01).log() / 2
            - (_strays(points[index, None], refined[own])[0] / CLICK_SPREAD) ** 2 / 2
            - reliance[own] * (unusual**2).sum(1) / 2
        )
        best = int(evidence.argmax())
        votes = evidence.softmax(0) * (
            box_iou(refined[own][best, None], refined[own])[0] > VOTE_IOU
        )
        merged = (votes @ refined[own] / votes.sum()).clamp(0, 1)
        guessed = int(verdicts.classes[own][best].argmax())
        score = float(votes.sum() * (verdicts.fit[own][best] * support[own][best]).sqrt())
        boxes.append(
            Box(tuple(merged.tolist()), guessed if click.label is None else click.label, score)
        )

    for confirmed in known.confirmed:
        stray, index_of = _strays(points, xyxy_of([confirmed]))[:, 0].min(0)
        if stray < CLICK_ZONE and clicks[int(index_of)].label in (confirmed.label, None):
            boxes[int(index_of)] = confirmed
    return tuple(boxes)


def nearest_boxes(model: Model, grid: Grid, clicks: Sequence[Click]) -> tuple[Box, ...]:
    """The published rule, as a baseline: each click takes the detection with the nearest centre."""
    found = model.detect(grid)
    if not len(found) or not clicks:
        return ()
    pixels = torch.tensor(grid.features.size_wh)
    points = torch.tensor([click.xy for click in clicks]).float()
    nearest = torch.cdist(points * pixels, centres(torch.tensor(found.xyxy)) * pixels).argmin(1)
    return tuple(
        found.box(i, click.label) for i, click in zip(nearest.tolist(), clicks, strict=True)
    )


def _strays(points: Tensor, xyxy: Tensor) -> Tensor:
    """(points, boxes) the distance from each box's centre, in that box's sides."""
    return ((points[:, None] - centres(xyxy)) / sizes(xyxy)).norm(dim=-1)
