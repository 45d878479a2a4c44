"""The fine-tuned detector, from an image's pixels to its boxes."""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, nms

from askbox.core.boxes import Detections
from askbox.core.images import content_digest
from askbox.detector.backbones.hub import Picture, pixels_of, quick_precision, size_of
from askbox.detector.features.cache import Tensors
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.fusion import as_detections
from askbox.detector.finetuned.network import Network
from askbox.detector.finetuned.pyramid import Pyramid
from askbox.detector.geometry import around, centres, sizes
from askbox.detector.tracing import scaled_size, smaller, stacked

PADDING = 16  # pixels of grey around an image, as the crops have
MIN_OBJECTNESS = 0.03
MAX_CELLS = 3000  # the best ones, before suppression
NMS_IOU, VOTE_IOU = 0.5, 0.65


class FinetunedModel(nn.Module):
    def __init__(self, classes: int, pyramid: Pyramid) -> None:
        super().__init__()
        self.network = Network(classes).to(memory_format=torch.channels_last)
        self.pyramid = pyramid
        self.eval()

    @torch.no_grad()
    def forward(self, image: Picture) -> tuple[Tensor, Tensor]:
        """Boxes (N, 4) and their scores (N, classes), the best first. There is always one."""
        size_wh = size_of(image)
        pixels = pixels_of(image, scaled_size(size_wh, self.pyramid.long_side, least=1))
        found = [self._cells(pixels, 0)]
        for level in range(1, self.pyramid.levels):
            across, down = scaled_size(size_wh, self.pyramid.long_side_at(level), least=1)
            pixels = functional.interpolate(pixels, (down, across), mode="bicubic", antialias=True)
            found.append(self._cells(pixels, level))
        xyxy, objectness, classes = map(torch.cat, zip(*found, strict=True))
        objectness, best = objectness.topk(smaller(MAX_CELLS, objectness.shape[0]))
        is_likely = objectness >= objectness[0].clamp(max=MIN_OBJECTNESS)
        objectness, best = objectness[is_likely].clamp(min=1e-4), best[is_likely]
        xyxy = around(centres(xyxy[best]), sizes(xyxy[best]))
        kept = nms(xyxy, objectness, NMS_IOU)
        votes = (box_iou(xyxy[kept], xyxy) > VOTE_IOU) * objectness**3
        votes = votes / votes.sum(1, keepdim=True)
        return votes @ xyxy, objectness[kept][:, None] * (votes @ classes[best].softmax(1))

    def detect(self, store: FeatureStore, image: int) -> Detections:
        """Through the cache, and without embeddings. Raises UnreadableImage."""

        def compute(picture: Picture) -> Tensors:
            xyxy, scores = self(picture)
            return {"xyxy": xyxy.cpu(), "scores": scores.cpu()}

        found = store.output_of(self.name, image, compute)
        return as_detections((found["xyxy"], found["scores"]))

    @cached_property
    def name(self) -> str:
        """It tells two states of training apart, since every step changes the last layer."""
        last_layer = self.network.box.weight.detach().cpu().contiguous().numpy().tobytes()
        return f"{self.pyramid} {content_digest(last_layer)}"

    def _cells(self, pixels: Tensor, level: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's box in fractions, its objectness and its class logits."""
        down, across = pixels.shape[2:]
        right, bottom = (PADDING + (16 - side % 16) % 16 for side in (across, down))
        padded = functional.pad(pixels, [PADDING, right, PADDING, bottom])
        with quick_precision():
            cells = self.network(
                padded.contiguous(memory_format=torch.channels_last), torch.tensor([level])
            )
        xyxy = (cells.xyxy[0] - PADDING) / stacked(across, down, across, down).to(cells.xyxy)
        return xyxy.clamp(0, 1), cells.objectness[0].sigmoid(), cells.classes[0]
