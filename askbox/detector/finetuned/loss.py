"""Which cells answer for which object, and the loss of their predictions."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from askbox.detector.finetuned.crops import Batch
from askbox.detector.finetuned.network import STRIDE, Cells
from askbox.detector.geometry import centres, sizes

CENTRE_ZONE = 0.22  # in box sides: cells this near to the centre answer for the object
MIN_ZONE = 0.8 * STRIDE  # pixels; some cell is always this near
UNKNOWN_ZONE = 1.8  # in centre zones, around a place about which nothing is known
CELLS_PER_OBJECT = 4  # the weight that an object's cells share, against 1 for a background cell
BOX_WEIGHT, CLASS_WEIGHT = 2.0, 0.5
SMOOTHING = 0.02


def detection_loss(cells: Cells, batch: Batch) -> Tensor:
    """Quality focal loss (Li et al., 2020) for objectness, GIoU, and cross-entropy for classes."""
    zones = (CENTRE_ZONE * sizes(batch.xyxy)).clamp(min=MIN_ZONE)
    offsets = (cells.points[:, None] - centres(batch.xyxy)[:, None]) / zones[:, None]
    distances = offsets.norm(dim=-1)  # (batch, cells, M)
    is_known = batch.chances[:, None] > 0
    is_unknown = ~is_known & (batch.xyxy[:, None, :, 2] > batch.xyxy[:, None, :, 0])
    nearest, owner = torch.where(is_known, distances, torch.inf).min(2)
    is_positive = nearest < 1
    is_ignored = (is_unknown & (distances < UNKNOWN_ZONE)).any(2)

    crop, cell = is_positive.nonzero(as_tuple=True)
    own = crop, owner[crop, cell]
    closeness = torch.exp(-nearest[crop, cell].square())
    totals = torch.zeros_like(batch.chances).index_put_(own, closeness, accumulate=True)
    shares = closeness / totals[own]  # of its object

    box = generalized_box_iou_loss(cells.xyxy[crop, cell], batch.xyxy[own])
    targets = torch.zeros_like(cells.objectness)
    targets[crop, cell] = batch.chances[own] * (1 - box.detach()).clamp(min=0.1)
    weights = (~is_ignored).float()
    weights[crop, cell] = CELLS_PER_OBJECT * shares
    objectness = functional.binary_cross_entropy_with_logits(
        cells.objectness, targets, weights, reduction="none"
    ) * torch.square(cells.objectness.sigmoid() - targets)

    named = batch.classes[own]
    classes = named.sum(1) * functional.cross_entropy(
        cells.classes[crop, cell], named, reduction="none", label_smoothing=SMOOTHING
    )
    of_objects = BOX_WEIGHT * batch.box_weights[own] * box + CLASS_WEIGHT * classes
    total = objectness.sum() / CELLS_PER_OBJECT + (shares * batch.chances[own] * of_objects).sum()
    return total / batch.chances.sum().clamp(min=len(batch.chances))
