"""DINOv2 as an Encoder."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.jit._script import script  # these two are private, so pyproject.toml caps PyTorch
from torch.jit._trace import trace

from askbox.detector.backbones.attention import attend
from askbox.detector.backbones.hub import Picture, load_network, pixels_of, quick_precision, size_of
from askbox.detector.tracing import is_tracing, scaled_size, stacked, unstacked

ATTENTION = "askbox"  # the name under which transformers knows `attend`
PATCH = 14  # pixels
MIN_PATCHES, MAX_PATCHES = 24, 46  # along an image's long side; only a zoom above 1 gives more
TILE_MARGIN = 3  # patches of context that a tile shares with its neighbours
TEXTURE_SCALE = 0.42  # gives the middle layer about the spread of the last

TileFunction = Callable[[Tensor, Tensor, Tensor], Tensor]  # of the pixels and `_spans` of each axis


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
        longest = stacked(*size_wh).double().amax(0, keepdim=True)
        long_side = (longest / PATCH).clamp(min=MIN_PATCHES).clamp(max=MAX_PATCHES) * zoom
        return scaled_size(size_wh, long_side.clamp(min=MIN_PATCHES), least=2)

    @torch.no_grad()
    def encode(self, image: Picture, zoom: float) -> Tensor:
        """Encodes a large image in tiles, which keeps the cost linear in its area."""
        across, down = self.map_size(size_of(image), zoom)
        pixels = pixels_of(image, (across * PATCH, down * PATCH))
        if zoom <= 1:
            return self._encode_whole(pixels)
        encode_tiles = self._traced_loop if is_tracing() else _tile_loop(self._encode_tile)
        return encode_tiles(pixels, _spans(down), _spans(across))

    def prepare_tracing(self, zoom: float) -> None:
        """Compiles the loop over the tiles. A trace would record only the example's tiles."""
        self.network.requires_grad_(False)
        if zoom > 1:
            span = torch.tensor([0, 0, 2, 2])
            example = torch.zeros(1, 3, 2 * PATCH, 2 * PATCH), span, span.clone()
            tile = trace(self._encode_tile, example, check_trace=False)
            self._traced_loop: TileFunction = script(_tile_loop(tile))

    def _encode_whole(self, pixels: Tensor) -> Tensor:
        down, across = pixels.shape[2] // PATCH, pixels.shape[3] // PATCH
        with quick_precision():
            layers = self.network(pixels, output_hidden_states=True)
        middle = self.network.layernorm(layers.hidden_states[len(layers.hidden_states) // 2])
        tokens = torch.cat([layers.last_hidden_state, TEXTURE_SCALE * middle]).float().cpu()
        return tokens[:, -down * across :].reshape(2, down, across, self.network.config.hidden_size)

    def _encode_tile(self, pixels: Tensor, row: Tensor, column: Tensor) -> Tensor:
        (y0, top, bottom, y1), (x0, left, right, x1) = unstacked(row), unstacked(column)
        tokens = self._encode_whole(pixels[..., y0 * PATCH : y1 * PATCH, x0 * PATCH : x1 * PATCH])
        return tokens[:, top - y0 : bottom - y0, left - x0 : right - x0]


def _tile_loop(encode_tile: TileFunction) -> TileFunction:
    """A function that encodes every tile and joins them. TorchScript can compile it."""

    def encode_tiles(pixels: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        bands: list[Tensor] = []
        for row in range(rows.size(0)):
            tiles: list[Tensor] = []
            for column in range(columns.size(0)):
                tiles.append(encode_tile(pixels, rows[row], columns[column]))
            bands.append(torch.cat(tiles, 2))
        return torch.cat(bands, 1)

    return encode_tiles


def _spans(patches: int) -> Tensor:
    """(tiles, 4) along one axis: where a tile's context starts, it starts, it ends, its context."""
    count = (patches + MAX_PATCHES - 1) // MAX_PATCHES
    cuts = (patches * torch.arange(count + 1)).float().div(count).round().long()
    starts, ends = cuts[:-1], cuts[1:]
    before, after = (starts - TILE_MARGIN).clamp(min=0), (ends + TILE_MARGIN).minimum(cuts[-1:])
    return torch.stack([before, starts, ends, after], 1)
