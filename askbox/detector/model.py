"""The trained detector, and its folder on disk."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torchvision.ops import box_iou, nms

from askbox.boxes import MIN_SCORE, Detections
from askbox.detector import proposals, regions
from askbox.detector.committee import SEEN_BY_ALL
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.geometry import apply_deltas
from askbox.detector.grid import Grid, Projection
from askbox.detector.pretrained import device
from askbox.errors import AskboxError
from askbox.files import write_atomically

MODEL_FORMAT = 1
NMS_IOU = 0.45
VOTE_IOU = 0.6
SUPPORT_SHARE = 0.65  # the proposal sources' part in a score, as an exponent


@dataclass(frozen=True)
class Scored:
    """Every proposal of an image, before NMS."""

    xyxy: Tensor  # (N, 4) refined
    objectness: Tensor  # (N,) from the box's source
    fit: Tensor  # (N,) the sources and the second stage together
    classes: Tensor  # (N, classes), each row summing to 1


class Model(nn.Module):
    def __init__(self, classes: list[str], recipe: Recipe, encoder: str, channels: int) -> None:
        super().__init__()
        self.classes = classes
        self.recipe = recipe
        self.encoder = encoder
        self.channels = channels
        self.projection = Projection(channels)
        self.proposal_head = proposals.new_head(channels)
        self.region_head = regions.Head(channels, len(classes))

    def grid(self, store: FeatureStore, image: int) -> Grid:
        return self.projection(store.get(image, self.recipe))

    @torch.no_grad()
    def propose(self, grid: Grid, fold: int = SEEN_BY_ALL) -> tuple[Tensor, Tensor]:
        """Boxes and objectness from every source."""
        xyxy, objectness = proposals.propose(self.proposal_head, grid, fold)
        return torch.cat([xyxy, grid.features.xyxy]), torch.cat(
            [objectness, grid.features.objectness]
        )

    @torch.no_grad()
    def score(self, grid: Grid, fold: int = SEEN_BY_ALL) -> Scored:
        xyxy, objectness = self.propose(grid, fold)
        verdicts = regions.judge(self.region_head, grid, xyxy, fold)
        fit = verdicts.fit ** (1 - SUPPORT_SHARE) * objectness**SUPPORT_SHARE
        return Scored(apply_deltas(xyxy, verdicts.deltas), objectness, fit, verdicts.classes)

    def detect(self, grid: Grid, fold: int = SEEN_BY_ALL) -> Detections:
        """With a fold, only the member that never saw that fold's images answers."""
        scored = self.score(grid, fold)
        scores = scored.fit[:, None] * scored.classes
        top = scores.amax(1)
        kept = nms(scored.xyxy, top, NMS_IOU)
        kept = kept[top[kept] >= MIN_SCORE]
        votes = (box_iou(scored.xyxy[kept], scored.xyxy) > VOTE_IOU) * top**2
        xyxy = (votes @ scored.xyxy / votes.sum(1, keepdim=True)).clamp(0, 1)
        embeddings = regions.embed(grid, xyxy)
        return Detections(*(each.cpu().numpy() for each in (xyxy, scores[kept], embeddings)))

    def save(self, folder: Path) -> None:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        write_atomically(folder / "weights.safetensors", save(weights))
        description = {
            "format": MODEL_FORMAT,
            "classes": self.classes,
            "recipe": asdict(self.recipe),
            "encoder": self.encoder,
            "channels": self.channels,
        }
        write_atomically(folder / "model.json", json.dumps(description, indent=2).encode())

    @classmethod
    def load(cls, folder: Path) -> "Model":
        description = json.loads((folder / "model.json").read_bytes())
        if description["format"] != MODEL_FORMAT:
            raise AskboxError(f"{folder} was written by a newer askbox. Upgrade askbox.")
        recipe = Recipe(**description["recipe"])
        model = cls(description["classes"], recipe, description["encoder"], description["channels"])
        model.load_state_dict(load_file(folder / "weights.safetensors"))
        return model.to(device())
