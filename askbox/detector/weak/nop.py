"""Negative object proposals: background that nobody had to label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torchvision.ops import box_iou

from askbox.core.settings import Settings
from askbox.detector.features.feature_map import FeatureMap
from askbox.detector.geometry import best_of, sizes
from askbox.detector.model import Model, Scored

PUBLISHED_EPSILON = 0.01
TARGET_PRECISION = 0.999
MAX_EPSILON = 0.02  # a few boxed images cannot justify more
OBJECT_IOU = 0.5  # a negative that overlaps an object this much is a false one


@dataclass(frozen=True)
class Nop:
    model: Model
    settings: Settings
    epsilon: float

    def test(
        self, feature_map: FeatureMap, scored: Scored | None = None
    ) -> Callable[[Tensor], Tensor]:
        """For one image: which of any boxes are surely background?

        Class scores are not used, since a weak classifier misses whole classes.
        """
        settings = self.settings
        if settings.nop == "aspect":
            plausible = settings.nop_aspect_min, settings.nop_aspect_max
            size_wh = feature_map.features.size_wh
            return partial(by_aspect, size_wh=size_wh, plausible=plausible, tau=settings.nop_tau)
        scored = scored or self.model.score(feature_map)
        suspects = scored.xyxy[scored.fit > self.epsilon]
        return partial(inverse_set, b=suspects, tau=settings.nop_tau)


def inverse_set(a: Tensor, b: Tensor, tau: float) -> Tensor:
    """A mask over `a`: the boxes whose IoU with every box of `b` is under tau."""
    return (box_iou(a, b) < tau).all(1)


def by_aspect(
    xyxy: Tensor, size_wh: tuple[int, int], plausible: tuple[float, float], tau: float
) -> Tensor:
    """NOP without a model, for objects whose width over height, in pixels, is known."""
    width, height = (sizes(xyxy) * xyxy.new_tensor(size_wh)).unbind(1)
    aspect = width / height
    return inverse_set(xyxy, xyxy[(aspect >= plausible[0]) & (aspect <= plausible[1])], tau)


def calibrate(held_out: list[tuple[Scored, Tensor]], tau: float) -> float:
    """The largest epsilon that keeps NOP precise, on boxed images that the model never saw."""
    thresholds, mistakes = [], []
    for scored, objects in held_out:
        # A proposal becomes a negative once epsilon reaches its most suspicious neighbour.
        thresholds.append(((box_iou(scored.xyxy, scored.xyxy) >= tau) * scored.fit).amax(1))
        mistakes.append(best_of(box_iou(scored.xyxy, objects))[0] >= OBJECT_IOU)
    epsilons, order = torch.cat(thresholds).sort()
    errors = torch.cat(mistakes)[order].cumsum(0)
    counted = torch.searchsorted(epsilons, epsilons, right=True)  # ties turn negative together
    precise = errors[counted - 1] <= (1 - TARGET_PRECISION) * counted
    return min(float(epsilons[precise].max()), MAX_EPSILON) if precise.any() else 0.0
