"""Advice on whether to go on labelling."""

from collections.abc import Sequence

import numpy as np

from askbox.core.settings import Settings
from askbox.evaluation.stats import Z90, Estimate

WORTH_DOUBLING = 2.0  # points of mAP that doubling the hours must bring
NOISE = Z90  # standard errors by which a gain must stand out


def stopping_advice(
    settings: Settings, hours: float, curve: Sequence[tuple[float, Estimate]]
) -> str | None:
    """A sentence for an admin. `curve` holds each round's hours and accuracy."""
    if 0 < settings.budget_hours <= hours:
        return f"Stop: the budget of {settings.budget_hours:g} hours is spent."
    if not curve or settings.goal == "dataset":
        return None
    (then, _), (now, latest) = curve[0], curve[-1]
    target = f"the target of {settings.target_map:g} mAP"
    if 0 < settings.target_map <= latest.low:
        return f"Stop: {target} is reached, at {latest}."
    if 0 < settings.target_map <= latest.map50:
        return f"Perhaps {target} is reached, but it is too close to tell: {latest}."
    if then > now / 2:
        return None
    times, scores = np.array(sorted((time, each.map50) for time, each in curve)).T
    gain, noise = latest.map50 - float(np.interp(now / 2, times, scores)), latest.noise
    change = f"the second half of the time brought {gain:+.1f} ± {NOISE * noise:.1f} mAP"
    if gain > NOISE * noise and gain >= WORTH_DOUBLING:
        return f"Go on: {change}."
    if gain + noise < WORTH_DOUBLING and noise <= WORTH_DOUBLING:
        return f"More labelling has stopped paying: {change}."
    return f"Too few images are boxed to tell whether labelling still pays: {change}."
