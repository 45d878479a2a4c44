"""The table of docs/results.md: every policy on public image sets, simulated.

    python -m benchmarks.table DATA OUT [TRIAL ...]

DATA holds a folder for each set, with images/, pool.json and test.json. It resumes, and several
copies can share the work. Each trial's folder gets results.json, report.html and curve.svg.

`headline` stands for the trials SET-headline. They run the defaults, on the product's schedule, and
are scored after 10, 30 and 120 minutes. So does known-classes-fast, up to 30. The others have a
fixed number of rounds and, unless their name ends in -fast, the papers' prices.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import mean

from askbox.cli.common import networks
from askbox.core.environment import Environment, feature_folder
from askbox.core.progress import silently
from askbox.core.sampling import shuffled
from askbox.core.settings import Settings
from askbox.simulation.curves import GOAL, by_policy, curve, describe_t90, model_at
from askbox.simulation.dataset import load_dataset
from askbox.simulation.experiment import FULL, Experiment, RunInUse, read_runs
from askbox.simulation.report import plot, write_report
from askbox.simulation.runner import CHECKPOINT_MINUTES, Budget
from askbox.simulation.scoring import Result

DOMAINS = ("bccd", "neu-det", "thermal", "chess", "diagrams")
RIVALS = ("boxes", "correct", "ranked-correct")
RIVAL_MINUTES = 75  # the rivals stop here, which `auto` should match in 30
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
HEADLINE = {
    f"{name}-headline": Trial(
        name, ("auto", *RIVALS), Budget(max(CHECKPOINT_MINUTES) / 60), settings={"profile": "fast"}
    )
    for name in (*DOMAINS, "voc07")
}
TRIALS = {
    **HEADLINE,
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
    "known-classes-fast": Trial(
        "voc07", ["auto"], Budget(0.5), settings={"profile": "fast", "known_classes": "auto"}
    ),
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


def budget_of(name: str, policy: str, seed: int) -> Budget | None:
    """None where the trial has no such run."""
    if name not in HEADLINE:
        return TRIALS[name].budget if not seed or policy in SEEDED else None
    if policy in RIVALS:
        return None if seed else Budget(RIVAL_MINUTES / 60)
    return Budget(CHECKPOINT_MINUTES[1] / 60) if seed else TRIALS[name].budget


def run(name: str, options: argparse.Namespace) -> None:
    trial, folder = TRIALS[name], options.out / name
    splits = load_dataset(options.data / trial.dataset, options.hold_out, trial.only)
    pool, test = (
        split.part(shuffled(split.files)[:count])
        for split, count in zip(splits, options.part, strict=True)
    )
    # The papers' prices. What DETR knows by name is reported apart, in a trial of its own.
    settings = Settings().changed({"profile": "hq", "known_classes": "off", **trial.settings})
    pretrained, cache = networks(Environment.load()), feature_folder()
    experiment = Experiment(folder, pool, test, settings, trial.wrong, pretrained, cache)
    experiment.check_folder()

    def is_enough(result: Result) -> bool:
        full = ceiling(options.out, name)
        return trial.stops and full is not None and result.map50 >= GOAL * full

    for seed in range(options.seeds if name in LONG or name in HEADLINE else 1):
        for policy in trial.policies:
            if (budget := budget_of(name, policy, seed)) is None:
                continue
            done = [r for run in saved(folder).get(policy, ()) for r in run if r.seed == seed]
            if any(map(is_enough, done)):
                continue
            try:
                for result in experiment.run(policy, seed, budget, silently):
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


def accuracy_at(out: Path, dataset: str, policy: str, minutes: float) -> tuple[float, float] | None:
    """mAP50 and mAP, as means over the runs that got that far. A run with no model yet scores 0."""
    scores = []
    for run in read_runs(out / f"{dataset}-headline"):
        if not (run.budget and run.results and run.results[0].policy == policy):
            continue
        is_there = run.stage is None or 60 * run.results[-1].hours > minutes
        if is_there and run.budget.hours >= minutes / 60:
            result = model_at(run.results, minutes)
            scores.append((result.map50, result.map) if result else (0, 0))
    return _means(scores)


def headline_rows(out: Path) -> list[list[str]]:
    """mAP50 / mAP of each set and policy. The mean over the domain sets needs all of them."""
    times = sorted([*CHECKPOINT_MINUTES, RIVAL_MINUTES])
    groups = {"domain sets": DOMAINS, **{name: (name,) for name in ("voc07", *DOMAINS)}}
    table = [["set", "policy", *(f"{minutes} minutes" for minutes in times)]]
    for (title, datasets), policy in product(groups.items(), ("auto", *RIVALS)):
        cells = []
        for minutes in times:
            found = [accuracy_at(out, dataset, policy, minutes) for dataset in datasets]
            is_scored = minutes in CHECKPOINT_MINUTES or policy in RIVALS
            means = _means(found) if is_scored and all(found) else None
            cells.append("{:.1f} / {:.1f}".format(*means) if means else "")
        if any(cells):
            table.append([title, policy, *cells])
    return table


def _means(pairs: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    return (mean(a for a, _ in pairs), mean(b for _, b in pairs)) if pairs else None


def print_table(header: Sequence[str], *body: Sequence[str]) -> None:
    if body:
        for row in (header, ["---"] * len(header), *body):
            print(f"| {' | '.join(row)} |")
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(["headline", *TRIALS]))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--hold-out", action="store_true", help="for tuning")
    parser.add_argument("--part", nargs=2, type=int, default=[None, None], metavar=("POOL", "TEST"))
    options = parser.parse_intermixed_args()
    for typed in options.trials or TRIALS:
        for name in HEADLINE if typed == "headline" else [typed]:
            run(name, options)
    print_table(*headline_rows(options.out))
    header = ["trial", "policy", "seeds", "last mAP", "at hours", "T90, hq", "T90, fast"]
    header += ["clicks at IoU 0.5", "NOP precision", "NOP keeps"]
    body = [row for name in TRIALS if name not in HEADLINE for row in rows(options.out, name)]
    print_table(header, *body)


if __name__ == "__main__":
    main()
