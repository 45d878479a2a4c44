"""Which class an object is: logistic regression, the best choice for few examples."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from askbox.detector.committee import MEMBERS

PENALTY = 0.004  # on the weights, for inputs of about unit length
BIAS_PENALTY = 0.01  # keeps a class with no example finite
MAX_ROWS = 6000
ITERATIONS = 60


@dataclass(frozen=True)
class Lessons:
    """Boxes with their classes."""

    inputs: Tensor  # (N, inputs)
    labels: Tensor  # (N,)
    weights: Tensor  # (N,) in objects
    folds: Tensor  # (N,)


class Classifier(nn.Module):
    centre: Tensor
    spread: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(()))
        # One blind to each fold, then one that saw everything, which SEEN_BY_ALL indexes.
        self.register_buffer("weights", torch.zeros(MEMBERS + 1, inputs, classes))
        self.register_buffer("bias", torch.zeros(MEMBERS + 1, classes))

    def forward(self, x: Tensor, fold: int) -> Tensor:
        """(N, inputs) to (N, classes), each row summing to 1."""
        return ((x - self.centre) / self.spread @ self.weights[fold] + self.bias[fold]).softmax(1)

    def fit(self, lessons: Lessons, generator: torch.Generator) -> None:
        _, inputs, classes = self.weights.shape
        if classes == 1 or not len(lessons.labels):
            return
        chance = (lessons.weights * MAX_ROWS / lessons.weights.sum()).clamp(max=1)
        kept = torch.rand(len(chance), generator=generator).to(chance) < chance
        x, labels = lessons.inputs[kept], lessons.labels[kept]
        self.centre = x.mean(0)
        self.spread = (x - self.centre).norm(dim=1).mean().clamp(min=1e-3)
        x = (x - self.centre) / self.spread
        visible = lessons.folds[kept, None] != torch.arange(MEMBERS + 1).to(labels)
        # Equal members are fitted once.
        visible, member = visible.unique(dim=1, return_inverse=True)
        say = visible * (lessons.weights / chance)[kept, None]  # (rows, distinct members)

        weights = x.new_zeros(inputs, say.shape[1] * classes, requires_grad=True)
        bias = x.new_zeros(say.shape[1] * classes, requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [weights, bias], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            logits = (x @ weights + bias).view(len(x), -1, classes)
            fits = logits.log_softmax(2)[torch.arange(len(x)), :, labels]
            penalty = PENALTY * weights.square().sum() + BIAS_PENALTY * bias.square().sum()
            total = penalty - (fits * say).sum()
            total.backward()
            return total

        optimiser.step(loss)
        self.weights = weights.detach().view(inputs, -1, classes).transpose(0, 1)[member]
        self.bias = bias.detach().view(-1, classes)[member]
