"""ResNet-18 as a FineEncoder."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from askbox.core.errors import AskboxError
from askbox.core.logs import project_log
from askbox.detector.backbones.hub import Picture, load_network, pixels_of, quick_precision

VARIABLE = "ASKBOX_FINE_ENCODER"
PATCH = 16  # pixels: the stride of the last stage that is used
STAGES = [1, 2, 3]  # of strides 4, 8 and 16
CHANNELS = (64, 128, 256)


class ResnetEncoder:
    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def network(self) -> Any:
        network = getattr(load_network("AutoModel", self.name, VARIABLE), "timm_model", None)
        stages = list(getattr(network, "feature_info", ()))[STAGES[0] : STAGES[-1] + 1]
        if tuple(stage["num_chs"] for stage in stages) != CHANNELS:
            raise AskboxError(f"{self.name!r} is not one of timm's ResNet-18s. Check {VARIABLE}.")
        return network

    @cached_property
    def is_available(self) -> bool:
        try:
            return self.network is not None
        except AskboxError as error:
            project_log(None).warning("%s Models are trained without fine features.", error)
            return False

    @torch.no_grad()
    def encode(self, image: Picture, patches_wh: tuple[int, int]) -> list[Tensor]:
        across, down = patches_wh
        pixels = pixels_of(image, (across * PATCH, down * PATCH))
        with quick_precision():
            stages = self.network.forward_intermediates(
                pixels.contiguous(memory_format=torch.channels_last),
                indices=STAGES,
                stop_early=True,
                intermediates_only=True,
            )
        return [each[0].permute(1, 2, 0).float().cpu() for each in stages]
