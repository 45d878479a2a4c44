"""The whole loop in a real Label Studio, answered by a simulated annotator.

    python -m benchmarks.live_loop DATASET --hours 2 [NAME=VALUE ...]

DATASET holds images/, pool.json and test.json. The test split is scored once, at the end.
Features are cached in ASKBOX_HOME and computed before the clock starts.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from askbox.cli.common import networks
from askbox.cli.console import track
from askbox.core.answers import Answer
from askbox.core.costs import PROFILES
from askbox.core.environment import Environment, feature_folder
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.ml_backend.service import folder
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.rounds import feature_store, latest_model
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.process import LocalStudio, local_studio
from askbox.questions.pricing import price
from askbox.simulation.dataset import Split
from askbox.simulation.scoring import accuracy_figures
from benchmarks.api_annotator import ApiAnnotator

ASKBOX = [sys.executable, "-m", "askbox"]
ROUND_TIMEOUT_SECONDS = 900


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def scratch_studio() -> Iterator[LocalStudio]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        local_studio(Path(scratch), free_port()) as local,
    ):
        local.wait_until_ready()
        os.environ.update(LABEL_STUDIO_URL=local.url, LABEL_STUDIO_API_KEY=local.login.token)
        yield local


@contextmanager
def backend() -> Iterator[str]:
    """Yields its URL. On Linux, it prints the backend's peak memory at the end."""
    command = [*ASKBOX, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield next(line.split()[4] for line in process.stdout if "listening" in line)
            if (status := Path(f"/proc/{process.pid}/status")).exists():
                (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", status.read_text())
                print(f"The backend's peak memory: {int(kilobytes) * 1024 / 1e9:.1f} GB")
        finally:
            process.terminate()


def compute_features(project: Project, networks: Networks) -> None:
    """Those that the latest model needs, or else those that any model does."""
    store, model = feature_store(project, networks), latest_model(project, networks)
    for image in track(list(project.tasks.urls), "Computing features"):
        store.get(image, model.feature_config if model else FeatureConfig())


def wait_for_round(project: Project, number: int) -> None:
    deadline = time.monotonic() + ROUND_TIMEOUT_SECONDS
    while len(project.ledger.rounds()) < number:
        if time.monotonic() > deadline:
            raise TimeoutError(f"round {number} never came: {project.ledger.note('last_error')}")
        time.sleep(0.5)


def label(project: Project, person: ApiAnnotator, hours: float) -> list[Answer]:
    """Answers far faster than a person, so it waits for each round that its answers make due."""
    start = replace(project.loop_state(), answers=[])
    costs, answers = PROFILES[start.settings.profile], list[Answer]()
    rounds, round_began = 0, 0.0
    while served := person.next():
        given = person.answers(served)
        if sum(price(each, costs) for each in answers + given) > 3600 * hours:
            break
        answers += person.submit(served, given)
        now = replace(start, answers=answers)
        if not now.is_teaching and (not rounds or now.seconds - round_began >= now.round_seconds):
            rounds, round_began = rounds + 1, now.seconds
            wait_for_round(project, rounds)
            print(f"{now.seconds / 3600:.2f} h: {project.ledger.rounds()[-1]}", flush=True)
    return answers


def run(dataset: Path, hours: float, settings: list[str], served: Path) -> dict[str, object]:
    environment, pool = Environment.load(), Split.load(dataset / "pool.json")
    pretrained = networks(environment)
    link = folder.link_to(dataset / "images", served)
    project = folder.open_project(
        Studio.from_environment(environment), environment, dataset / "images", link, pool.classes
    )
    files = [path.relative_to(dataset / "images") for path in pool.files.values()]
    folder.import_new(project, link, files, track)
    project.sync()
    compute_features(project, pretrained)

    person = ApiAnnotator(project, pool)
    with backend():
        started = time.monotonic()
        subprocess.run([*ASKBOX, "connect", str(project.id)], check=True)
        first = person.next()
        assert first and first.prediction
        first_task_seconds = time.monotonic() - started
        if settings:
            subprocess.run([*ASKBOX, "settings", str(project.id), *settings], check=True)
        project.reload()
        answers = label(project, person, hours)
        subprocess.run([*ASKBOX, "train", str(project.id)], check=True)

    model, test = latest_model(project, pretrained), Split.load(dataset / "test.json")
    assert model
    store = FeatureStore(feature_folder(), pretrained, test)
    found = {image: model.detect_fused(store, image).guesses() for image in test.files}
    return {
        "human_hours": round(project.loop_state().seconds / 3600, 3),
        "answers": Counter(answer.kind.value for answer in answers),
        "first_task_seconds": round(first_task_seconds, 1),
        "round_seconds": [round(record.seconds) for record in project.ledger.rounds()],
        "test": accuracy_figures(found, test),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--hours", type=float, default=2)
    arguments = parser.parse_intermixed_args()
    with scratch_studio() as local:
        figures = run(arguments.dataset, arguments.hours, arguments.settings, local.files)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
