"""How well askbox's own figure predicted the test mAP, in simulations that have been run.

    python -m benchmarks.validation FOLDER [--policy auto] [--minutes 10]

It reads every results.json under FOLDER, and prints a row for each and one for all. It counts the
rounds from `--minutes` on, and the last one before, which is the model in use at that time.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from pydantic import TypeAdapter

from askbox.simulation.curves import by_policy
from askbox.simulation.scoring import Result

HEADINGS = (
    "set",
    "rounds",
    "with a figure",
    "inside the interval",
    "mean error",
    "bias",
    "interval's width",
    "validation's time, mean",
    "at most",
)


def rounds_from(results: Sequence[Result], policy: str, minutes: float) -> list[Result]:
    counted = []
    for run in by_policy(results).get(policy, ()):
        earlier = sum(60 * each.hours <= minutes for each in run)
        counted += run[max(earlier - 1, 0) :]
    return counted


def row(name: str, rounds: Sequence[Result]) -> list[str]:
    """A round without a figure counts as outside the interval."""
    stated = [
        (each.map50, each.validation_map50, each.validation_low, each.validation_high)
        for each in rounds
        if each.validation_low is not None
    ]
    errors = [figure - truth for truth, figure, _, _ in stated]
    inside = sum(low <= truth <= high for truth, _, low, high in stated)
    shares = [each.validation_share for each in rounds]
    return [
        name,
        str(len(rounds)),
        f"{len(stated) / len(rounds):.0%}",
        f"{inside / len(rounds):.0%}",
        f"{mean(map(abs, errors)):.1f}" if stated else "",
        f"{mean(errors):+.1f}" if stated else "",
        f"{mean(high - low for _, _, low, high in stated):.1f}" if stated else "",
        f"{mean(shares):.0%}",
        f"{max(shares):.0%}",
    ]


def table(folder: Path, policy: str, minutes: float) -> list[Sequence[str]]:
    read = TypeAdapter(list[Result]).validate_json
    sets = {
        path.parent.name: rounds
        for path in sorted(folder.resolve().rglob("results.json"))
        if (rounds := rounds_from(read(path.read_bytes()), policy, minutes))
    }
    if not sets:
        raise SystemExit(f"No results.json under {folder} holds a run of {policy}.")
    everything = [each for rounds in sets.values() for each in rounds]
    rows = [row(name, rounds) for name, rounds in [*sets.items(), ("all", everything)]]
    return [HEADINGS, ["---"] * len(HEADINGS), *rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy", default="auto")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    for cells in table(options.folder, options.policy, options.minutes):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
