"""The second stage: does a box fit an object, which class is it, and how should its sides move?

A class's score is P(fits an object) x P(class | object). The first factor pools its evidence over
all classes, and the product lets a "no" deny one class without making the box background.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from askbox.core.answers import Provenance
from askbox.core.boxes import RIGHT_IOU
from askbox.detector.features.feature_map import BRIEF, FeatureMap, pool
from askbox.detector.geometry import (
    UNKNOWN,
    best_of,
    centres,
    jitter,
    labels_of,
    sizes,
    to_deltas,
    xyxy_of,
)
from askbox.detector.heads import ensemble, proposals
from askbox.detector.heads.appearance import SHAPE_INPUTS, emphasis, identity, shape
from askbox.detector.heads.classifier import MAX_ROWS, Classifier, ClassSamples
from askbox.detector.heads.ensemble import NO_FOLD, FoldEnsemble, Rows, thin
from askbox.detector.heads.examples import Example

CUTS = (-0.25, 0.0, 0.25, 0.5, 0.75, 1.0, 1.25)  # 4 x 4 cells inside a box, and a ring around it
LAYOUT_INPUTS = 9 * BRIEF + 36 + 36 + 7 + 3
NEGATIVE_OVERLAP = (0.1, 0.4)  # with a confirmed box, for a NOP box to be trained as background
GOOD_IOU = 0.8  # the fit's target rises from 0 at the top of NEGATIVE_OVERLAP to 1 here
JITTERS, JITTER_WEIGHT = 12, 0.5  # copies of each object, and their weight against a proposal
DELTA_SCALE = 0.2

# Columns of a training target.
FIT, LABEL, DENIED, BOX_WEIGHT, DELTAS = 0, 1, 2, 3, slice(4, 8)


@dataclass(frozen=True)
class RegionRows(Rows):
    shapes: Tensor  # of only those rows that have a label, in half precision


class Head(nn.Module):
    def __init__(self, channels: int, classes: int, is_fine: bool = False) -> None:
        super().__init__()
        self.channels = channels
        self.classifier = Classifier(channels + 2 + SHAPE_INPUTS * is_fine, classes)
        self.ensemble = FoldEnsemble(channels + LAYOUT_INPUTS, outputs=5)  # the fit and four deltas

    def appearance(self, inputs: Tensor, shapes: Tensor) -> Tensor:
        """The classifier's inputs. Those of the ensemble start with a box's identity."""
        return torch.cat([inputs[:, : self.channels + 2], shapes], 1)

    def fit(self, images: Sequence[RegionRows], objects: int, generator: torch.Generator) -> None:
        """Trains both parts. `objects` is the number of distinct objects that the rows show."""
        self._fit_classifier(images, objects, generator)
        # A "no" counts against the fit only as far as the class was right.
        for rows in images:
            labelled, denied = rows.targets[:, LABEL] != UNKNOWN, rows.targets[:, DENIED] > 0
            asked = labelled & denied
            looks = self.appearance(rows.inputs[asked], rows.shapes[denied[labelled]])
            right = self.classifier(looks, NO_FOLD).gather(
                1, rows.targets[asked, LABEL, None].long()
            )
            rows.targets[asked, DENIED] = right[:, 0].clamp(min=1e-3)
        ensemble.fit(self.ensemble, images, loss, generator)

    def _fit_classifier(
        self, images: Sequence[RegionRows], objects: int, generator: torch.Generator
    ) -> None:
        targets = torch.cat([rows.targets for rows in images])
        # Most refused boxes show the right class and fit badly, so they would mislead here.
        named = (targets[:, LABEL] != UNKNOWN) & (targets[:, DENIED] == 0)
        weights = torch.cat([rows.weights for rows in images]) * named
        kept, weights = thin(weights, MAX_ROWS, generator)
        parts, masks = [], kept.split([len(rows.targets) for rows in images])
        for place, (rows, own) in enumerate(zip(images, masks, strict=True)):
            labels = rows.targets[:, LABEL].long()
            looks = self.appearance(rows.inputs[own], rows.shapes[own[labels != UNKNOWN]])
            origins = (torch.full_like(labels[own], each) for each in (rows.fold, place))
            parts.append((looks, labels[own], *origins))
        looks, labels, folds, places = map(torch.cat, zip(*parts, strict=True))
        samples = ClassSamples(looks, labels, weights * objects / weights.sum(), folds)
        self.classifier.fit(samples, emphasis(samples, places, self.channels))


@dataclass(frozen=True)
class RegionOutputs:
    fit: Tensor  # (N,)
    deltas: Tensor  # (N, 4)
    classes: Tensor  # (N, classes), each row summing to 1


def predict(head: Head, feature_map: FeatureMap, xyxy: Tensor) -> RegionOutputs:
    inputs = describe(feature_map, xyxy)
    outputs = head.ensemble.predict(inputs, feature_map.fold)
    classes = head.classifier(head.appearance(inputs, shape(feature_map, xyxy)), feature_map.fold)
    return RegionOutputs(outputs[:, 0].sigmoid(), outputs[:, 1:] * DELTA_SCALE, classes)


def embed(feature_map: FeatureMap, xyxy: Tensor) -> Tensor:
    """(N, REDUCED) unit vectors: what a box looks like, for finding its neighbours."""
    return functional.normalize(pool(feature_map.reduced_table, xyxy, (0.0, 1.0))[:, 0, 0], dim=1)


def describe(feature_map: FeatureMap, xyxy: Tensor) -> Tensor:
    """(N, inputs): what is inside each box, along its sides, and just beyond them."""
    cells = pool(feature_map.reduced_table, xyxy, CUTS)  # (N, 6, 6, REDUCED)
    core = cells[:, 2:4, 2:4].mean((1, 2))
    likeness = (
        functional.normalize(cells, dim=-1) * functional.normalize(core, dim=-1)[:, None, None]
    )
    rows, columns = cells[:, :, 1:5, :BRIEF].mean(2), cells[:, 1:5, :, :BRIEF].mean(1)
    sides = [0, 1, 4, 5]
    class_map = pool(feature_map.class_table, xyxy, CUTS)
    label = class_map[:, 1:5, 1:5].sum((1, 2)).argmax(1)
    log_size = (sizes(xyxy) * feature_map.extent).log()
    pretrained = feature_map.features.xyxy, feature_map.features.objectness
    parts = [
        identity(feature_map, xyxy),
        core[:, :BRIEF],
        rows[:, sides].flatten(1),
        columns[:, sides].flatten(1),
        likeness.sum(-1).flatten(1),
        class_map.gather(3, label.view(-1, 1, 1, 1).expand(-1, 6, 6, 1)).flatten(1),
        log_size.diff(dim=1),
        ((xyxy - 0.5).abs() > 0.49).float(),  # touches the image's border
        torch.stack([proposals.support(xyxy, *pretrained, power) for power in (1, 3, 9)], 1),
    ]
    return torch.cat(parts, 1)


def sample(
    feature_map: FeatureMap,
    example: Example,
    proposed: Tensor,
    rarity: Tensor,
    limit: int,
    generator: torch.Generator,
) -> RegionRows:
    """About `limit` boxes: the proposals, jittered copies of the objects, and every denied box."""
    objects = xyxy_of(example.objects)
    xyxy = torch.cat([proposed, objects, jitter(objects, JITTERS, generator)])
    targets, usable = assign(xyxy, example)
    if example.unknown:
        inside = pool(feature_map.class_table, xyxy, (0.0, 1.0))[:, 0, 0]
        usable &= (targets[:, FIT] > 0) | ~example.may_be_unlabelled(inside)
    weights = torch.where(targets[:, FIT] > 0, rarity[targets[:, LABEL].long()], 1.0) * usable
    weights[len(proposed) :] *= JITTER_WEIGHT
    kept, weights = thin(weights, limit, generator)

    if example.flip:  # a flip may turn one class into another, as with arrows
        targets[:, LABEL] = UNKNOWN

    denials = targets.new_zeros(len(example.denied), targets.shape[1])
    denials[:, LABEL], denials[:, DENIED] = labels_of(example.denied), 1
    xyxy = torch.cat([xyxy[kept], xyxy_of(example.denied)])
    targets = torch.cat([targets[kept], denials])
    return RegionRows(
        describe(feature_map, xyxy),
        targets,
        torch.cat([weights, torch.full_like(denials[:, 0], 3.0)]),
        example.fold,
        shape(feature_map, xyxy[targets[:, LABEL] != UNKNOWN]).half(),
    )


def sample_background(
    feature_map: FeatureMap,
    example: Example,
    is_background: Callable[[Tensor], Tensor],
    generator: torch.Generator,
) -> Rows:
    """For a partly labelled image: the boxes beside its objects that NOP calls background."""
    objects, proposed = xyxy_of(example.objects), feature_map.features.xyxy
    xyxy = torch.cat([proposed, jitter(objects, JITTERS, generator)])
    weights = torch.ones_like(xyxy[:, 0])
    weights[len(proposed) :] = JITTER_WEIGHT
    kept = is_beside(xyxy, objects) & is_background(xyxy)
    targets, _ = assign(xyxy[kept], example)
    return Rows(describe(feature_map, xyxy[kept]), targets, weights[kept], example.fold)


def is_beside(xyxy: Tensor, objects: Tensor) -> Tensor:
    """(N,) whether a box overlaps an object, but too little to fit it."""
    (low, high), (overlap, _) = NEGATIVE_OVERLAP, best_of(box_iou(xyxy, objects))
    return (overlap >= low) & (overlap <= high)


def assign(xyxy: Tensor, example: Example) -> tuple[Tensor, Tensor]:
    """Each box's targets (N, 8), and whether it may be trained on at all (N,)."""
    objects = xyxy_of(example.objects)
    overlap, owner = best_of(box_iou(xyxy, objects))
    _, high = NEGATIVE_OVERLAP
    targets = xyxy.new_zeros(len(xyxy), 8)
    targets[:, FIT] = ((overlap - high) / (GOOD_IOU - high)).clamp(0, 1)
    targets[:, LABEL] = UNKNOWN
    if example.objects:
        targets[:, LABEL] = torch.where(overlap > 0.5, labels_of(example.objects)[owner], UNKNOWN)
        targets[:, BOX_WEIGHT] = (overlap > high) * example.box_weights[owner]
        targets[:, DELTAS] = to_deltas(xyxy, objects[owner]) / DELTA_SCALE

    usable = overlap > RIGHT_IOU
    if example.provenance is Provenance.DRAWN:
        usable[:] = True
    elif example.provenance is Provenance.CLICK:
        # A box centred on a click may be the right one, even where the click's own box differs.
        offsets = (centres(xyxy)[:, None] - centres(objects)) / sizes(xyxy)[:, None]
        usable |= ~(offsets.abs() < 0.1).all(-1).any(-1)
    return targets, usable


def loss(outputs: Tensor, targets: Tensor) -> Tensor:
    fit = functional.binary_cross_entropy_with_logits(
        outputs[..., 0], targets[:, FIT].expand(len(outputs), -1), reduction="none"
    )
    box = (outputs[..., 1:] - targets[:, DELTAS]).abs().mean(-1) * targets[:, BOX_WEIGHT]
    denial = -torch.log(1 + 1e-6 - outputs[..., 0].sigmoid() * targets[:, DENIED])
    return torch.where(targets[:, DENIED] > 0, denial, fit + box)
