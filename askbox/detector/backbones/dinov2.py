"""DINOv2 as an Encoder."""

import math
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from askbox.detector.backbones.attention import attend
from askbox.detector.backbones.hub import load_network, pixels_of, quick_precision

ATTENTION = "askbox"  # the name under which transformers knows `attend`
PATCH = 14  # pixels
MIN_PATCHES, MAX_PATCHES = 24, 46  # along an image's long side, at zoom 1
TILE_MARGIN = 3  # patches of context that a tile shares with its neighbours
TEXTURE_SCALE = 0.42  # gives the middle layer about the spread of the last


class Dinov2Encoder:
    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def network(self) -> Any:
        network = load_network("AutoModel", self.name, "ASKBOX_ENCODER")
        from transformers import AttentionInterface

        AttentionInterface.register(ATTENTION, attend)
        network.set_attn_implementation(ATTENTION)
        return network

    def map_size(self, size_wh: tuple[int, int], zoom: float) -> tuple[int, int]:
        """Keeps about the image's own resolution, within limits, times the zoom."""
        long_side = min(max(max(size_wh) / PATCH, MIN_PATCHES), MAX_PATCHES) * zoom
        across, down = (max(2, round(long_side * side / max(size_wh))) for side in size_wh)
        return across, down

    @torch.no_grad()
    def encode(self, image: Image.Image, zoom: float) -> Tensor:
        """Encodes a large image in tiles, which keeps the cost linear in its area."""
        across, down = self.map_size(image.size, zoom)
        pixels = pixels_of(image, (across * PATCH, down * PATCH))
        patches = torch.empty(2, down, across, self.network.config.hidden_size)
        for (top, bottom), (left, right) in product(_tiles(down), _tiles(across)):
            y0, y1 = max(top - TILE_MARGIN, 0), min(bottom + TILE_MARGIN, down)
            x0, x1 = max(left - TILE_MARGIN, 0), min(right + TILE_MARGIN, across)
            tile = pixels[..., y0 * PATCH : y1 * PATCH, x0 * PATCH : x1 * PATCH]
            with quick_precision():
                layers = self.network(tile, output_hidden_states=True)
            middle = self.network.layernorm(layers.hidden_states[len(layers.hidden_states) // 2])
            tokens = torch.cat([layers.last_hidden_state, TEXTURE_SCALE * middle]).cpu()
            tokens = tokens[:, -(y1 - y0) * (x1 - x0) :].view(2, y1 - y0, x1 - x0, -1)
            own = tokens[:, top - y0 : bottom - y0, left - x0 : right - x0]
            patches[:, top:bottom, left:right] = own
        return patches


def _tiles(patches: int) -> list[tuple[int, int]]:
    count = math.ceil(patches / MAX_PATCHES)
    return list(pairwise(round(patches * i / count) for i in range(count + 1)))
