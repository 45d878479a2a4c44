"""The two kinds of model that can be shipped, each as one module from pixels to detections."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from askbox.core.boxes import MIN_SCORE
from askbox.detector.backbones.hub import size_of
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.fine import Quantised, pack, unpack
from askbox.detector.features.store import MIN_PROPOSALS, MIN_PROPOSED, Features
from askbox.detector.finetuned.fusion import fuse
from askbox.detector.finetuned.model import FinetunedModel
from askbox.detector.model import Model
from askbox.detector.tracing import stacked

MIN_FIT = 1e-6  # far below any score that is kept; at 0, a box's votes would sum to 0


class WholeModel(nn.Module):
    """A trained model joined with its frozen networks."""

    def __init__(self, model: Model, networks: Networks) -> None:
        super().__init__()
        self.model, self.networks = model.requires_grad_(False), networks
        config = model.feature_config
        networks.encoder.prepare_tracing(config.encoder_zoom)
        self.frozen = nn.ModuleList()  # loaded now, since loading must not be traced
        if config.encoder_zoom <= 1:  # or else the compiled loop over the tiles holds it
            self.frozen.append(networks.encoder.network)
        if config.proposer:
            self.frozen.append(networks.proposer.network)
        if config.fine:
            self.frozen.append(networks.fine_encoder.network)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (height, width, 3) bytes to what `SavedModel.detect` gives, the best first."""
        feature_map = self.model.feature_map_of(self._features(image))
        scored = self.model.score(feature_map)
        scored = replace(scored, fit=scored.fit.clamp(min=MIN_FIT))
        # A graph cannot reshape an empty tensor, so the best box stays until the end.
        best = (scored.fit[:, None] * scored.classes).max()
        xyxy, by_class = self.model.suppress(feature_map, scored, best.clamp(max=MIN_SCORE))
        if self.model.finetuned:
            other, weight = self.model.finetuned(image), self.model.fusion_weights
            xyxy, by_class = fuse((xyxy, by_class), other, weight)
        return listed(xyxy, by_class, self.model.scaling, image)

    def _features(self, image: Tensor) -> Features:
        """As `compute_features`, but with no stop at the cache's half precision."""
        config, networks, size_wh = self.model.feature_config, self.networks, size_of(image)
        last, middle = networks.encoder.encode(image, config.encoder_zoom)
        patches = torch.cat([last, middle], -1) if config.textures else last
        stages: tuple[Quantised, ...] = ()
        if config.fine:
            patches_wh = networks.encoder.map_size(size_wh, config.zoom)
            patches, stages = unpack(pack(networks.fine_encoder.encode(image, patches_wh)), patches)
        if not config.proposer:
            return Features(patches, size_wh, torch.zeros(0, 4), torch.zeros(0), stages)
        xyxy, objectness = networks.proposer.propose(image)
        likely = objectness >= objectness.topk(MIN_PROPOSALS).values[-1].clamp(max=MIN_PROPOSED)
        return Features(patches, size_wh, xyxy[likely], objectness[likely], stages)


class SmallModel(nn.Module):
    """The fine-tuned detector alone, with the same input and outputs."""

    def __init__(self, model: FinetunedModel, scaling: tuple[float, float]) -> None:
        super().__init__()
        self.model, self.scaling = model.requires_grad_(False), torch.tensor(scaling)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        xyxy, by_class = self.model(image)
        return listed(xyxy, by_class, self.scaling, image)


def listed(
    xyxy: Tensor, by_class: Tensor, scaling: Tensor, image: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each box in pixels, once for each class that it may be, with its calibrated score."""
    raw, places = by_class.flatten().sort(descending=True)
    slope, offset = scaling
    scores = (slope * (raw.log() - (1 - raw).clamp(min=0).log()) + offset).sigmoid()
    classes, found = by_class.shape[1], slice((raw >= MIN_SCORE).sum())
    pixels = xyxy[places // classes] * stacked(*size_of(image) * 2).float()
    return pixels[found], scores[found], (places % classes)[found]
