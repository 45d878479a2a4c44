"""Which class an object is: logistic regression, the best choice for few examples."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from askbox.detector.backbones.hub import in_quick_precision
from askbox.detector.heads.ensemble import FOLDS

PENALTY = 0.004  # on the weights, for inputs of about unit length
BIAS_PENALTY = 0.01  # keeps a class with no example finite
MAX_ROWS = 6000  # more samples are thinned to about this many
ITERATIONS = 60


@dataclass(frozen=True)
class ClassSamples:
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
        # One classifier without each fold, then one with all the data, which NO_FOLD indexes.
        self.register_buffer("weights", torch.zeros(FOLDS + 1, inputs, classes))
        self.register_buffer("bias", torch.zeros(FOLDS + 1, classes))

    def forward(self, x: Tensor, fold: int) -> Tensor:
        """(N, inputs) to (N, classes), each row summing to 1."""
        return ((x - self.centre) / self.spread @ self.weights[fold] + self.bias[fold]).softmax(1)

    def fit(self, samples: ClassSamples, emphasis: Tensor) -> None:
        """`emphasis` is a factor for each input."""
        classes, used = self.weights.shape[2], emphasis > 0
        if classes == 1 or not len(samples.labels):
            return
        x, labels = samples.inputs, samples.labels
        self.centre = x.mean(0)
        x = (x[:, used] - self.centre[used]).mul_(emphasis[used])
        self.spread = x.norm(dim=1).mean().clamp(min=1e-3)
        x, inputs = x.div_(self.spread), x.shape[1]
        visible = samples.folds[:, None] != torch.arange(FOLDS + 1).to(labels)
        # Equal members are fitted once.
        visible, member = visible.unique(dim=1, return_inverse=True)
        row_weights = visible * samples.weights[:, None]  # (rows, distinct members)

        weights = x.new_zeros(inputs, row_weights.shape[1] * classes, requires_grad=True)
        bias = x.new_zeros(row_weights.shape[1] * classes, requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [weights, bias], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
        )
        x = in_quick_precision(x)

        def loss() -> Tensor:
            optimiser.zero_grad()
            logits = (x @ weights.to(x) + bias).view(len(x), -1, classes)
            fits = logits.log_softmax(2)[torch.arange(len(x)), :, labels]
            penalty = PENALTY * weights.square().sum() + BIAS_PENALTY * bias.square().sum()
            total = penalty - (fits * row_weights).sum()
            total.backward()
            return total

        optimiser.step(loss)
        fitted = weights.detach().view(inputs, -1, classes).transpose(0, 1)[member]
        self.weights[:, used] = fitted * emphasis[used, None]
        self.bias = bias.detach().view(-1, classes)[member]
