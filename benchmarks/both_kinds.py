"""Each choice of networks on the same boxed images, for a pool from `benchmarks.mixed_pool`.

python -m benchmarks.both_kinds MIXED
"""

import argparse
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

from askbox.core.environment import Environment, feature_folder
from askbox.core.labels import ProjectLabels
from askbox.core.progress import silently
from askbox.core.settings import Settings
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.choice import possible_configs
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.learner import with_finetuned
from askbox.detector.finetuned.spell import Spell
from askbox.detector.head_learner import HeadLearner
from askbox.evaluation.metrics import accuracy
from askbox.simulation.dataset import Split
from benchmarks.speed import boxed

BOXED = 50  # images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mixed", type=Path)
    pool = Split.load(parser.parse_args().mixed / "pool.json")
    store = FeatureStore(feature_folder(), Networks.of(Environment.load()), pool)
    answers, settings = boxed(pool, BOXED), Settings(segmenter="off")
    project = ProjectLabels(pool.classes, [each.image for each in answers], answers, settings)
    held_out = pool.part(pool.files.keys() - project.labels.keys())
    for config in possible_configs(try_proposer=True):
        if config.zoom > 1 or not (config.proposer or config.fine):
            continue
        with patch("askbox.detector.head_learner.choose_feature_config", return_value=config):
            model = HeadLearner(store).fit(pool.classes, project.labels, settings, silently, False)
        if spell := Spell.due(project, {}, model.model, store, None, is_last=True):
            model = with_finetuned(model, spell.finish(silently), silently)
        for name, part in groupby(held_out.files, lambda i: held_out.files[i].name.split("_")[0]):
            truth = held_out.part(part).objects
            found = accuracy({i: model.detect(i).guesses() for i in truth}, truth)
            print(f"{config}, {name}: {found.map50:.1f} / {found.map:.1f}", flush=True)


if __name__ == "__main__":
    main()
