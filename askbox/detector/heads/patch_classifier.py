"""A linear map from a patch to the classes whose boxes it lies in.

Every patch of every box teaches it, so it learns an object's extent from far fewer boxes than the
heads could. Both heads read its output.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from askbox.core.progress import Track
from askbox.detector.geometry import UNKNOWN, labels_of, xyxy_of
from askbox.detector.heads.ensemble import FOLDS, NO_FOLD, thin
from askbox.detector.heads.examples import Example
from askbox.detector.parallel import sampled_in_parallel

RIDGE = 0.3  # of the features' mean variance
PATCHES_PER_IMAGE, PATCH_BUDGET = 300, 40_000  # at most, and in all


class PatchClassifier(nn.Module):
    weights: Tensor

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        # One map without each fold, then one with all the data, which NO_FOLD indexes.
        self.register_buffer("weights", torch.zeros(FOLDS + 1, channels + 1, classes))

    def member(self, fold: int) -> tuple[Tensor, Tensor]:
        """The weights (channels, classes) and the bias of the map that never saw this fold."""
        return self.weights[fold, :-1], self.weights[fold, -1]

    def fit(
        self,
        examples: Sequence[Example],
        patches_of: Callable[[Example], Tensor],
        generator: torch.Generator,
        track: Track,
    ) -> None:
        """Ridge regression, from each example's centred patches."""
        limit = min(PATCHES_PER_IMAGE, PATCH_BUDGET / len(examples))
        _, inputs, classes = self.weights.shape

        def sample(example: Example, own: torch.Generator) -> Tensor:
            """Rows of inputs and targets, each multiplied by the root of its weight."""
            patches = patches_of(example)
            targets = _coverage(patches, example, classes)
            inside = targets.amax(1)
            weights = inside + 0.3 * (1 - inside) * example.is_complete
            kept, weights = thin(weights, limit, own)
            x = functional.pad(patches.flatten(0, 1)[kept], (0, 1), value=1)
            return torch.cat([x, targets[kept]], 1) * weights[:, None].sqrt()

        moments: dict[tuple[int, ...], Tensor] = defaultdict(  # by the classes that are unknown
            lambda: self.weights.new_zeros(FOLDS + 1, inputs, inputs + classes)
        )
        samples = sampled_in_parallel(sample, examples, generator, track, "Sampling patches")
        for example, rows in zip(examples, samples, strict=True):
            moments[example.unknown][example.fold].addmm_(rows[:, :inputs].T, rows)
        self.weights = _solve(torch.stack([*moments.values()]).sum(0))
        for label in {label for unknown in moments for label in unknown}:
            if informed := [each for unknown, each in moments.items() if label not in unknown]:
                self.weights[..., label] = _solve(torch.stack(informed).sum(0))[..., label]


def _solve(moments: Tensor) -> Tensor:
    """Each member's weights, from the moments of each fold: (members, inputs, inputs + classes)."""
    inputs, classes = moments.shape[1], moments.shape[2] - moments.shape[1]
    seen = moments.sum(0) - moments
    seen[NO_FOLD] = moments.sum(0)
    squares, products = seen.split([inputs, classes], dim=2)
    penalty = RIDGE * squares.diagonal(dim1=1, dim2=2).mean(1, keepdim=True).repeat(1, inputs)
    penalty[:, -1] = 0
    systems = zip(squares + torch.diag_embed(penalty + 1e-3), products, strict=True)
    # One by one: MKL's batched solver fails once the number of threads has been set.
    return torch.stack([torch.linalg.solve(a, b) for a, b in systems])


def _coverage(patches: Tensor, example: Example, classes: int) -> Tensor:
    """(patches, classes) the share of each patch that lies in a box of the class."""
    down, across, _ = patches.shape
    labels = labels_of(example.objects)
    xyxy = xyxy_of(example.objects)[labels != UNKNOWN]

    def along(count: int, low: Tensor, high: Tensor) -> Tensor:
        start = torch.arange(count).to(low)[:, None]
        return ((high * count - start).clamp(0, 1) - (low * count - start).clamp(0, 1)).clamp(min=0)

    shares = along(down, xyxy[:, 1], xyxy[:, 3])[:, None] * along(across, xyxy[:, 0], xyxy[:, 2])
    owners = torch.eye(classes).to(shares)[labels[labels != UNKNOWN]]
    return (shares.flatten(0, 1) @ owners).clamp(max=1)
