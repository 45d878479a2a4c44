"""connect, disconnect and export, on a project that a team already uses."""

import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from askbox.core.answers import Kind
from askbox.ml_backend.service.adoption import BOXED_TAB
from tests.commands import askbox
from tests.ml_backend.live.editor import open_editor
from tests.ml_backend.live.support import status

THEIRS = """<View>
  <Text name="caption" value="$caption"/>
  <RectangleLabels name="tag" toName="photo">
    <Label value="circle"/><Label value="square"/><Label value="triangle"/>
  </RectangleLabels>
  <Image name="photo" value="$img"/>
  <Choices name="quality" toName="photo" required="true"><Choice value="sharp"/></Choices>
</View>"""


def snapshot(project):
    call = project.studio.call
    project.reload()
    listed = [
        call("GET", path, project=project.id) for path in ("dm/views/", "webhooks/", "predictions/")
    ]
    return project.fields, listed, annotations(project)


def annotations(project):
    pages = project.studio.tasks(project.id, "id,annotations,result,updated_at")
    return {each["id"]: each for page in pages for task in page for each in task["annotations"]}


def export(project, folder, *options):
    askbox("export", project.id, "--format", "coco", "--out", folder, *options)
    return COCO(folder / "annotations.json")


def test_an_existing_project_from_connect_to_disconnect(site, shapes, tmp_path):
    project = site.project(
        config=THEIRS,
        key="img",
        extra_data={"caption": "A caption"},
        expert_instruction="<p>Be brief.</p>",
    )
    person = site.teach(project, images=3)
    before = snapshot(project)

    shown = askbox("connect", project.id, "--dry-run").stdout
    assert "+" in shown and "askbox_mode" in shown and "Serve tasks" in shown
    assert snapshot(project) == before

    askbox("connect", project.id)
    connected = snapshot(project)
    assert connected[2] == before[2]
    assert "Nothing to change" in askbox("connect", project.id).stdout
    assert snapshot(project) == connected

    askbox(
        "settings", project.id, "teach_objects=5", "policy=toa", "round_minutes=0.1", "grid=false"
    )
    assert status(project)["stage"] == "learning"  # the three old annotations were the teaching
    askbox("train", project.id)
    askbox("settings", project.id, "policy=soft-switch", "delta=0")
    askbox("train", project.id)
    person.submit(person.next())
    person.skip(person.next())

    # Their required tag, hidden with their own template, does not block ours.
    with open_editor(site.local, person) as editor:
        while (
            editor.served.ask.kind.is_question
            and sum(a.kind.is_question for a in project.work.answers) < 2
        ):
            editor.fill_in()
            editor.submit()
            project.sync()
    clicked = []
    while len(clicked) < 3:
        if (answer := person.submit(person.next())[0]).kind is Kind.CLICKS:
            clicked.append(answer.image)

    coco = export(project, tmp_path / "out")
    assert sorted(image["state"] for image in coco.imgs.values()) == ["boxed"] * 3 + ["clicked"] * 3
    for number, image in coco.imgs.items():
        assert Image.open(tmp_path / "out" / "images" / image["file_name"]).size == (336, 252)
        truth = shapes.objects[person.by_name[image["file_name"].split("-", 1)[1]]]
        drawn = image["state"] == "boxed"
        for written, box in zip(coco.imgToAnns[number], truth, strict=True):
            x, y, width, height = written["bbox"]
            assert coco.cats[written["category_id"]]["name"] == shapes.classes[box.label]
            assert (written["provenance"] == "drawn") == drawn
            assert [x, y, x + width, y + height] == pytest.approx(
                np.multiply(box.xyxy, [336, 252] * 2), abs=0.02 if drawn else 30
            )
    assert "partial" in {
        image["state"] for image in export(project, tmp_path / "out", "--partial").imgs.values()
    }
    _check_built_in_export(project, coco)

    askbox("settings", project.id, "policy=toa")
    askbox("train", project.id)
    answered = annotations(project)
    assert status(project)["queued"]["yes_no"] + status(project)["queued"]["class"] > 0
    assert "clicked images: 3" in askbox("disconnect", project.id).stdout
    assert (
        "removed: 0. Box tasks added for clicked images: 0"
        in askbox("disconnect", project.id).stdout
    )
    assert len(answered.keys() - annotations(project).keys()) == 1  # the skip, which is no answer
    project.reload()
    project.sync()
    for name in ("sampling", "expert_instruction", "show_instruction"):
        assert project.fields[name] == before[0][name]
    assert [each.ask.kind for each in project.work.open_tasks.values()] == [Kind.BOXES] * 3
    with open_editor(site.local, person) as editor:
        assert editor.served.ask.kind is Kind.BOXES
        assert "A caption" in editor.text
        assert "Click once" not in editor.text
        editor.screenshot("disconnected")

    askbox("connect", project.id)
    assert status(project)["settings"]["teach_objects"] == 5
    assert status(project)["answers"]["clicks"] == 3


def _check_built_in_export(project, ours):
    """Label Studio's own COCO export of our tab holds the drawn boxes, under the same class ids."""
    call = project.studio.call
    (tab,) = [
        v for v in call("GET", "dm/views/", project=project.id) if v["data"]["title"] == BOXED_TAB
    ]
    made = call(
        "POST", f"projects/{project.id}/exports/", {"task_filter_options": {"view": tab["id"]}}
    )
    archive = project.studio.send(
        "GET", f"projects/{project.id}/exports/{made['id']}/download", exportType="COCO"
    )
    theirs = json.loads(zipfile.ZipFile(io.BytesIO(archive.content)).read("result.json"))
    drawn = [each for each in ours.anns.values() if each["provenance"] == "drawn"]
    assert len(theirs["images"]) == 3
    a, b = (
        sorted([e["category_id"], *e["bbox"]] for e in each)
        for each in (theirs["annotations"], drawn)
    )
    assert np.array(a) == pytest.approx(np.array(b), abs=0.02)
