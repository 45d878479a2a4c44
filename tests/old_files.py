"""Run by askbox 0.2.0 itself: saves a model, its detections and an unfinished simulation.

python old_files.py POOL OUT
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from askbox.detector.pretrained import Pretrained
from askbox.environment import Environment, feature_folder
from askbox.progress import silently
from askbox.settings import Settings

from askbox import Detector
from askbox.detector import committee
from askbox.detector.features import FeatureStore
from askbox.detector.storage import model_files, save_model
from askbox.loop import study
from askbox.simulation.dataset import load_dataset
from askbox.simulation.experiment import Experiment, read_runs
from askbox.simulation.runner import Budget

committee.MIN_STEPS = 60
(pool, test), out = load_dataset(Path(sys.argv[1]), False, None), Path(sys.argv[2])
networks, settings = Pretrained.of(Environment.load()), Settings(mirror=False, proposer="off")
experiment = Experiment(out / "runs", pool, test, settings, 0, networks, feature_folder())
next(experiment.run("boxes", 0, Budget(0.3, 2), silently))

(run,) = read_runs(out / "runs")
lesson = study(run.stage.situation, FeatureStore(feature_folder(), networks, pool))
save_model(
    model_files(lesson.trained.model, list(enumerate(pool.classes)), networks), out / "model"
)
found = Detector.load(out / "model").detect(min(test.files.values()), min_score=0.1)
(out / "found.json").write_text(json.dumps(list(map(asdict, found))))
