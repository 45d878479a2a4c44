"""The command that measures policies on a labelled dataset."""

import math
from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import networks, typed_settings
from askbox.cli.console import say, track, warn
from askbox.core.environment import Environment, feature_folder
from askbox.core.errors import AskboxError
from askbox.core.settings import Settings

SET_BY_OPTIONS = {"policy": "--policy", "seed": "--seeds"}


def simulate(
    dataset: Annotated[
        Path,
        typer.Argument(help="A folder with images/, pool.json and test.json, or one COCO file."),
    ],
    out: Annotated[Path, typer.Option(help="The folder to write. Runs in it are resumed.")],
    policy: Annotated[
        list[str] | None, typer.Option(help="A policy, or full. Repeat it.", show_default="auto")
    ] = None,
    hours: Annotated[float, typer.Option(help="Human time for each run.")] = 2,
    profile: Annotated[
        str | None,
        typer.Option(help="hq, mq, imagenet or fast.", show_default="fast, or as in --out"),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each policy.")] = 1,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=2,
            max=1000,
            help="A fixed number of trainings, with no limit on computing.",
            show_default="the product's schedule, or as in --out",
        ),
    ] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A project setting.")
    ] = None,
    wrong: Annotated[float, typer.Option(help="The share of wrong answers, as in 0.05.")] = 0,
    only: Annotated[str | None, typer.Option(help="Keep just this class.")] = None,
    warm: Annotated[
        Path | None, typer.Option(help="Start warm from a model's folder or a COCO file.")
    ] = None,
    hold_out: Annotated[
        bool, typer.Option("--hold-out", help="For tuning: score on a quarter of the pool.")
    ] = False,
) -> None:
    """Run the labelling loop on a COCO dataset, with a simulated annotator."""
    if not (math.isfinite(hours) and hours > 0):
        raise AskboxError("--hours must be a number above 0.")
    if not 0 <= wrong < 1:
        raise AskboxError("--wrong must be a share from 0 to under 1, as in 0.05.")
    typed = typed_settings(changes or [])
    for name in typed.keys() & SET_BY_OPTIONS.keys():
        raise AskboxError(f"Use {SET_BY_OPTIONS[name]}, and not --set {name}.")
    settings = Settings().changed(typed if profile is None else {"profile": profile, **typed})
    from askbox.simulation.dataset import load_dataset
    from askbox.simulation.experiment import FULL, Experiment, read_runs
    from askbox.simulation.report import write_report
    from askbox.simulation.runner import Budget
    from askbox.simulation.warm_start import pool_predictions

    earlier = read_runs(out)
    for name in {"profile", "known_classes"} - settings.model_fields_set if earlier else ():
        settings = settings.changed({name: getattr(earlier[0].conditions.settings, name)})
    if rounds is None:
        rounds = next((run.budget.rounds for run in earlier if run.budget), None)
    if rounds and "round_minutes" in typed:
        raise AskboxError("--rounds spaces the trainings itself, so leave out --set round_minutes.")
    names = [name.strip().lower() for each in policy or ["auto"] for name in each.split(",")]
    policies = [n if n == FULL else settings.changed({"policy": n}).policy for n in names]
    pool, test = load_dataset(dataset, hold_out, only)
    for split in (pool, test):
        split.check_files(track)
    pretrained = networks(Environment.load())
    found = pool_predictions(warm, pool, track) if warm else None
    for note in found.notes if found else ():
        warn(note)
    boxes = found.boxes if found else {}
    experiment = Experiment(out, pool, test, settings, wrong, pretrained, feature_folder(), boxes)
    experiment.check_folder()
    for seed in range(seeds):
        for name in policies:
            for result in experiment.run(name, seed, Budget(hours, rounds), track):
                say(
                    f"{name}, seed {seed}, round {result.round}: "
                    f"{result.map50:.1f} mAP after {result.hours:.2f} hours"
                )
    if not write_report(out):
        warn("No model was trained: the hours ran out before the first boxed image.")
    say(f"Wrote {out / 'results.json'} and {out / 'report.html'}.")
