"""`auto` with and without a warm start from an earlier askbox model, simulated.

    python -m benchmarks.warm_start DATASET OUT [--objects N] [--minutes 10] [--seeds 1]

The earlier model is the heads' alone. It learns from random boxed images of the pool, which both
runs then do without. It resumes.
"""

import argparse
from pathlib import Path
from statistics import mean

from askbox.cli.common import networks
from askbox.core.answers import Kind
from askbox.core.environment import Environment, feature_folder
from askbox.core.progress import silently
from askbox.core.sampling import shuffled
from askbox.core.settings import Settings
from askbox.detector.features.store import FeatureStore
from askbox.detector.head_learner import HeadLearner
from askbox.detector.storage import save_model, with_measurements
from askbox.loop import fit
from askbox.selectors.state import LoopState
from askbox.simulation.dataset import load_dataset
from askbox.simulation.experiment import Experiment, read_runs
from askbox.simulation.runner import Budget
from askbox.simulation.warm_start import pool_predictions
from benchmarks.small_model import boxed_until


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--objects", type=int, default=150, help="for the earlier model")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()

    pool, test = load_dataset(options.dataset, False, None)
    pretrained, cache = networks(Environment.load()), feature_folder()
    settings, earlier = Settings(known_classes="off"), options.out / "earlier"
    answers = boxed_until(options.objects, pool, shuffled(pool.files, 0, 1))
    if not earlier.exists():
        state = LoopState(pool.classes, list(pool.files), answers, settings)
        fitted = fit(state, HeadLearner(FeatureStore(cache, pretrained, pool)))
        files = fitted.model.files(list(enumerate(pool.classes)))
        save_model(with_measurements(files, fitted.stats.thresholds, None), earlier)

    rest = pool.part(sorted(pool.files.keys() - {answer.image for answer in answers}))
    for name, boxes in ("cold", {}), ("warm", pool_predictions(earlier, rest, silently).boxes):
        folder = options.out / name
        experiment = Experiment(folder, rest, test, settings, 0, pretrained, cache, boxes)
        for seed in range(options.seeds):
            list(experiment.run("auto", seed, Budget(options.minutes / 60), silently))
        last = [run.results[-1] for run in read_runs(folder)]
        print(
            f"{name}: {mean(each.map50 for each in last):.1f} / "
            f"{mean(each.map for each in last):.1f}; "
            f"{mean(each.answers[Kind.BOXES] for each in last):.0f} boxed images"
        )


if __name__ == "__main__":
    main()
