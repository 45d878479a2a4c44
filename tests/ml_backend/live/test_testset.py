"""A project's test set, against a real Label Studio."""

import csv
import json
import shutil
import threading
from pathlib import Path
from statistics import mean

import pytest
from label_studio_sdk import LabelStudio
from PIL import Image

import askbox as api
from askbox.core.progress import silently
from askbox.detector.backbones.networks import Networks
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Executor
from askbox.ml_backend.service.reconciler import ProjectReconciler
from askbox.ml_backend.service.testset.shipped import accuracy_on_test_set
from tests.commands import askbox, refusal
from tests.ml_backend.live.support import status

POOL, TESTED = 6, range(41, 47)  # the first images of the shapes, and the ids of some others


def write_test_set(shapes, folder, images):
    coco = json.loads((shapes.files[1].parents[1] / "pool.json").read_text())
    coco["images"] = [each for each in coco["images"] if each["id"] in images]
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] in images]
    folder.mkdir()
    (folder / "labels.json").write_text(json.dumps(coco))
    for image in images:
        copy = shutil.copy(shapes.files[image], folder)
        if image <= POOL:
            Image.open(copy).resize((224, 168)).save(copy, quality=60)
    return folder


def assert_the_report_agrees(project, now, folder):
    """Its page, its table of rounds and its classes give the figures of the status."""
    askbox("report", project.id, "--out", folder / "report.html", "--csv", folder)
    page, tested = (folder / "report.html").read_text(), now["test_set"]["estimate"]
    assert f"<b>{tested['map50']:.1f}</b> test set mAP" in page
    assert "Test set mAP against" in page and "Test set: Left out" in page
    assert "finds in random images" in page  # though the policy has looked at none
    (first,), classes = (
        list(csv.DictReader((folder / name).read_text("utf-8-sig").splitlines()))
        for name in ("rounds.csv", "classes.csv")
    )
    assert float(first["test_low"]) == pytest.approx(tested["low"], abs=0.01)
    assert float(first["validation_high"]) == pytest.approx(now["validation_high"], abs=0.01)
    for column, figure in (("test_ap50", tested["map50"]), ("ap50", now["validation_map"])):
        assert mean(float(row[column]) for row in classes) == pytest.approx(figure, abs=3)


def test_a_test_set_scores_the_rounds_and_its_copies_are_caught(
    site, shapes, networks, tmp_path, monkeypatch
):
    monkeypatch.setattr(Networks, "of", lambda _: networks)
    monkeypatch.setattr("askbox.ml_backend.service.testset.scorer.STEP_SECONDS", 0)
    project = site.project(images=POOL)
    askbox("connect", project.id)
    askbox("settings", project.id, "teach_objects=4", "mirror=false", "policy=boxes")
    askbox("settings", project.id, "target_map=1")
    site.teach(project, images=3)
    assert "has no test set" in askbox("test-set", project.id).stdout

    copies = write_test_set(shapes, tmp_path / "copies", [1, 2])
    assert "needs images that the model cannot learn" in refusal("test-set", project.id, copies)
    assert status(project)["test_set"] is None

    given = write_test_set(shapes, tmp_path / "given", [2, *TESTED])
    assert "has them too: pool-002.jpg (task" in askbox("test-set", project.id, given).stderr
    shutil.rmtree(given)
    askbox("train", project.id)
    now = status(project)
    clean = write_test_set(shapes, tmp_path / "clean", TESTED)
    measured = json.loads(askbox("eval", now["model"], clean, "--json").stdout)
    figure = now["test_set"]["estimate"]
    assert figure["low"] < figure["map50"] == pytest.approx(measured["map50"], abs=0.5)
    assert (now["test_set"]["images"], now["test_set"]["round"]) == (len(TESTED), 1)
    assert now["outlook"].startswith("Stop") and f"{figure['map50']:.1f}" in now["outlook"]
    assert f"Test set mAP    {figure['map50']:.1f} (90%" in askbox("status", project.id).stdout
    assert_the_report_agrees(project, now, tmp_path / "report")
    project.reload()
    project.sync()
    for_shipping = accuracy_on_test_set(project, Path(now["model"]), silently)
    assert for_shipping.map50 == pytest.approx(measured["map50"], abs=0.01)

    executor = Executor(site.studio, site.environment, networks)
    reconciler = ProjectReconciler(project, Dispatcher(executor), threading.Event())
    client = LabelStudio(base_url=site.local.url, api_key=site.local.login.token)
    ours = api.Project(client, project.id)

    def settled():
        while reconciler.step():
            pass
        return ours.test_set()

    # A smaller copy joins the pool later, and the earlier round is scored again without it.
    late = tmp_path / "late.png"
    Image.open(shapes.files[TESTED[0]]).reduce(2).save(late)
    (address,) = site.studio.upload(project.id, [(late.name, late.read_bytes())])
    (task,) = site.studio.import_tasks(project.id, [{"data": {"image": address}}])
    reconciler.is_requested = True
    report = settled()
    assert report.in_pool["pool-041.jpg"] == task
    assert [(each.round, each.score.images) for each in report.rounds] == [(1, 5), (2, 5)]

    # Nobody labelled it, so deleting it gives the test image back.
    site.studio.call("DELETE", f"tasks/{task}/")
    project.sync(thorough=True)
    assert settled().rounds[0].score.map50 == figure["map50"]

    # A model that learned from a task that is gone may know any test image.
    site.studio.call("DELETE", f"tasks/{min(project.tasks.labels)}/")
    project.sync(thorough=True)
    report = ours.set_test_set(clean)
    assert not report.rounds and "starts with the next round" in report.notices[-1]

    stored = project.folder / "test-set" / "set.json"
    stored.write_text(stored.read_text().replace('"format":1', '"format":2'))
    assert "newer askbox" in settled().notices[0]
    assert "no test set any more" in askbox("test-set", project.id, "--remove").stdout
    assert ours.test_set() is None and ours.status().test_set is None
