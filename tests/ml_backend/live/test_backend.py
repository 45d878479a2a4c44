"""`askbox serve` against a real Label Studio."""

import shutil
from itertools import product

import httpx
import pytest

from askbox.core.answers import Kind, Purpose
from askbox.core.environment import Environment
from askbox.label_config.user_config import with_classes
from askbox.ml_backend.service.queue import Queue
from askbox.ml_backend.studio.client import StudioError
from benchmarks import api_annotator
from tests.commands import askbox, refusal
from tests.ml_backend.live.support import (
    annotations,
    backend_of,
    eventually,
    rounds,
    running,
    status,
)

QUESTIONS = ("policy=toa", "round_minutes=0.2", "grid=false")
NO_MORE_QUESTIONS = ("round_minutes=600",)


def two_polls(project, other):
    """Waits until the backend has looked at `project` again: it repairs `other` twice meanwhile."""
    for _ in range(2):
        other.update_work(sampling="Sequential sampling")
        eventually(lambda: other.reload() or other.work["sampling"] == "Uncertainty sampling")


def test_protocol_settings_and_several_projects(site):
    url = site.serve()
    project, other = site.project(), site.project(images=6)
    for each in (project, other, project):
        askbox("connect", each.id)
    backend, _ = backend_of(project), other.reload()
    for number in (project.id, project.work["id"]):
        (listed,) = site.studio.call("GET", "ml/", project=number)
        assert (listed["url"], listed["readable_state"]) == (url, "Connected")
        assert len(site.studio.call("GET", "webhooks/", project=number)) == 1

    def edit_model_settings(text, backend=backend):
        body = {"url": url, "project": backend["project"], "extra_params": text}
        site.studio.call("PATCH", f"ml/{backend['id']}", body)

    edit_model_settings('{"gamma": 0.4, "teach_objects": 5}')
    eventually(lambda: project.reload() or project.state.settings.gamma == 0.4, "the edit")
    with pytest.raises(StudioError, match="gamma must be a number from 0 to 1"):
        edit_model_settings('{"gamma": 4, "teach_objects": 6}')
    edit_model_settings('{"delta": 0.3}', backend_of(project, project.id))
    now = status(project)["settings"]
    assert (now["gamma"], now["teach_objects"], now["delta"]) == (0.4, 5, 0.3)
    assert "delta must be a number from 0 to 1" in refusal(
        "settings", project.id, "gamma=0", "delta=-1"
    )
    assert status(other)["settings"]["teach_objects"] == 12

    # A burst of answers, repeated webhooks and an unrelated edit cause one training.
    edit_model_settings('{"teach_objects": 5, "policy": "correct"}')
    site.teach(project, images=5)
    eventually(lambda: rounds(project), "the first round")
    for _ in range(5):
        httpx.post(f"{url}/webhook", json={"action": "ANNOTATION_CREATED"}).raise_for_status()
    project.update(title="renamed")
    two_polls(project, other)
    assert (rounds(project), rounds(other)) == (1, 0)
    first = site.annotator(project).next()
    assert (first.ask.kind, first.prediction["model_version"]) == (Kind.BOXES, "askbox-1")
    assert first.ask.boxes

    site.studio.call("POST", f"ml/{backend['id']}/train", {})
    eventually(lambda: rounds(project) == 2, "Start Training")

    # The user's project gets the model's boxes, scored by confidence.
    prediction = site.annotator(project).next(project.id).prediction
    scores = [each["score"] for each in prediction["result"]]
    assert prediction["model_version"] == "askbox-2" and 0 < min(scores) <= max(scores) <= 1
    assert prediction["score"] == pytest.approx(sum(scores) / len(scores), abs=0.01)

    # Naming a backend as the source of predictions would hide the queue.
    project.reload()
    project.update_work(model_version="askbox")
    eventually(lambda: project.reload() or project.work["model_version"] == "askbox-2.1")

    _validate_on_a_random_image(site, project)

    assert "FAIL" not in askbox("doctor", project.id).stdout
    askbox("disconnect", other.id)
    for path, number in product(("ml/", "webhooks/"), (other.id, other.work_fields["id"])):
        assert site.studio.call("GET", path, project=number) == []


def _validate_on_a_random_image(site, project):
    """Under `auto`, an empty box task heads the queue, and its time is reported."""
    person = site.annotator(project)
    askbox("settings", project.id, *NO_MORE_QUESTIONS)
    for _ in range(4):  # slowly, since validation gets a share of the time so far
        person.submit(person.next(), seconds=60)
    askbox("settings", project.id, "policy=auto")
    eventually(lambda: rounds(project) == 3, "the first round of auto")
    served = person.next()
    project.sync()
    assert (project.tasks.pending[served.task].purpose, served.ask.boxes) == (Purpose.VALIDATE, ())
    person.submit(served, seconds=18)
    now = status(project)
    assert now["validation_low"] < now["validation_map"] < now["validation_high"]
    assert now["validation_hours"] == 0.005
    assert "90% interval" in askbox("status", project.id).stdout


def test_the_doctor_names_each_fix(site):
    project = site.project(images=1)
    with running("serve", "--port", 0, until="listening"):
        askbox("connect", project.id)
    project.reload()
    (webhook,) = site.studio.call("GET", "webhooks/", project=project.work["id"])
    site.studio.call("PATCH", f"webhooks/{webhook['id']}/", {"is_active": False})
    project.update_work(sampling="Sequential sampling", model_version="")
    site.studio.call("POST", f"projects/{project.id}/import", [{"image": "/data/gone.jpg"}])
    lines = askbox("doctor", ok=False).stdout.splitlines()
    failed = dict(line.split(": ", 2)[1:] for line in lines if line.startswith("FAIL"))
    assert list(failed) == [
        *("sampling", "model version", "images", "backend", "Label Studio to askbox", "webhook")
    ]
    assert all("`askbox " in fix or "Settings" in fix for fix in failed.values())


def test_polling_alone_with_the_network_guard_on(guarded_site):
    site = guarded_site
    project = site.project()
    site.serve()
    assert "network guard" in askbox("connect", project.id).stderr
    assert backend_of(project) is None
    askbox("settings", project.id, "teach_objects=5", *QUESTIONS)
    person = site.teach(project)
    eventually(lambda: rounds(project), "the first round")
    askbox("settings", project.id, *NO_MORE_QUESTIONS)

    # Two annotators share the ranking, and never a task.
    project.sync()
    ranked = list(Queue.of(project).remaining(project))
    colleague = site.annotator(project, user=api_annotator.colleague(site.studio))
    for turn in (0, 2):
        mine, theirs = person.next(), colleague.next()
        assert [mine.task, theirs.task] == ranked[turn : turn + 2]
        person.submit(mine)
        colleague.submit(theirs)

    # A question that is open, or skipped, or whose answer was deleted, keeps its template.
    person.skip(person.next())
    still_open = person.next()
    assert still_open.ask.kind.is_question
    askbox("settings", project.id, "round_minutes=0.1")
    askbox("train", project.id)
    askbox("settings", project.id, *NO_MORE_QUESTIONS)
    person.submit(still_open)
    (annotation,) = site.studio.call("GET", f"tasks/{ranked[0]}/annotations/")
    site.studio.call("DELETE", f"annotations/{annotation['id']}/")
    eventually(lambda: ranked[0] in Queue.of(project).asks, "the reopened question")
    served = set()
    while not {ranked[0], ranked[4]} <= served:
        task = colleague.next()  # it raises if a question opens as anything else
        served.add(task.task)
        colleague.skip(task)


def test_the_project_survives_changes_behind_its_back(site, home):
    project = site.project(images=24)
    askbox("connect", project.id)
    askbox("settings", project.id, "teach_objects=5", *QUESTIONS, "gamma=0.3")
    person = site.teach(project)
    site.studio.call(
        "POST", f"projects/{project.id}/import", [{"image": "/data/local-files/?d=gone.jpg"}]
    )
    assert "image skipped" in askbox("train", project.id).stderr
    person.submit(person.next())
    before = status(project)
    assert list(before["problems"].values()) == ["its server answered 404"]

    shutil.rmtree(home / "projects")
    after = status(project)
    assert [after[key] for key in ("answers", "settings", "round")] == [
        before[key] for key in ("answers", "settings", "round")
    ]

    project.sync()
    site.studio.call("DELETE", f"tasks/{project.tasks.answers[0].image}/")
    assert status(project)["answers"]["boxes"] == 3

    project.reload()
    project.update(label_config=with_classes(project.fields["label_config"], ["star"]))
    path = f"projects/{project.work['id']}/model-versions/"
    site.studio.call("DELETE", path, {"model_version": "askbox-1"})
    site.serve()
    eventually(lambda: rounds(project), "a new round")
    project.reload()
    assert 'value="star"' in project.work["label_config"]
    assert person.next().prediction["model_version"].startswith("askbox-")


def test_a_backend_with_a_password_at_another_address(site, monkeypatch):
    monkeypatch.setenv("ASKBOX_BACKEND_PASSWORD", "pass: word")
    site.environment = Environment.load()
    url, project = site.serve("127.0.0.2"), site.project(images=6)
    askbox("connect", project.id, "--backend-url", url)
    askbox("settings", project.id, "teach_objects=99", "mirror=false")
    site.teach(project, images=2)
    backend = backend_of(project)
    assert (backend["url"], backend["readable_state"]) == (url, "Connected")
    assert httpx.post(f"{url}/webhook", json={}, trust_env=False).status_code == 401
    (webhook,) = site.studio.call("GET", "webhooks/", project=project.work["id"])
    assert httpx.post(
        webhook["url"], json={}, headers=webhook["headers"], trust_env=False
    ).is_success
    eventually(lambda: len(annotations(project)) == 2, "the copies")
    site.studio.call("POST", f"ml/{backend['id']}/train", {})
    eventually(lambda: rounds(project), "Start Training")
