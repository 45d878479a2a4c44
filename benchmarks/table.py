"""The table of docs/results.md: every policy on three public image sets, simulated.

    python -m benchmarks.table DATA OUT [TRIAL ...]

DATA holds voc07/, bccd/ and neu-det/, each with images/, pool.json and test.json. It resumes, and
several copies can share the work. Each trial's folder gets results.json, report.html and curve.svg.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

from askbox.cli.common import networks
from askbox.core.environment import Environment, feature_folder
from askbox.core.progress import silently
from askbox.core.sampling import shuffled
from askbox.core.settings import Settings
from askbox.simulation.curves import GOAL, by_policy, curve, describe_t90
from askbox.simulation.dataset import load_dataset
from askbox.simulation.experiment import FULL, Experiment, RunInUse, read_runs
from askbox.simulation.report import plot, write_report
from askbox.simulation.runner import Budget
from askbox.simulation.scoring import Result

SEEDED = ("auto", "boxes", "correct")
PAPER = {"teach_objects": 110}  # questions alone cannot find a class that was never boxed


@dataclass(frozen=True)
class Trial:
    dataset: str
    policies: Sequence[str]
    budget: Budget
    stops: bool = False  # once it has reached 90% of `full`
    settings: Mapping[str, object] = field(default_factory=dict)
    wrong: float = 0
    only: str | None = None


LONG = {"voc07": Budget(20, 8), "bccd": Budget(4, 8), "neu-det": Budget(12, 6)}
SHORT, ASKING = Budget(2.5, 5), Budget(2.5, 3)
SAMPLERS = ("soft-switch", "entropy", "margin", "least-confident", "hard-switch")
TRIALS = {
    **{name: Trial(name, (FULL, *SEEDED), budget, stops=True) for name, budget in LONG.items()},
    **{
        f"{name}-fast": Trial(
            name, ["auto"], Budget(budget.hours / 5, budget.rounds), True, {"profile": "fast"}
        )
        for name, budget in LONG.items()
    },
    "short": Trial("voc07", ["auto"], SHORT),
    "samplers": Trial("voc07", SAMPLERS, LONG["voc07"], stops=True),
    "questions": Trial("voc07", ["toa", "random-questions"], ASKING, settings=PAPER),
    **{
        f"no-{term}": Trial("voc07", ["toa"], ASKING, settings={**PAPER, f"cem_{term}_weight": 0})
        for term in ("bal", "rep", "hard")
    },
    "no-nop": Trial("voc07", ["toa"], ASKING, settings={**PAPER, "nop": "off"}),
    "no-coco": Trial("voc07", ["auto", "correct"], SHORT, settings={"proposer": "off"}),
    "wrong": Trial("voc07", ["auto"], SHORT, wrong=0.05),
    "wrong-unchecked": Trial("voc07", ["auto"], SHORT, settings={"second_look": False}, wrong=0.05),
    "person": Trial("voc07", [FULL, "auto"], Budget(1, 4), only="person"),
    "dataset": Trial("voc07", ["auto", "correct"], Budget(20, 12), settings={"goal": "dataset"}),
}


def saved(folder: Path) -> dict[str, list[list[Result]]]:
    return by_policy(result for run in read_runs(folder) for result in run.results)


def ceiling(out: Path, name: str) -> float | None:
    runs = saved(out / name).get(FULL) or saved(out / TRIALS[name].dataset).get(FULL)
    return runs[0][-1].map50 if runs else None


def run(name: str, options: argparse.Namespace) -> None:
    trial, folder = TRIALS[name], options.out / name
    splits = load_dataset(options.data / trial.dataset, options.hold_out, trial.only)
    pool, test = (
        split.part(shuffled(split.files)[:count])
        for split, count in zip(splits, options.part, strict=True)
    )
    settings = Settings().changed({"profile": "hq", **trial.settings})  # the papers' prices
    pretrained, cache = networks(Environment.load()), feature_folder()
    experiment = Experiment(folder, pool, test, settings, trial.wrong, pretrained, cache)
    experiment.check_folder()

    def is_enough(result: Result) -> bool:
        full = ceiling(options.out, name)
        return trial.stops and full is not None and result.map50 >= GOAL * full

    for seed in range(options.seeds if name in LONG else 1):
        for policy in (p for p in trial.policies if not seed or p in SEEDED):
            done = [r for run in saved(folder).get(policy, ()) for r in run if r.seed == seed]
            if any(map(is_enough, done)):
                continue
            try:
                for result in experiment.run(policy, seed, trial.budget, silently):
                    print(name, policy, seed, f"{result.hours:.2f} h: {result.map50:.1f}")
                    if is_enough(result):
                        break
            except RunInUse:
                continue
    (folder / "curve.svg").write_bytes(plot(by_policy(write_report(folder)), trial.dataset))


def rows(out: Path, name: str) -> list[list[str]]:
    full, table = ceiling(out, name), []
    for policy, runs in saved(out / name).items():
        last = [run[-1] for run in runs]
        has_t90 = full is not None and policy != FULL
        shares = [
            [value for each in last if (value := getattr(each, figure)) is not None]
            for figure in ("click_quality", "nop_precision", "nop_kept")
        ]
        table.append(
            [
                *(name, policy, str(len(runs))),
                f"{mean(each.map50 for each in last):.1f}",
                f"{mean(each.hours for each in last):.2f}",
                *(
                    describe_t90([curve(run, profile) for run in runs], full) if has_t90 else ""
                    for profile in ("hq", "fast")
                ),
                *(f"{mean(each):.2%}" if each else "" for each in shares),
            ]
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(TRIALS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--hold-out", action="store_true", help="for tuning")
    parser.add_argument("--part", nargs=2, type=int, default=[None, None], metavar=("POOL", "TEST"))
    options = parser.parse_intermixed_args()
    for name in options.trials or TRIALS:
        run(name, options)
    header = ["trial", "policy", "seeds", "last mAP", "at hours", "T90, hq", "T90, fast"]
    header += ["clicks at IoU 0.5", "NOP precision", "NOP keeps"]
    body = [row for name in TRIALS for row in rows(options.out, name)]
    for row in (header, ["---"] * len(header), *body):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
