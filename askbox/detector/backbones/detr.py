"""DETR as a Proposer."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torchvision.ops import box_convert

from askbox.detector.backbones.hub import Picture, load_network, pixels_of, size_of
from askbox.detector.tracing import scaled_size

SIDE = 512  # pixels, of the input's long side


class DetrProposer:
    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def network(self) -> Any:
        model = load_network("AutoModelForObjectDetection", self.name, "ASKBOX_PROPOSER")
        _fold_frozen_norms(model)
        return model.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def propose(self, image: Picture) -> tuple[Tensor, Tensor]:
        """A box's objectness is its chance of being any class that DETR knows."""
        # In full precision, since bfloat16 would round a side by some pixels.
        output = self.network(pixels_of(image, scaled_size(size_of(image), SIDE, least=32)))
        xyxy = box_convert(output.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
        return xyxy.cpu(), 1 - output.logits[0].softmax(-1)[:, -1].cpu()


def _fold_frozen_norms(model: nn.Module) -> None:
    """Folds each frozen batch norm into the convolution before it, which saves work."""
    for parent in list(model.modules()):
        for (_, before), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(before, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                frozen: Any = norm
                statistics = frozen.running_mean, frozen.running_var, 1e-5
                before.weight, before.bias = fuse_conv_bn_weights(
                    before.weight, before.bias, *statistics, frozen.weight, frozen.bias
                )
                setattr(parent, name, nn.Identity())
