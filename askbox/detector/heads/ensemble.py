"""An ensemble of small networks, each trained without one fold of the boxed images.

One training gives a cross-validation: each image goes to the member that never saw it. For any
other image, the members are averaged.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from askbox.detector.backbones.hub import quick_precision

FOLDS = 3
NO_FOLD = -1  # the fold of an image that is not used for validation
ALL = slice(FOLDS)
HIDDEN = 64
BATCH = 256
EPOCHS, MIN_STEPS, MAX_STEPS = 4, 250, 900
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 8e-3, 0.3, 0.4


class Layer(nn.Module):
    """One linear layer for each member: (members, N, inputs) to (members, N, outputs)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(FOLDS, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(FOLDS, 1, outputs))

    def forward(self, x: Tensor, members: slice) -> Tensor:
        return torch.baddbmm(self.bias[members], x, self.weight[members])

    def of_shared(self, x: Tensor, members: slice) -> Tensor:
        """From (N, inputs), the same for all members. One product is far quicker than several."""
        weight = self.weight[members].transpose(0, 1)
        outputs = (x @ weight.flatten(1)).view(-1, *weight.shape[1:]).transpose(0, 1)
        return outputs + self.bias[members].to(outputs)


class FoldEnsemble(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.first = Layer(inputs, HIDDEN)
        self.second = Layer(HIDDEN, HIDDEN)
        self.last = Layer(HIDDEN, outputs)

    def forward(self, x: Tensor, members: slice = ALL) -> Tensor:
        """Standardised (N, inputs) to (members, N, outputs)."""
        hidden = functional.relu(self.first.of_shared(x, members))
        return self.last(hidden + functional.relu(self.second(hidden, members)), members)

    def predict(self, x: Tensor, fold: int) -> Tensor:
        """(N, outputs), from the member that never saw this fold, or else from all."""
        members = ALL if fold == NO_FOLD else slice(fold, fold + 1)
        return self((x - self.centre).div_(self.spread), members).mean(0)


@dataclass(frozen=True)
class Rows:
    """Training samples from one image."""

    inputs: Tensor  # (N, inputs)
    targets: Tensor  # (N, T), in whatever layout the loss reads
    weights: Tensor  # (N,) how often to draw each row, relatively
    fold: int


def thin(weights: Tensor, limit: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draws about `limit` rows by weight. Gives their mask, and weights that stand for all."""
    chance = (weights * limit / weights.sum().clamp(min=1e-6)).clamp(max=1)
    kept = torch.rand(len(chance), generator=generator).to(chance) < chance
    return kept, weights[kept] / chance[kept]


def fit(
    ensemble: FoldEnsemble,
    images: Sequence[Rows],
    loss: Callable[[Tensor, Tensor], Tensor],
    generator: torch.Generator,
) -> None:
    """Trains from scratch. `loss` maps outputs and targets to (members, N)."""
    inputs = torch.cat([rows.inputs for rows in images])
    targets = torch.cat([rows.targets for rows in images])
    weights = torch.cat([rows.weights for rows in images]).cpu()
    folds = torch.cat([torch.full((len(rows.inputs),), rows.fold) for rows in images])
    visible = (folds != torch.arange(FOLDS)[:, None]).to(inputs.device)  # (members, rows)

    for parameter in ensemble.parameters():
        nn.init.zeros_(parameter)
    for layer in (ensemble.first, ensemble.second):
        noise = torch.randn(layer.weight.shape, generator=generator)
        layer.weight.data = noise * 0.5 / math.sqrt(noise.shape[1])
    ensemble.to(inputs.device)
    ensemble.centre = inputs.mean(0)
    inputs -= ensemble.centre
    squares = torch.stack([each.square().sum(0) for each in inputs.split(BATCH)])  # `std` is slow
    ensemble.spread = (squares.sum(0) / len(inputs)).sqrt() + 0.05
    inputs /= ensemble.spread

    steps = min(max(EPOCHS * len(inputs) // BATCH, MIN_STEPS), MAX_STEPS)
    optimiser = torch.optim.AdamW(ensemble.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.1, cycle_momentum=False
    )
    batches = torch.multinomial(weights, steps * BATCH, replacement=True, generator=generator)
    # Drawing fresh dropout masks would cost as much as the step itself.
    masks = torch.rand(2 * BATCH, inputs.shape[1], generator=generator) > DROPOUT
    masks = masks.to(inputs.device) / (1 - DROPOUT)
    for step, batch in enumerate(batches.view(steps, BATCH).to(inputs.device)):
        rows = inputs.index_select(0, batch).mul_(masks[step % BATCH :][:BATCH])
        with quick_precision():
            outputs = ensemble(rows).float()
        optimiser.zero_grad()
        (loss(outputs, targets[batch]) * visible[:, batch]).mean().backward()
        optimiser.step()
        schedule.step()
