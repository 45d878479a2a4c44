"""Accuracy against human time, over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from askbox.simulation.compute import CORES, GRACE_SECONDS
from askbox.simulation.scoring import Result

GOAL = 0.9  # of the accuracy with every image boxed


@dataclass(frozen=True)
class Curve:
    """One run."""

    hours: Sequence[float]
    map50: Sequence[float]

    def at(self, hours: float) -> float:
        return float(np.interp(hours, self.hours, self.map50))

    def time_to(self, goal: float) -> float | None:
        """When it first gets there, along straight lines between rounds; None if it never does."""
        reached = next((i for i, value in enumerate(self.map50) if value >= goal), None)
        if reached is None:
            return None
        around = slice(max(reached - 1, 0), reached + 1)
        return float(np.interp(goal, self.map50[around], self.hours[around]))


def by_policy(results: Iterable[Result]) -> dict[str, list[list[Result]]]:
    """Each policy's runs, by seed; each run's rounds in order."""
    grouped: dict[str, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in sorted(results, key=lambda each: (each.policy, each.seed, each.round)):
        grouped[result.policy][result.seed].append(result)
    return {policy: list(runs.values()) for policy, runs in grouped.items()}


def curve(run: Sequence[Result], profile: str | None = None) -> Curve:
    """With a profile, the same answers at its prices."""
    hours = [each.hours_by_profile[profile] if profile else each.hours for each in run]
    return Curve(hours, [each.map50 for each in run])


def model_at(run: Sequence[Result], minutes: float) -> Result | None:
    """The last round within this human time whose computing would have been done in time."""
    allowed = CORES * (60 * minutes + GRACE_SECONDS)
    in_time = [r for r in run if r.hours <= minutes / 60 and (r.core_seconds or 0) <= allowed]
    return in_time[-1] if in_time else None


def describe_t90(curves: Sequence[Curve], full: float) -> str:
    """The mean over seeds, in hours. A seed that never gets there makes it a lower bound."""
    times = [each.time_to(GOAL * full) for each in curves]
    bounds = [each.hours[-1] if t is None else t for each, t in zip(curves, times, strict=True)]
    if missed := times.count(None):
        return f"over {np.mean(bounds):.2f} ({missed} of {len(times)} never got there)"
    spread = f" ({min(bounds):.2f} to {max(bounds):.2f})" if len(bounds) > 1 else ""
    return f"{np.mean(bounds):.2f}{spread}"
