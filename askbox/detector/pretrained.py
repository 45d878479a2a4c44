"""The frozen networks: a patch encoder, a source of class-agnostic boxes and a segmenter."""

import math
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torchvision.ops import box_convert

from askbox.detector.hub import load_network, pixels_of, quick_precision
from askbox.detector.segmenter import Segmenter
from askbox.environment import SEGMENTER, Environment

PATCH = 14  # pixels, of the DINOv2 family
MIN_PATCHES, MAX_PATCHES = 24, 46  # along an image's long side, at zoom 1
TILE_MARGIN = 3  # patches of context that a tile shares with its neighbours
TEXTURE_SCALE = 0.42  # gives the middle layer about the spread of the last
PROPOSER_SIDE = 512  # pixels
MAX_THREADS = 8


def grid_size(size_wh: tuple[int, int], zoom: float) -> tuple[int, int]:
    """Patches across and down: about the image's own resolution, within limits, times the zoom."""
    long_side = min(max(max(size_wh) / PATCH, MIN_PATCHES), MAX_PATCHES) * zoom
    across, down = (max(2, round(long_side * side / max(size_wh))) for side in size_wh)
    return across, down


class Pretrained:
    """Loads each network on first use. A name is a Hugging Face model or a folder."""

    def __init__(self, encoder: str, proposer: str, segmenter: str = SEGMENTER) -> None:
        self.encoder_name = encoder
        self.proposer_name = proposer
        self.segmenter = Segmenter(segmenter)

    @classmethod
    def of(cls, environment: Environment) -> "Pretrained":
        """Also bounds the threads of this process. Small heads gain nothing from many."""
        threads = environment.askbox_threads or min(torch.get_num_threads(), MAX_THREADS)
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        return cls(
            environment.askbox_encoder, environment.askbox_proposer, environment.askbox_segmenter
        )

    @property
    def names(self) -> tuple[str, str]:
        return self.encoder_name, self.proposer_name

    @cached_property
    def encoder(self) -> Any:
        return load_network("AutoModel", self.encoder_name, "ASKBOX_ENCODER")

    @cached_property
    def proposer(self) -> Any:
        model = load_network("AutoModelForObjectDetection", self.proposer_name, "ASKBOX_PROPOSER")
        _fold_frozen_norms(model)
        return model.to(memory_format=torch.channels_last)

    def load(self) -> "Pretrained":
        """Now, so that missing weights stop a command before anyone waits for a model."""
        _ = self.encoder, self.proposer
        return self

    @torch.no_grad()
    def patches(self, image: Image.Image, zoom: float) -> Tensor:
        """(2, down, across, channels): the last layer, and the middle one, which keeps textures.

        Tiling keeps the cost linear in the area.
        """
        across, down = grid_size(image.size, zoom)
        pixels = pixels_of(image, (across * PATCH, down * PATCH))
        grid = torch.empty(2, down, across, self.encoder.config.hidden_size)
        for (top, bottom), (left, right) in product(_tiles(down), _tiles(across)):
            y0, y1 = max(top - TILE_MARGIN, 0), min(bottom + TILE_MARGIN, down)
            x0, x1 = max(left - TILE_MARGIN, 0), min(right + TILE_MARGIN, across)
            tile = pixels[..., y0 * PATCH : y1 * PATCH, x0 * PATCH : x1 * PATCH]
            with quick_precision():
                layers = self.encoder(tile, output_hidden_states=True)
            middle = self.encoder.layernorm(layers.hidden_states[len(layers.hidden_states) // 2])
            tokens = torch.cat([layers.last_hidden_state, TEXTURE_SCALE * middle]).cpu()
            tokens = tokens[:, -(y1 - y0) * (x1 - x0) :].view(2, y1 - y0, x1 - x0, -1)
            own = tokens[:, top - y0 : bottom - y0, left - x0 : right - x0]
            grid[:, top:bottom, left:right] = own
        return grid

    @torch.no_grad()
    def boxes(self, image: Image.Image) -> tuple[Tensor, Tensor]:
        """Boxes (N, 4) and their objectness (N,). The network's own classes are dropped."""
        width, height = (max(32, round(PROPOSER_SIDE * s / max(image.size))) for s in image.size)
        # In full precision, since bfloat16 would round a side by some pixels.
        output = self.proposer(pixels_of(image, (width, height)))
        xyxy = box_convert(output.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
        return xyxy.cpu(), 1 - output.logits[0].softmax(-1)[:, -1].cpu()


def _tiles(patches: int) -> list[tuple[int, int]]:
    count = math.ceil(patches / MAX_PATCHES)
    return list(pairwise(round(patches * i / count) for i in range(count + 1)))


def _fold_frozen_norms(model: nn.Module) -> None:
    """Into the convolutions before them: the same output for less work."""
    for parent in list(model.modules()):
        for (_, before), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(before, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                frozen: Any = norm
                statistics = frozen.running_mean, frozen.running_var, 1e-5
                before.weight, before.bias = fuse_conv_bn_weights(
                    before.weight, before.bias, *statistics, frozen.weight, frozen.bias
                )
                setattr(parent, name, nn.Identity())
