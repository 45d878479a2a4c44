"""Arithmetic on lengths that gives the same result in PyTorch and in an exported graph.

A model is exported by tracing: it runs once, and its tensor operations are recorded. Meanwhile the
entries of a `shape` are tensors. Python's `len`, `min`, `max`, `round` and `if`, and
`torch.tensor`, would record the example's values as constants, so inference code avoids them.
"""

from typing import Any

import torch
from torch import Tensor


def is_tracing() -> bool:
    return torch.jit.is_tracing()  # type: ignore[attr-defined]


def stacked(*lengths: Any) -> Tensor:
    """A vector of integers, from entries of shapes and plain numbers."""
    if not is_tracing():
        return torch.tensor(lengths)
    return torch.stack([each if torch.is_tensor(each) else torch.tensor(each) for each in lengths])


def unstacked(vector: Tensor) -> list[int]:
    """The entries of a vector of integers, for use as lengths."""
    entries: Any = vector.unbind() if is_tracing() else vector.tolist()
    return list(entries)


def smaller(first: int, second: int) -> int:
    (length,) = unstacked(stacked(first, second).amin(0, keepdim=True))
    return length


def scaled_size(size_wh: tuple[int, int], long_side: Tensor | float, least: int) -> tuple[int, int]:
    """A size of the same proportions with this long side. No side is shorter than `least`."""
    sides = stacked(*size_wh).double()
    sides = (long_side * sides / sides.amax(0, keepdim=True)).round().long()
    width, height = unstacked(sides.clamp(min=least))
    return width, height
