"""SAM 2: from a point to the boxes of three masks, from a part of an object up to a group."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from askbox.core.errors import AskboxError
from askbox.core.logs import project_log
from askbox.detector.backbones.hub import device, load_network, pixels_of, quick_precision

SIDE = 512  # pixels: half of what it was trained on, for under a third of the time
STRIDES = (4, 8, 16)
POINTS_AT_ONCE = 16


class Segmenter:
    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def network(self) -> Any:
        """None where it cannot be loaded, since clicks can be boxed without it."""
        try:
            return load_network(
                "Sam2Model",
                self.name,
                "ASKBOX_SEGMENTER",
                prompt_encoder_config={"image_size": SIDE},
                vision_config={"backbone_feature_sizes": [[SIDE // s] * 2 for s in STRIDES]},
            )
        except AskboxError as error:
            project_log(None).warning("%s Clicks are boxed without a segmenter.", error)
            return None

    @torch.no_grad()
    def outlines(
        self, image: Image.Image, points: Sequence[tuple[float, float]]
    ) -> dict[str, Tensor]:
        """`xyxy` (points, 3, 4) and `quality` (points, 3); empty without the network."""
        if self.network is None:
            return {}
        with quick_precision():
            levels = self.network.get_image_embeddings(pixels_of(image, (SIDE, SIDE)))
        embeddings = [level.float() for level in levels]
        xyxy, quality = [], []
        for some in (SIDE * torch.tensor(points, device=device()).float()).split(POINTS_AT_ONCE):
            output = self.network(image_embeddings=embeddings, input_points=some[None, :, None])
            xyxy.append(bounds(output.pred_masks[0] > 0))
            quality.append(output.iou_scores[0] * (output.pred_masks[0] > 0).flatten(2).any(2))
        return {"xyxy": torch.cat(xyxy).cpu(), "quality": torch.cat(quality).cpu()}


def bounds(masks: Tensor) -> Tensor:
    """(..., down, across) to (..., 4). An empty mask gives the whole image."""
    lines = masks.any(-2).float(), masks.any(-1).float()
    low = [each.argmax(-1) / each.shape[-1] for each in lines]
    high = [1 - each.flip(-1).argmax(-1) / each.shape[-1] for each in lines]
    return torch.stack([*low, *high], -1)
