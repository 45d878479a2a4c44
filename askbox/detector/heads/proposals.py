"""Class-agnostic proposals learned from the project's own boxes.

Each patch says whether an object's centre is near, and where that object's box is.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, nms

from askbox.detector.backbones.hub import quick_precision
from askbox.detector.features.feature_map import COMPONENTS, FeatureMap
from askbox.detector.geometry import around, best_of, centres, labels_of, sizes, xyxy_of
from askbox.detector.heads.ensemble import FoldEnsemble, Rows, thin
from askbox.detector.heads.examples import Example
from askbox.detector.tracing import smaller, stacked, unstacked

DIRECTIONS = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)]
RAY_STEPS = (1, 2, 3, 4, 6, 8, 11, 15)  # patches; similarity along a ray shows an object's extent
GLIMPSE = 16  # principal components of each neighbour
CENTRE_SPREAD = 0.17  # of a box's sides
CENTRE_ZONE = 0.3  # patches this near to the centre learn the box
MIN_ZONE_SIDE = 3.0  # patches; smaller objects get the zone of one this large
TYPICAL_SIDE = 6.0  # patches; what an untrained head predicts
PROPOSALS_PER_PATCH, MIN_PROPOSALS = 0.1, 64
CANDIDATES = 8  # patches that are considered for each proposal
FAINT = 0.05  # objectness; such patches only make up the least number of candidates
SUPPRESSION_IOU = 0.65


def new_head() -> FoldEnsemble:
    return FoldEnsemble(
        COMPONENTS + 1 + len(DIRECTIONS) * (GLIMPSE + 2 * len(RAY_STEPS)), outputs=5
    )


def describe(feature_map: FeatureMap) -> Tensor:
    """(patches, inputs): each patch, its neighbours, and how far its likeness and class reach."""
    down, across, _ = feature_map.reduced.shape
    reach = max(RAY_STEPS)
    rays = [(dy * step, dx * step) for dy, dx in DIRECTIONS for step in RAY_STEPS]

    def shifted(source: Tensor, offsets: list[tuple[int, int]]) -> list[Tensor]:
        padded = functional.pad(source, [0, 0, *[reach] * 4])
        return [padded[reach + dy :, reach + dx :][:down, :across] for dy, dx in offsets]

    unit = functional.normalize(feature_map.reduced, dim=-1)
    strength, label = feature_map.class_map.max(-1, keepdim=True)
    along_rays = [
        *((each * unit).sum(-1) for each in shifted(unit, rays)),
        *(each.gather(-1, label)[..., 0] for each in shifted(feature_map.class_map, rays)),
    ]
    parts = [
        feature_map.components,
        *shifted(feature_map.reduced[..., :GLIMPSE], DIRECTIONS),
        strength,
        torch.stack(along_rays).permute(1, 2, 0),
    ]
    return torch.cat(parts, -1).flatten(0, 1)


def sample(
    feature_map: FeatureMap,
    example: Example,
    rarity: Tensor,
    limit: int,
    generator: torch.Generator,
) -> Rows:
    """At most `limit` patches. Targets: objectness, the box (4), and the box's weight."""
    targets = feature_map.points.new_zeros(len(feature_map.points), 6)
    weights = torch.full_like(targets[:, 0], 0.25 if example.is_complete else 0.0)
    weights[example.may_be_unlabelled(feature_map.class_map.flatten(0, 1))] = 0
    if example.objects:
        xyxy = xyxy_of(example.objects)
        size = sizes(xyxy) * feature_map.extent
        zone = size.clamp(min=MIN_ZONE_SIDE)
        offsets = (
            (centres(xyxy) - feature_map.points[:, None]) * feature_map.extent / zone
        )  # (patches, N, 2)
        distance, owner = offsets.norm(dim=-1).min(1)
        central = distance < CENTRE_ZONE
        targets[:, 0] = torch.exp(-((distance / CENTRE_SPREAD) ** 2) / 2)
        targets[:, 1:3] = offsets[torch.arange(len(owner)), owner]
        targets[:, 3:5] = (size[owner] / TYPICAL_SIDE).log()
        targets[:, 5] = central * example.box_weights[owner]
        # Each object gets the same weight, however many patches it covers.
        share = 12 / torch.bincount(owner[central], minlength=len(xyxy)).clamp(min=1)
        weights = torch.where(central, (share * rarity[labels_of(example.objects)])[owner], weights)
    kept, weights = thin(weights, limit, generator)
    return Rows(describe(feature_map)[kept], targets[kept], weights, example.fold)


def loss(outputs: Tensor, targets: Tensor) -> Tensor:
    objectness = functional.binary_cross_entropy_with_logits(
        outputs[..., 0], targets[:, 0].expand(len(outputs), -1), reduction="none"
    )
    errors = (outputs[..., 1:] - targets[:, 1:5]).abs() @ outputs.new_tensor([2.0, 2.0, 1.0, 1.0])
    return objectness + errors * targets[:, 5]


def propose(head: FoldEnsemble, feature_map: FeatureMap) -> tuple[Tensor, Tensor]:
    """Boxes (N, 4) and their objectness (N,)."""
    inputs = describe(feature_map)
    with quick_precision():
        outputs = head.predict(inputs, feature_map.fold).float()
    objectness = outputs[:, 0].sigmoid()
    size = outputs[:, 3:].clamp(-3, 4).exp() * TYPICAL_SIDE
    offset = outputs[:, 1:3] * size.clamp(min=MIN_ZONE_SIDE)
    xyxy = around(feature_map.points + offset / feature_map.extent, size / feature_map.extent)

    share = stacked(xyxy.shape[0]).double() * PROPOSALS_PER_PATCH
    (count,) = unstacked(share.round().long().clamp(min=MIN_PROPOSALS))
    (likely,) = unstacked((objectness >= FAINT).sum()[None].clamp(min=CANDIDATES * MIN_PROPOSALS))
    best = objectness.topk(smaller(smaller(CANDIDATES * count, likely), xyxy.shape[0])).indices
    xyxy, objectness = xyxy[best], objectness[best]
    kept = nms(xyxy, objectness, SUPPRESSION_IOU)[:count]
    votes = (box_iou(xyxy[kept], xyxy) > SUPPRESSION_IOU) * (objectness + 1e-6)
    return votes @ xyxy / votes.sum(1, keepdim=True), objectness[kept]


def support(xyxy: Tensor, proposals: Tensor, objectness: Tensor, sharpness: float = 1) -> Tensor:
    """(N,) for any boxes: the best product of a proposal's objectness and its overlap."""
    if not len(proposals):
        return xyxy.new_zeros(xyxy.shape[0])
    return best_of(box_iou(xyxy, proposals) ** sharpness * objectness)[0]
