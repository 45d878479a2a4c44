"""Speed with a real Label Studio.

python -m benchmarks.live_speed DATASET [round] [sync] [cold]
"""

import argparse
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import torch
from torchvision.transforms.functional import to_tensor

from askbox.core.answers import Ask, Kind
from askbox.core.boxes import corners
from askbox.core.costs import PROFILES
from askbox.core.environment import Environment
from askbox.core.images import decode
from askbox.core.progress import silently
from askbox.detector.backbones.networks import Networks
from askbox.ml_backend.service import folder
from askbox.ml_backend.service.adoption import connect
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import LAST
from askbox.ml_backend.service.queue import Queue
from askbox.ml_backend.service.registration import our_backend
from askbox.ml_backend.service.rounds import train_now
from askbox.ml_backend.service.status import IDLE, status_of
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.process import LocalStudio
from askbox.questions.boxes import SMART_POINT
from askbox.questions.pricing import price
from askbox.simulation.dataset import Split
from askbox.simulation.sample import write_sample
from benchmarks.api_annotator import ApiAnnotator, Served, colleague
from benchmarks.live_loop import backend, compute_features, scratch_studio
from benchmarks.speed import boxed, faster_rcnn, part_of, timed

BOXED, STEPS = 320, 20
PEOPLE, TEAM = 20, 5
LARGE, ANSWERED, CHANGED = 20_000, 2000, 50
COLD, COLD_PICTURES, COLD_MINUTES = 30_000, 1000, 8


def project_of(local: LocalStudio, pool: Split, count: int, answered: int) -> Project:
    """Beyond the pool's size, its images come again under new addresses."""
    environment, source = Environment.load(), next(iter(pool.files.values())).parent
    link = local.files / f"project-{time.time_ns()}"
    studio = Studio.from_environment(environment)
    project = folder.open_project(studio, environment, source, link, pool.classes)
    person, answers, tasks = ApiAnnotator(project, pool), boxed(pool, len(pool.files)), []
    for place in range(count):
        answer = answers[place % len(answers)]
        url = f"/data/local-files/?copy={place}&d={link.name}/{pool.files[answer.image].name}"
        result = person.result(Served(0, Ask(Kind.BOXES, answer.image), None), [answer])
        tasks.append(
            {"data": {"image": url}, "annotations": [{"result": result}] * (place < answered)}
        )
    for start in range(0, count, 2000):
        studio.call("POST", f"projects/{project.id}/import", tasks[start : start + 2000])
    project.reload()
    return project


def prepared(local: LocalStudio, pool: Split) -> tuple[Project, Networks]:
    project, networks = project_of(local, pool, 1600, BOXED), Networks.of(Environment.load())
    connect(project, None)
    train_now(project, networks, silently)  # which chooses the features, and mirrors the images
    compute_features(project, networks)
    return project, networks


def one_round(local: LocalStudio, pool: Split) -> None:
    project, networks = prepared(local, pool)
    ours = timed(lambda: train_now(project, networks, silently))
    rival, steps = faster_rcnn(len(pool.classes)), []
    optimiser = torch.optim.SGD([p for p in rival.parameters() if p.requires_grad], 1e-5, 0.9)
    for answer in [each for each in boxed(pool, BOXED) if each.boxes][:STEPS]:
        started, picture = time.perf_counter(), decode(pool.read(answer.image))
        rival.transform.min_size, rival.transform.max_size = (min(picture.size),), max(picture.size)
        target = {
            "boxes": torch.tensor(corners(answer.boxes) * (picture.size * 2)).float(),
            "labels": torch.tensor([1 + (box.label or 0) for box in answer.boxes]),
        }
        optimiser.zero_grad()
        sum(rival([to_tensor(picture)], [target]).values()).backward()
        optimiser.step()
        steps.append(time.perf_counter() - started)
    epoch = BOXED * float(np.mean(steps))
    print(f"Round: {ours:.0f} s; Faster R-CNN's epoch {epoch:.0f} s; {epoch / ours:.0f} times")
    latency(project)
    project.studio.call("DELETE", f"projects/{project.id}/")


def latency(project: Project) -> None:
    """Each annotator submits every two seconds, which makes Label Studio send these three calls.

    The round interrupts fine-tuning, if the project has any, so the memory is that of both.
    """
    setup = {"project": f"{project.id}.0", "schema": project.fields["label_config"]}
    calls = [("GET", "/health", None), ("POST", "/setup", setup), ("POST", "/webhook", {})]

    def person(url: str, done: threading.Event) -> list[float]:
        with httpx.Client(base_url=url, trust_env=False, verify=False) as web:
            times: list[float] = []
            while not done.wait(random.uniform(0, 4)):
                for method, path, body in calls:
                    times.append(
                        web.request(method, path, json=body)
                        .raise_for_status()
                        .elapsed.total_seconds()
                    )
            return times

    with backend() as url, ThreadPoolExecutor(PEOPLE) as people:
        connect(project, url)
        time.sleep(10)
        while (activity := status_of(project).activity or "") != IDLE and "step" not in activity:
            time.sleep(1)
        backend_id = our_backend(project.studio, project.work["id"])["id"]
        before, done = len(project.ledger.rounds()), threading.Event()
        project.studio.call("POST", f"ml/{backend_id}/train", {})
        working = [people.submit(person, url, done) for _ in range(PEOPLE)]
        while len(project.ledger.rounds()) == before:
            time.sleep(1)
        done.set()
        times = [seconds for each in working for seconds in each.result()]
        print(f"While training: p99 {1000 * np.quantile(times, 0.99):.0f} ms of {len(times)} calls")

        point = {"id": "a", "type": "keypoint", "from_name": SMART_POINT}
        context = {"result": [{**point, "value": {"x": 50, "y": 50}}]}
        path = f"ml/{backend_id}/interactive-annotating"
        clicks = [
            timed(lambda t=task: project.studio.call("POST", path, {"task": t, "context": context}))
            for task in list(Queue.of(project).asks)[-20:]
        ]
        print(f"Auto-Annotation: median {np.median(clicks):.2f} s, longest {max(clicks):.2f} s")


def syncing(local: LocalStudio, pool: Split) -> None:
    project = project_of(local, pool, LARGE, ANSWERED)
    time.sleep(12)  # so that the import is no longer a recent change
    full = timed(project.sync)
    for task in list(project.tasks.urls)[-CHANGED:]:
        project.studio.call("POST", f"tasks/{task}/annotations/", {"result": []})
    again = timed(project.sync)
    assert len(project.tasks.answers) == ANSWERED + CHANGED
    kept = project.ledger.path.stat().st_size / LARGE
    print(
        f"Sync: {again:.1f} s; in full {full:.0f} s; {full / again:.0f} times; {kept:.0f} B a task"
    )


def cold_start(local: LocalStudio, _: Split) -> None:
    """Generated images, so that no features are cached. Answers take the hq profile's time."""
    pool = Split.load(write_sample(local.folder / "cold", str(time.time_ns()), COLD_PICTURES))
    project = project_of(local, pool, COLD, 0)
    team = [ApiAnnotator(project, pool, seed, colleague(project.studio)) for seed in range(TEAM)]

    def work(person: ApiAnnotator, until: float) -> list[bool]:
        ranked = []
        while time.monotonic() < until and (served := person.next()):
            ranked.append(bool(served.prediction and served.prediction["score"] < LAST))
            answers = person.answers(served)
            time.sleep(sum(price(answer, PROFILES["hq"]) for answer in answers))
            person.submit(served, answers)
        return ranked

    with backend() as url, ThreadPoolExecutor(TEAM) as people:
        seconds = timed(lambda: connect(project, url))
        until = time.monotonic() + 60 * COLD_MINUTES
        ranked = [each for own in people.map(work, team, [until] * TEAM) for each in own]
    rounds = [round(record.seconds) for record in project.ledger.rounds()]
    print(f"Cold: connect {seconds:.0f} s; {sum(ranked)} of {len(ranked)} tasks ranked; {rounds=}")


BENCHMARKS = {"round": one_round, "sync": syncing, "cold": cold_start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    options = parser.parse_args()
    with scratch_studio() as local:
        for name in options.names or BENCHMARKS:
            BENCHMARKS[name](local, part_of(options.dataset))


if __name__ == "__main__":
    main()
