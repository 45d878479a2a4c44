"""Advice on whether to go on labelling."""

from collections.abc import Sequence

import numpy as np

from askbox.core.settings import Settings

WORTH_DOUBLING = 2.0  # points of mAP that doubling the hours must bring
NOISE = 2  # standard errors


def stopping_advice(
    settings: Settings, hours: float, curve: Sequence[tuple[float, float]], error: float
) -> str | None:
    """A sentence for an admin. `curve` holds (hours, mAP); `error` is the last point's."""
    if 0 < settings.budget_hours <= hours:
        return f"Stop: the budget of {settings.budget_hours:g} hours is spent."
    if not curve or settings.goal == "dataset":
        return None
    (then, _), (now, map50), margin = curve[0], curve[-1], NOISE * error
    target = f"the target of {settings.target_map:g} mAP"
    if 0 < settings.target_map <= map50 - margin:
        return f"Stop: {target} is reached ({map50:.1f} ± {margin:.1f})."
    if 0 < settings.target_map <= map50:
        return f"Perhaps {target} is reached; too few images are boxed to tell (± {margin:.1f})."
    if then > now / 2:
        return None
    times, scores = np.array(sorted(curve)).T
    gain = map50 - float(np.interp(now / 2, times, scores))
    change = f"the second half of the time brought {gain:+.1f} ± {margin:.1f} mAP"
    if gain - margin > 0 and gain >= WORTH_DOUBLING:
        return f"Go on: {change}."
    if gain + error < WORTH_DOUBLING and error <= WORTH_DOUBLING:
        return f"More labelling has stopped paying: {change}."
    return f"Too few images are boxed to tell whether labelling still pays: {change}."
