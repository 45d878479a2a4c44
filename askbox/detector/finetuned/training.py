"""Training the fine-tuned detector, any number of steps at a time."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import nn

from askbox.detector.backbones.hub import device, quick_precision
from askbox.detector.finetuned.crops import CropSampler, collate
from askbox.detector.finetuned.loss import detection_loss
from askbox.detector.finetuned.network import Network

LEARNING_RATE, WEIGHT_DECAY, WARM_UP = 1.5e-3, 0.05, 30
MAX_GRADIENT = 5.0
AVERAGED_SHARE, MAX_AVERAGED = 0.12, 400  # of the steps so far, and in steps


class Trainer:
    """The learning rate is constant and the weights are averaged, so any step can be the last."""

    def __init__(self, network: Network, steps: int = 0) -> None:
        self.network = network.to(device()).train()
        for frozen in network.frozen:
            frozen.eval()
        self.average = deepcopy(self.network).eval()
        self.steps, self._first_step = steps, steps
        self._trained = [each for each in network.parameters() if each.requires_grad]
        self._optimiser = torch.optim.AdamW(
            self._trained, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True
        )

    def step(self, samplers: Sequence[CropSampler], seed: int) -> float:
        """Trains on one batch, with a crop from each sampler. Returns its loss."""
        random, network = np.random.default_rng([seed, self.steps]), self.network
        batch = collate([sampler.crop(random) for sampler in samplers], device())
        pixels = batch.pixels.contiguous(memory_format=torch.channels_last)
        with quick_precision():
            cells = network(pixels, batch.levels, batch.flips)
        loss = detection_loss(cells, batch)
        self.steps += 1
        warmth = min((self.steps - self._first_step) / WARM_UP, 1)
        self._optimiser.param_groups[0]["lr"] = LEARNING_RATE * warmth
        self._optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._trained, MAX_GRADIENT)
        self._optimiser.step()

        share = 1 / min(max(AVERAGED_SHARE * self.steps, 1), MAX_AVERAGED)
        pairs = zip(self.average.state_dict().values(), network.state_dict().values(), strict=True)
        for averaged, latest in pairs:
            if averaged.is_floating_point():
                averaged.lerp_(latest, share)
        return float(loss.detach())
