"""Import, sync and the Python API, against a real Label Studio."""

import json
import runpy
import shutil
import sys
import threading
from pathlib import Path

import pytest
from label_studio_sdk import LabelStudio
from PIL import ExifTags, Image
from pycocotools.coco import COCO

import askbox as api
from askbox.core.progress import silently
from askbox.detector.backbones.networks import Networks
from askbox.label_config.user_config import new_config
from askbox.ml_backend.service.known_classes import predraw_known_classes
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.shipping import up_to_date_model
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.web.predict import predict
from askbox.simulation.sample import write_sample
from tests.commands import askbox, refusal
from tests.datasets.test_exports import contents
from tests.ml_backend.live.support import running

EXAMPLES = Path(__file__).parents[3] / "examples"


def boxes_of(path):
    coco = COCO(path)
    return [
        [(coco.cats[a["category_id"]]["name"], a["bbox"]) for a in coco.imgToAnns[image]]
        for image in sorted(coco.imgs, key=lambda image: coco.imgs[image]["file_name"][-7:])
    ]


def test_import_then_export_returns_the_same_boxes_in_every_format(site, tmp_path):
    source = write_sample(tmp_path / "set", "猫 & #1", 3, (336, 252))
    coco = json.loads(source.read_text())
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] != 3]
    coco["annotations"][0]["provenance"] = "click"
    source.write_text(json.dumps(coco))
    turned, file = Image.Exif(), tmp_path / "set" / "images" / coco["images"][1]["file_name"]
    turned[ExifTags.Base.Orientation] = 6  # which its labels ignore
    Image.open(file).copy().save(file, exif=turned)

    dataset = source.parent
    for form in ("yolo", "voc", "coco"):
        project = site.project(images=0, config=new_config(["Square"]))
        askbox("connect", project.id)
        assert "Imported 3 images" in askbox("import", project.id, dataset).stdout
        assert "Imported 0 images" in askbox("import", project.id, dataset).stdout
        askbox("export", project.id, "--format", form, "--out", dataset := tmp_path / form)
    for got, wanted in zip(boxes_of(dataset / "annotations.json"), boxes_of(source), strict=True):
        for (name, (x, y, w, h)), (true_name, (a, b, c, d)) in zip(got, wanted, strict=True):
            assert name.lower() == true_name
            assert (x, y, x + w, y + h) == pytest.approx((a, b, a + c, b + d), abs=0.51)
    origins = [each["provenance"] for each in COCO(dataset / "annotations.json").anns.values()]
    assert sorted(origins) == ["confirmed"] + ["drawn"] * (len(origins) - 1)

    config = new_config(["cat"]).replace("</View>", '<Text name="t" value="$caption"/></View>')
    assert "also need caption" in refusal("import", site.project(0, config).id, dataset)


def test_sync_follows_answers_edits_and_deletions(site, tmp_path, monkeypatch):
    monkeypatch.setattr("askbox.ml_backend.service.sync.LISTED_AT_ONCE", 2)
    monkeypatch.setitem(Studio.tasks.__kwdefaults__, "page_size", 2)
    project = site.project(images=6)
    person = site.teach(project, images=3)
    client = LabelStudio(base_url=site.local.url, api_key=site.local.login.token)
    stop, call = threading.Event(), site.studio.call
    syncs = api.Project(client, project.id).watch(tmp_path / "out", "yolo", stop=stop)
    assert next(syncs).images == 3
    person.submit(person.next())
    assert next(syncs).written == 3  # an image, its labels and the provenance

    project.sync()
    first, second, third = (
        call("GET", f"tasks/{answer.image}/annotations/")[0] for answer in project.tasks.answers[:3]
    )
    call("PATCH", f"annotations/{first['id']}/", {"result": first["result"][:1]})
    call("DELETE", f"annotations/{second['id']}/")
    call("DELETE", f"tasks/{third['task']}/")
    done = next(syncs)
    assert (done.images, done.written, done.removed) == (2, 2, 4)
    stop.set()
    assert list(syncs) == []

    command = "sync", project.id, "--format", "yolo", "--out", tmp_path / "fresh", "--watch"
    with running(*command, until="Watching"):
        assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


@pytest.mark.slow
def test_the_examples_and_the_backends_own_boxes(site, shapes, tmp_path, monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        return runpy.run_path(EXAMPLES / script)

    monkeypatch.setattr("askbox.detector.heads.ensemble.MIN_STEPS", 250)
    number = run("start_project.py", write_sample(tmp_path, "pool", 5, (336, 252)))["created"].id
    site.callback(site.studio.call, "DELETE", f"projects/{number}/")
    assert "is learning" in capsys.readouterr().out
    detector = run("nightly.py", number, tmp_path / "yolo", shapes.files[9])["detector"]
    assert "5 images; 12 files written" in capsys.readouterr().out
    project = Project(site.studio, number, site.environment)
    assert up_to_date_model(project, silently) == project.latest_model_folder()

    (tmp_path / "new" / "labels").mkdir(parents=True)
    (tmp_path / "new" / "classes.txt").write_text("circle")
    shutil.copy(shapes.files[9], tmp_path / "new")
    askbox("import", number, tmp_path / "new")
    project.sync()
    ((served,),) = predict(project, Networks.of(site.environment), [max(project.tasks.urls)])
    found = detector.detect(shapes.files[9], min_score=0)[: len(served["result"])]
    assert found
    for item, each in zip(served["result"], found, strict=True):
        assert item["value"]["rectanglelabels"] == [each.label]
        corner = item["value"]["x"] * 3.36, item["value"]["y"] * 2.52
        assert corner == pytest.approx(each.xyxy[:2], abs=0.1)

    askbox("warm", number, project.latest_model_folder(), "--min-score", found[-1].score - 1e-4)
    project.reload()
    offered = project.loop_state().warm_boxes[max(project.tasks.urls)]
    assert (project.interface.titles[offered[0].label], offered[0].xyxy[0] * 336) == (
        found[0].label,
        pytest.approx(found[0].xyxy[0], abs=0.1),
    )

    # Shipping learns a new answer once, also without a backend or a connection.
    first = min(project.tasks.labels)
    (answer,) = site.studio.call("GET", f"tasks/{first}/annotations/")
    site.studio.call("DELETE", f"annotations/{answer['id']}/")
    askbox("disconnect", number)
    client = LabelStudio(base_url=site.local.url, api_key=site.local.login.token)
    shipped = api.Detector.load(api.Project(client, number).model(tmp_path / "shipped"))
    assert shipped.classes == detector.classes
    assert shipped.detect(shapes.files[9])
    monkeypatch.delattr("askbox.ml_backend.service.shipping.HeadLearner")
    assert up_to_date_model(project, silently) != project.latest_model_folder()


def test_a_warm_start_makes_the_first_tasks_checks(site, shapes, tmp_path, monkeypatch):
    project, listing = site.project(images=8), shapes.files[1].parents[1] / "pool.json"
    results = [{**each, "score": 0.9} for each in json.loads(listing.read_text())["annotations"]]
    (path := tmp_path / "results.json").write_text(json.dumps(results))
    askbox("connect", project.id)
    assert "Add --names" in refusal("warm", project.id, path)
    for limit in (2, 5):  # the second replaces the first
        done = askbox("warm", project.id, path, "--names", listing, "--limit", limit)
    assert "for 5 images" in done.stdout and "Left out 40 listed images" in done.stderr
    stored = site.studio.call("GET", "predictions/", project=project.id)
    assert len(stored) == 5

    person = site.annotator(project)
    (answer,) = person.submit(person.next())
    assert answer.accepted == len(shapes.objects[answer.image])

    shutil.rmtree(project.folder)  # as on another machine
    elsewhere = Project(site.studio, project.id, site.environment)
    elsewhere.sync()
    assert [len(each.boxes) > 0 for each in elsewhere.loop_state().teaching_queue()] == [
        *[True] * 4,
        *[False] * 3,
    ]
    askbox("warm", project.id, "--remove")
    assert not site.studio.call("GET", "predictions/", project=project.id)
    served = person.next()
    assert not served.ask.boxes
    person.submit(served)

    # DETR does not know these shapes, so one of its names is made to stand for the first class.
    network, number = site.networks.proposer.network, 38
    monkeypatch.setitem(network.config.id2label, number, shapes.classes[0].upper())
    monkeypatch.setattr("askbox.detector.known_classes.SURE", 0)
    monkeypatch.setattr("askbox.detector.known_classes.FIRST_IMAGES", 2)
    elsewhere.reload()
    predraw_known_classes(elsewhere, site.networks, silently)
    assert {box.label for box in person.next().ask.boxes} == {0}
    askbox("settings", project.id, "proposer=off")
    elsewhere.reload()
    assert not elsewhere.loop_state().warm_boxes
