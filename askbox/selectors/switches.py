"""From clicks to boxes (Desai et al., 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from askbox.evaluation.stats import ValidationStats
from askbox.selectors.state import LoopState


def gains(curve: Sequence[tuple[float, float]], span: float, noise: float = 0) -> list[float]:
    """The rise in mAP over each whole `span` of human time, along a curve of (time, mAP).

    The latest gain gets the benefit of the doubt: `noise` is added to it.
    """
    if not curve:
        return []
    times, scores = np.array(curve).T
    # Deleted answers take the clock back; what was measured beyond that point no longer holds.
    current = times < np.append(np.minimum.accumulate(times[::-1])[-2::-1], np.inf)
    times, scores = times[current], scores[current]
    marks = times[0] + span * np.arange((times[-1] - times[0]) // span + 1)
    rises = np.diff(np.interp(marks, times, scores))
    rises[-1:] += noise
    return rises.tolist()


def gain_ratio(gains: Sequence[float]) -> float | None:
    """d_n / d_max, once two gains are known; 0 if there has been no gain at all."""
    if len(gains) < 2:
        return None
    return gains[-1] / max(gains) if max(gains) > 0 else 0.0


def hard_switch(gains: Sequence[float], gamma: float) -> bool:
    """Whether the whole project should go over to boxes: d_n / d_max <= gamma."""
    ratio = gain_ratio(gains)
    return ratio is not None and ratio <= gamma


def soft_switch(confidences: Sequence[float], delta: float) -> bool:
    """Whether one clicked image should be boxed, given its click-made boxes' confidences."""
    return len(confidences) > 0 and sum(confidences) / len(confidences) < delta


@dataclass(frozen=True)
class HardSwitch:
    """The part of a policy that measures the gains for `hard_switch`."""

    standard_errors: float = 0  # added to the latest gain, so that noise does not fire the switch

    def gains(self, state: LoopState, stats: ValidationStats) -> list[float]:
        if state.settings.goal != "detector" or stats.estimate is None:
            return []
        curve = [*state.curve, (state.seconds, stats.estimate.map50)]
        noise = self.standard_errors * stats.estimate.noise
        return gains(curve, 60 * state.settings.gain_minutes, noise)
