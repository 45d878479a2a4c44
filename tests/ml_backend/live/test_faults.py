"""After each fault askbox recovers by itself, loses no answer and asks nothing twice."""

import json
import re
import resource
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pytest

from askbox.core.answers import Ask, Box, Kind
from askbox.core.boxes import corners, iou
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.ml_backend.service import schedule
from askbox.ml_backend.service.cleanup import clean_up
from askbox.ml_backend.service.publish import publish
from askbox.ml_backend.service.queue import Version, published_versions
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.studio import client
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.web.app import create_app
from askbox.selectors.observation import asked_boxes
from benchmarks.live_loop import free_port
from tests.commands import askbox
from tests.ml_backend.live.servers import Relay, http_server, redis_server
from tests.ml_backend.live.support import eventually, rounds, status

pytestmark = pytest.mark.slow

TAUGHT = 3


class Scene:
    """A taught project whose first round is due, and a backend that polls when it is told to."""

    def __init__(self, site, networks, home, monkeypatch):
        self.site, self.networks, self.home, self.patch = site, networks, home, monkeypatch
        self.project = site.project(images=10)
        askbox("connect", self.project.id)
        settings = (
            "teach_objects=5",
            "policy=toa",
            "round_minutes=0.2",
            "mirror=false",
            "proposer=off",
        )
        askbox("settings", self.project.id, *settings)
        self.person, self.answered = site.teach(self.project, TAUGHT), TAUGHT
        self.relay = Relay(site.local.url)
        monkeypatch.setenv("LABEL_STUDIO_URL", site.enter_context(http_server(self.relay)))
        monkeypatch.setattr(schedule, "QUIET_SECONDS", 0)
        self.restart()

    def restart(self):
        environment = Environment.load()
        self.backend = Supervisor(Studio.from_environment(environment), environment, self.networks)

    def poll(self):
        with suppress(AskboxError):  # as the supervisor's thread does
            self.backend.poll()

    def until_round(self, count=1):
        eventually(lambda: self.poll() or rounds(self.project) >= count, "the round")

    def answer(self):
        served = self.person.next()
        assert served.ask.kind.is_question
        self.answered += len(self.person.submit(served))

    def check(self):
        self.project.sync()
        now = self.project.loop_state()
        assert len(now.answers) == self.answered
        for boxes in map(corners, asked_boxes(now).values()):
            assert (np.triu(iou(boxes, boxes), k=1) < 0.5).all()
        self.answer()

    def use_empty_cache(self, folder):
        self.patch.setenv("ASKBOX_HOME", str(folder))

    @contextmanager
    def process(self, *command):
        """It ends by kill -9."""
        command = [sys.executable, "-m", "tests.brief", *command]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def scene(site, networks, home, monkeypatch):
    return Scene(site, networks, home, monkeypatch)


def versions(project):
    return published_versions(project.studio, project.work["id"])


def is_question_import(request):
    return request.method == "POST" and request.url.path.endswith("/import")


@pytest.mark.parametrize("stage", ["extraction", "training", "publishing"])
def test_kill_9(scene, stage, tmp_path):
    reached = threading.Event()

    def watch(request):
        response = scene.relay.forward(request)
        if {
            "extraction": "local-files" in request.url.path,
            "publishing": is_question_import(request),
        }.get(stage):
            reached.set()
        return response if stage == "extraction" or not reached.is_set() else time.sleep(3)

    def is_training():
        return "Learning" in str(scene.project.ledger.note("activity"))

    if stage == "extraction":
        scene.use_empty_cache(tmp_path)
    scene.relay.fault = watch
    with scene.process("serve", "--port", "0"):
        eventually(is_training if stage == "training" else reached.is_set, stage)
    scene.relay.fault = None
    assert rounds(scene.project) == 0
    scene.until_round()
    scene.check()


@pytest.mark.parametrize("fault", ["down", "slow", 429, 500])
def test_label_studio_fails_in_mid_publication(scene, fault, monkeypatch):
    def fail(request):
        if is_question_import(request) or scene.relay.fault is not begin:
            scene.relay.fault = fail
            if fault == "slow":  # the questions arrive, and the reply does not
                monkeypatch.setattr(client, "TIMEOUT", httpx.Timeout(0.3))
                scene.relay.forward(request)
                time.sleep(1)
            return httpx.Response(fault) if isinstance(fault, int) else None
        return scene.relay.forward(request)

    scene.relay.fault = begin = lambda request: fail(request)
    scene.poll()
    scene.poll()
    assert rounds(scene.project) == 0
    assert "Label Studio" in scene.project.ledger.note("last_error")
    scene.relay.fault = None
    monkeypatch.setattr(client, "TIMEOUT", httpx.Timeout(120))
    scene.until_round()
    assert scene.project.ledger.note("last_error") is None
    scene.check()


def test_a_full_disk(scene):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        for _ in range(2):
            scene.poll()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert rounds(scene.project) == 0
    scene.until_round()
    scene.check()


def test_corrupt_files_and_then_no_home_at_all(scene, tmp_path):
    scene.use_empty_cache(home := tmp_path / "home")
    scene.until_round()
    for path in [*home.rglob("*.safetensors"), *home.rglob("*.sqlite")]:
        path.write_bytes(b"corrupt " * 100)
    scene.poll()
    scene.until_round()
    scene.check()
    shutil.rmtree(home)
    (home / "features").parent.mkdir()
    (home / "features").symlink_to(scene.home / "features")  # only to save time
    scene.until_round()
    assert scene.project.ledger.rounds()[-1].number == 3
    scene.check()


def test_lost_repeated_and_reordered_webhooks(scene):
    scene.until_round()  # no webhook came at all
    web, project = create_app(scene.backend).test_client(), {"id": scene.project.id}
    for action in ["ANNOTATIONS_DELETED", "ANNOTATION_UPDATED", *["ANNOTATION_CREATED"] * 2]:
        body = {"action": action, "project": project, "annotations": [{"id": 1}]}
        assert web.post("/webhook", json=body).status_code == 201
        scene.poll()
    assert rounds(scene.project) == 1
    scene.check()
    metrics = web.get("/metrics").text
    assert f'askbox_answers{{kind="boxes",project="{scene.project.id}"}} {TAUGHT}' in metrics


def test_the_backend_answers_and_reports_while_it_trains(scene, monkeypatch):
    web, project, seen = create_app(scene.backend).test_client(), {"id": scene.project.id}, []

    def ask_and_fail(*_):
        """Stands in for a step of the training, which therefore cannot be waited for."""
        with ThreadPoolExecutor() as other:
            calls = [
                other.submit(web.post, p, json={"project": project}) for p in ("/setup", "/webhook")
            ]
            seen.extend(
                call.result().status_code for call in [*calls, other.submit(web.get, "/health")]
            )
        seen.append(status(scene.project)["activity"])
        raise AskboxError("out of luck")

    monkeypatch.setattr("askbox.detector.heads.ensemble.fit", ask_and_fail)
    scene.poll()
    assert seen[:3] == [200, 201, 200] and re.search(r"\(\d+ of \d+\)", seen[3])
    assert status(scene.project)["last_error"] == "out of luck"


def test_two_backends_with_homes_of_their_own(scene, tmp_path):
    def be(home, backend):
        scene.patch.setenv("ASKBOX_HOME", str(home))
        scene.backend = backend

    (tmp_path / "features").symlink_to(scene.home / "features")
    first = scene.backend
    scene.until_round()
    scene.restart()
    be(tmp_path, second := scene.backend)
    scene.until_round()
    settled = versions(scene.project)
    for home, backend in [(scene.home, first), (tmp_path, second), (scene.home, first)]:
        be(home, backend)
        scene.poll()
    assert versions(scene.project) == settled
    assert "Standing by" in scene.project.ledger.note("activity")[0]

    while scene.answered < TAUGHT + 9:  # a round falls due, and the second backend is gone
        scene.answer()
    first.reconcilers[scene.project.id].ownership.patience = 0
    scene.until_round(2)
    scene.check()


def test_a_project_deleted_in_mid_round_does_not_stall_another(scene):
    def delete(request):
        if is_question_import(request):
            scene.site.studio.call("DELETE", f"projects/{scene.project.id}/")
        return scene.relay.forward(request)

    other = scene.site.project(images=2)
    askbox("connect", other.id)
    scene.relay.fault = delete
    scene.poll()
    other.reload()
    other.update_work(sampling="Sequential sampling")
    scene.poll()
    other.reload()
    assert (list(scene.backend.reconcilers), other.work["sampling"]) == (
        [other.id],
        "Uncertainty sampling",
    )


def test_a_blocked_round_does_not_hold_up_another_project(scene, monkeypatch):
    monkeypatch.setattr("askbox.ml_backend.jobs.dispatch.usable_cores", lambda: 2)
    scene.restart()
    executor, blocked, released = scene.backend.dispatcher.here, *(threading.Event() for _ in "ab")
    execute = executor.execute

    def block_the_first(job, track):
        if not blocked.is_set():
            blocked.set()
            released.wait()
        return execute(job, track)

    executor.execute = block_the_first
    scene.backend.start()
    try:
        eventually(blocked.is_set, "the first project's round")
        other = scene.site.project(images=6)
        askbox("connect", other.id)
        askbox("settings", other.id, "teach_objects=5", "mirror=false")
        scene.site.teach(other, TAUGHT)
        eventually(lambda: rounds(other), "the other project's round")
        assert rounds(scene.project) == 0
        released.set()
        eventually(lambda: rounds(scene.project), "the first project's round")
    finally:
        released.set()
        scene.backend.stop()
    scene.check()


def test_two_workers_with_one_killed_and_redis_restarted(scene, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("ASKBOX_REDIS_URL", f"redis://127.0.0.1:{port}")
    monkeypatch.setenv("ASKBOX_LOG_FORMAT", "json")
    scene.use_empty_cache(tmp_path)
    scene.restart()
    workers, polling = scene.backend.dispatcher.workers, threading.Thread(target=scene.until_round)
    scene.backend.dispatcher.here.execute = None  # so that only a worker can do the work
    with scene.process("worker") as one, scene.process("worker") as two:
        with redis_server(port):
            eventually(lambda: len(workers()) == 2, "both workers")
            polling.start()
            (busy,) = eventually(lambda: [name for name, doing in workers().items() if doing])
            victim, survivor = (one, two) if busy.endswith(f"-{one.pid}") else (two, one)
            victim.kill()
            next(r for r in map(json.loads, survivor.stderr) if r["message"].endswith("round"))
        with redis_server(port):
            polling.join()
    assert len(list(tmp_path.rglob("features/*/*/*.safetensors"))) >= 10
    scene.check()
    del scene.backend.dispatcher.here.execute
    scene.backend.notice_event(scene.project.id, "START_TRAINING")
    scene.until_round(2)  # with neither Redis nor workers


def test_cleaning_up_spares_what_may_be_open(site):
    project, call = site.project(images=8), site.studio.call
    askbox("connect", project.id)
    person = site.teach(project, images=1)
    project.reload()
    project.sync()
    a, b, c, d, *_ = project.loop_state().incomplete
    moot = Ask(Kind.YES_NO, a, (Box((0, 0, 1, 1), 0),))
    for number, asks in enumerate([[moot], [Ask(Kind.BOXES, b)], [Ask(Kind.BOXES, c)]], start=1):
        publish(project, asks, Version(number))
    call("POST", f"tasks/{a}/annotations/", {"result": []})
    call("POST", f"tasks/{project.tasks.first_passes[b]}/drafts", {"result": []})
    project.sync()
    publish(project, [Ask(Kind.BOXES, c)], Version(4))
    opened_before = person.next()
    publish(project, [Ask(Kind.BOXES, c), Ask(Kind.BOXES, d)], Version(5))

    def closed():
        project.sync()
        return sum(task.is_closed for task in project.tasks.work.values())

    clean_up(project)
    person.submit(opened_before)
    still_open = person.next()
    assert (len(versions(project)), closed()) == (6, 2)
    project.environment.askbox_keep_hours = 0
    clean_up(project)
    assert (sorted(versions(project)), closed()) == ([(0, 0), (2, 0), (5, 0)], 0)
    person.submit(still_open)


def test_an_image_clicked_during_a_round_does_not_come_back_for_boxes(site):
    project = site.project(images=3)
    askbox("connect", project.id)
    project.reload()
    project.sync()
    publish(project, [Ask(Kind.CLICKS, image) for image in project.tasks.urls], Version(1))
    site.teach(project, images=1)
    project.sync()
    publish(project, [Ask(Kind.BOXES, image) for image in project.tasks.urls], Version(2))
    assert site.studio.count_tasks(project.work["id"]) == 3
