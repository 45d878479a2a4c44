"""From clicks to boxes (Desai et al., 2019)."""

from collections.abc import Sequence

import numpy as np


def gains(curve: Sequence[tuple[float, float]], span: float) -> list[float]:
    """The rise in mAP over each whole `span` of human time, along a curve of (time, mAP)."""
    if not curve:
        return []
    times, scores = np.array(curve).T
    # Deleted answers take the clock back; what was measured beyond that point no longer holds.
    current = times < np.append(np.minimum.accumulate(times[::-1])[-2::-1], np.inf)
    times, scores = times[current], scores[current]
    marks = times[0] + span * np.arange((times[-1] - times[0]) // span + 1)
    return np.diff(np.interp(marks, times, scores)).tolist()


def hard_switch(gains: Sequence[float], gamma: float) -> bool:
    """Whether the whole project should go over to boxes: d_n / d_max <= gamma."""
    if len(gains) < 2:
        return False
    return max(gains) <= 0 or gains[-1] / max(gains) <= gamma


def soft_switch(confidences: Sequence[float], delta: float) -> bool:
    """Whether one clicked image should be boxed, given its click-made boxes' confidences."""
    return len(confidences) > 0 and sum(confidences) / len(confidences) < delta
