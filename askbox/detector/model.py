"""The trained detector."""

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torchvision.ops import box_iou, nms

from askbox.core.answers import Box
from askbox.core.boxes import MIN_SCORE, Detections
from askbox.core.errors import UnreadableImage
from askbox.detector.backbones.hub import quick_precision
from askbox.detector.calibration import UNCHANGED, scaled
from askbox.detector.features.feature_map import COMPONENTS, FeatureMap, Projection
from askbox.detector.features.flips import Flip
from askbox.detector.features.store import FeatureConfig, Features, FeatureStore
from askbox.detector.finetuned.fusion import fused
from askbox.detector.finetuned.model import FinetunedModel
from askbox.detector.geometry import apply_deltas, best_of
from askbox.detector.heads import proposals, regions
from askbox.detector.heads.edges import EdgeRefiner
from askbox.detector.heads.ensemble import NO_FOLD
from askbox.detector.heads.patch_classifier import PatchClassifier
from askbox.detector.tracing import is_tracing

NMS_IOU = 0.6
APART_IOU = 0.3  # the best boxes that overlap less than this keep their scores
FADING_IOU = 0.44  # any other box that overlaps one of them this much keeps 1/e of its own
VOTE_IOU = 0.7
MIN_RELIANCE = 0.3  # in some class, for learned proposals to earn their compute
REFINED_AGAIN = 0.1  # boxes that fit this well are scored and moved once more
SUPPORT_SHARE = 0.55  # the proposal sources' part in a score, as an exponent


@dataclass(frozen=True)
class Scored:
    """Every proposal of an image, before NMS."""

    xyxy: Tensor  # (N, 4) refined
    objectness: Tensor  # (N,) from the box's source
    fit: Tensor  # (N,) the sources and the second stage together
    classes: Tensor  # (N, classes), each row summing to 1


class Model(nn.Module):
    reliance: Tensor
    scaling: Tensor

    def __init__(self, classes: list[str], config: FeatureConfig, channels: int) -> None:
        super().__init__()
        self.classes = classes
        self.feature_config = config
        self.channels = channels
        self.register_buffer("reliance", torch.ones(len(classes)))  # see learned_proposal_weights
        self.register_buffer("scaling", torch.tensor(UNCHANGED))  # see calibration.py
        self.projection = Projection(channels)
        self.patch_classifier = PatchClassifier(channels, len(classes))
        self.proposal_head = proposals.new_head()
        self.region_head = regions.Head(channels, len(classes), config.fine)
        self.edge_refiner = EdgeRefiner(channels) if config.fine else None
        self.finetuned: FinetunedModel | None = None
        self.finetuned_weight = 0.0  # its share in the fused scores, where the proposer is no help

    def has_finetuned(self, finetuned: FinetunedModel) -> bool:
        return self.finetuned is not None and self.finetuned.name == finetuned.name

    def with_finetuned(self, finetuned: FinetunedModel, weight: float) -> Self:
        model = deepcopy(self)
        model.finetuned, model.finetuned_weight = finetuned, weight
        return model

    @property
    def learns_proposals(self) -> bool:
        return bool(self.reliance.max() >= MIN_RELIANCE)

    @property
    def needs_finetuning(self) -> bool:
        """Where the pretrained proposer finds every class, the heads are far better."""
        return self.feature_config.fine and self.learns_proposals

    @property
    def fusion_weights(self) -> Tensor:
        """(classes,) the fine-tuned detector's shares. It cannot match the pretrained proposer."""
        return self.finetuned_weight * self.reliance.cpu()

    def feature_map(
        self, store: FeatureStore, image: int, fold: int = NO_FOLD, flip: Flip = Flip.NONE
    ) -> FeatureMap:
        """An image's features. With a fold, only parts that never saw that fold will predict."""
        return self.feature_map_of(store.get(image, self.feature_config, flip), fold)

    def feature_map_of(self, features: Features, fold: int = NO_FOLD) -> FeatureMap:
        weights, bias = self.patch_classifier.member(fold)
        centred = features.patches - self.projection.centre
        with quick_precision():  # one product for both, since reading the patches is the dear part
            both = (centred @ torch.cat([self.projection.basis, weights], 1)).float()
        components, classes = both[..., :COMPONENTS], both[..., COMPONENTS:]
        return FeatureMap(features, components, (classes + bias).clamp(0, 1), fold)

    @torch.no_grad()
    def propose(self, feature_map: FeatureMap) -> tuple[Tensor, Tensor]:
        """Boxes and objectness: the pretrained source's, then the learned one's."""
        if not self.learns_proposals:
            return feature_map.features.xyxy, feature_map.features.objectness
        xyxy, objectness = proposals.propose(self.proposal_head, feature_map)
        return torch.cat([feature_map.features.xyxy, xyxy]), torch.cat(
            [feature_map.features.objectness, objectness]
        )

    @torch.no_grad()
    def score(self, feature_map: FeatureMap) -> Scored:
        xyxy, objectness = self.propose(feature_map)
        first = regions.predict(self.region_head, feature_map, xyxy)
        fit, classes = first.fit, first.classes
        reliance = classes @ self.reliance
        learned = torch.arange(xyxy.shape[0]).to(reliance) >= feature_map.features.xyxy.shape[0]
        objectness = torch.where(learned, objectness * reliance, objectness)
        freedom = torch.where(learned, 1, reliance)[:, None]
        xyxy = apply_deltas(xyxy, first.deltas * freedom)
        again = _blend(fit, objectness) * freedom[:, 0] >= REFINED_AGAIN
        rows = again.nonzero()[:, 0]
        if is_tracing():  # a graph cannot reshape an empty tensor, so it gets a spare row
            rows = torch.cat([rows, rows.new_zeros(1)])
        second = regions.predict(self.region_head, feature_map, xyxy[rows])
        rows, used = rows[: again.sum()], slice(again.sum())
        xyxy[rows] = apply_deltas(xyxy[rows], second.deltas[used] * freedom[rows] / 2)
        fit[rows], classes[rows] = second.fit[used], (classes[rows] + second.classes[used]) / 2
        return Scored(xyxy, objectness, _blend(fit, objectness), classes)

    def detect_fused(self, store: FeatureStore, image: int) -> Detections:
        """The best detections, by the heads and the fine-tuned detector. Raises UnreadableImage."""
        found = self.detect(self.feature_map(store, image))
        if self.finetuned:
            with suppress(UnreadableImage):  # the heads' features may have outlasted the image
                return fused(found, self.finetuned.detect(store, image), self.fusion_weights)
        return found

    def detect(self, feature_map: FeatureMap) -> Detections:
        """By the heads alone, which is quick."""
        xyxy, scores = self.suppress(feature_map, self.score(feature_map))
        embeddings = regions.embed(feature_map, xyxy)
        return Detections(*(each.cpu().numpy() for each in (xyxy, scores, embeddings)))

    def suppress(
        self, feature_map: FeatureMap, scored: Scored, min_score: Tensor | float = MIN_SCORE
    ) -> tuple[Tensor, Tensor]:
        """Merges the proposals into boxes (N, 4) and scores (N, classes), the best first."""
        scores = scored.fit[:, None] * scored.classes
        top = scores.amax(1)
        kept, shares = soft_nms(scored.xyxy, top, min_score)
        votes = (box_iou(scored.xyxy[kept], scored.xyxy) > VOTE_IOU) * top**2
        xyxy = (votes @ scored.xyxy / votes.sum(1, keepdim=True)).clamp(0, 1)
        scores = scores[kept] * shares[:, None]
        if self.edge_refiner:
            reliance, refine = scored.classes[kept] @ self.reliance, self.edge_refiner.refine
            xyxy, sureness = refine(feature_map.features, xyxy, feature_map.fold, reliance)
            scores *= sureness.sqrt()[:, None]
            kept = nms(xyxy, scores.amax(1), NMS_IOU)  # two boxes may have found the same edges
            xyxy, scores = xyxy[kept], scores[kept]
        return xyxy, scores

    def likely(self, found: Detections, min_score: float) -> tuple[Box, ...]:
        """The detections whose calibrated score is at least this."""
        boxes = self.calibrated(found.confident(0))
        return tuple(box for box in boxes if box.score >= min_score)

    def calibrated(self, boxes: Iterable[Box]) -> tuple[Box, ...]:
        """The same detections in the same order, each score now the chance that it is right."""
        scaling = self.scaling.tolist()
        return tuple(replace(box, score=scaled(box.score, *scaling)) for box in boxes)


def soft_nms(
    xyxy: Tensor, scores: Tensor, min_score: Tensor | float = MIN_SCORE
) -> tuple[Tensor, Tensor]:
    """The boxes to keep, the best first, and the share of its score that each keeps.

    Where borders are vague, the second-best box on an object is often the right one.
    """
    kept = nms(xyxy, scores, NMS_IOU)
    kept = kept[scores[kept] >= min_score]
    leaders = nms(xyxy[kept], scores[kept], APART_IOU)
    is_behind = torch.arange(kept.shape[0]).to(leaders)[:, None] > leaders
    overlap, _ = best_of(box_iou(xyxy[kept], xyxy[kept[leaders]]) * is_behind)
    shares = torch.exp(-((overlap / FADING_IOU) ** 3))
    shares[leaders] = 1
    faded, order = (scores[kept] * shares).sort(descending=True, stable=True)
    order = order[faded >= min_score]
    return kept[order], shares[order]


def _blend(fit: Tensor, objectness: Tensor) -> Tensor:
    return fit ** (1 - SUPPORT_SHARE) * objectness**SUPPORT_SHARE
