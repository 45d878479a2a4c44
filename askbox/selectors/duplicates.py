"""Keeping near-copies of one image from filling a batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from askbox.core.boxes import Floats
from askbox.detector.learner import NEAR_COPY


def copies_ahead(ranking: Sequence[int], signatures: Mapping[int, Floats]) -> dict[int, int]:
    """For each image, how many near-copies of it rank higher. Signatures are unit vectors."""
    if not ranking:
        return {}
    vectors = np.stack([signatures[image] for image in ranking])
    counts = np.tril(vectors @ vectors.T >= NEAR_COPY, k=-1).sum(1)
    return dict(zip(ranking, counts.tolist(), strict=True))
