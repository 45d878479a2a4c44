"""connect, disconnect and export, on a project that a team already uses."""

import io
import zipfile

import numpy as np
import pytest
from label_studio_sdk import LabelStudio
from pycocotools.coco import COCO

import askbox as api
from askbox.core.answers import Ask, Kind
from askbox.core.boxes import corners, match
from askbox.label_config.label_stream import stream_path
from askbox.ml_backend.service.copying import copy_answers
from askbox.ml_backend.service.publish import publish
from askbox.ml_backend.service.queue import Version
from askbox.ml_backend.service.suggestions import SUGGESTED, suggestions
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.questions.shapes import read_boxes
from benchmarks.api_annotator import colleague
from tests.commands import askbox, refusal
from tests.ml_backend.live.editor import open_editor
from tests.ml_backend.live.support import annotations, download, exported, status

THEIRS = """<View>
  <Text name="caption" value="$caption"/>
  <RectangleLabels name="tag" toName="photo">
    <Label value="circle"/><Label value="square"/><Label value="triangle"/>
  </RectangleLabels>
  <Image name="photo" value="$img"/>
  <Choices name="quality" toName="photo" required="true"><Choice value="sharp"/></Choices>
</View>"""
KEPT = ("label_config", "expert_instruction", "show_instruction", "sampling", "task_number")


def snapshot(project):
    call = project.studio.call
    project.reload()
    listed = [call("GET", path, project=project.id) for path in ("dm/views/", "webhooks/")]
    projects = dict(project.studio.project_configs())
    return {name: project.fields[name] for name in KEPT}, listed, annotations(project), projects


def test_an_existing_project_from_connect_to_disconnect(site, shapes, tmp_path):
    project = site.project(
        images=16,
        config=THEIRS,
        key="img",
        extra_data={"caption": "A caption"},
        expert_instruction="<p>Be brief.</p>",
    )
    person = site.teach(project, images=2)
    before = snapshot(project)
    assert "Make a work project" in askbox("connect", project.id, "--dry-run").stdout
    assert snapshot(project) == before

    shown = askbox("connect", project.id).stdout
    connected, work = snapshot(project), status(project)["work_project"]
    assert connected[:3] == before[:3]
    assert stream_path(work) in shown
    assert "Be brief" in project.work["expert_instruction"]
    assert "Nothing to change" in askbox("connect", work).stdout
    assert snapshot(project) == connected
    client = LabelStudio(base_url=site.local.url, api_key=site.local.login.token)
    assert api.Project(client, work).status().project == project.id
    formats = site.studio.call("GET", f"projects/{work}/export/formats")
    assert not {"COCO", "YOLO"} & {each["name"] for each in formats if not each.get("disabled")}

    # A box task shows their required tag, and its answer comes along into their project.
    with open_editor(site.local, person) as editor:
        assert "A caption" in editor.text
        editor.fill_in()
        editor.page.get_by_text("sharp").click()
        editor.submit()
        person.submit(editor.served)
    askbox(
        "settings",
        work,
        "teach_objects=5",
        "policy=toa",
        "round_minutes=0.1",
        "grid=false",
        "segmenter=off",
        "mirror=false",
    )
    askbox("train", project.id)
    (copy, _) = (each for i, (each,) in annotations(project).items() if i not in before[2])
    assert (
        sum(
            item["from_name"] == "quality"
            for a in annotations(project).values()
            for item in a[0]["result"]
        )
        == 1
    )
    assert {item["type"] for item in copy["result"]} <= {"rectanglelabels", "choices"}
    person.submit(person.next())
    person.skip(person.next())

    # The questions of the old policy leave the stream.
    askbox("settings", project.id, "policy=soft-switch", "delta=0")
    askbox("train", project.id)
    assert [person.submit(person.next())[0].kind for _ in range(3)] == [Kind.CLICKS] * 3
    askbox("train", project.id)
    _check_click_predictions(project, person, shapes)

    live = exported(project, tmp_path / "live")
    assert sorted(state for state, _ in live.values()) == ["boxed"] * 4 + ["clicked"] * 3
    drawn = {name: each for name, each in live.items() if each[0] == "boxed"}
    _check_that_the_rounds_boxes_are_exported(project, tmp_path / "live")
    _check_built_in_export(project, shapes)
    for name, number in (("theirs", project.id), ("work", work)):
        (tmp_path / f"{name}.json").write_bytes(download(site.studio, number, "JSON"))
    theirs, ours, images = tmp_path / "theirs.json", tmp_path / "work.json", shapes.files[1].parent
    both = exported([ours, theirs], tmp_path / "both", "--images", images)
    assert {n: each[0] for n, each in both.items()} == {n: each[0] for n, each in live.items()}
    (config := tmp_path / "config.xml").write_text(THEIRS)
    assert exported([theirs], tmp_path / "theirs", "--images", images, "--config", config) == drawn
    alone = exported([ours], tmp_path / "work", "--images", images)
    assert sorted(state for state, _ in alone.values()) == ["boxed"] * 2 + ["clicked"] * 3
    assert all(drawn[n] == both[n] == alone.get(n, both[n]) for n in drawn)

    answered = annotations(project, work)
    assert "still to accept: 3" in askbox("disconnect", project.id).stdout
    assert "removed: 0" in askbox("disconnect", work).stdout
    assert annotations(project, work) == answered
    assert snapshot(project)[:2] == before[:2] and len(annotations(project)) == 4
    assert site.annotator(project).next(work) is None
    askbox("connect", project.id)
    assert status(project)["settings"]["teach_objects"] == 5
    assert status(project)["answers"]["clicks"] == 3


def _check_that_the_rounds_boxes_are_exported(project, folder):
    coco = COCO(folder / "annotations.json")
    shown = suggestions(project)
    assert len(shown) == 3
    for image, boxes in shown.items():
        scale = coco.imgs[image]["width"], coco.imgs[image]["height"]
        corners = np.array([each["bbox"][:2] for each in coco.imgToAnns[image]]) / scale
        assert corners == pytest.approx(np.array([box.xyxy[:2] for box in boxes]), abs=1e-4)


def _check_click_predictions(project, person, shapes):
    project.sync()
    listed = project.studio.call("GET", "predictions/", project=project.id)
    assert [each["model_version"] for each in listed] == [SUGGESTED] * 3
    for each in listed:
        truth = shapes.objects[person.by_name[project.tasks.urls[each["task"]].rpartition("/")[2]]]
        made = [box for box, _ in read_boxes(each["result"], project.interface)]
        assert None not in match(made, truth, 0.3) and len(made) == len(truth)
        assert each["score"] == pytest.approx(
            np.mean([i["score"] for i in each["result"]]), abs=0.01
        )


def _check_built_in_export(project, shapes):
    theirs = zipfile.ZipFile(io.BytesIO(download(project.studio, project.id, "YOLO")))
    classes = theirs.read("classes.txt").decode().split()
    assert sorted(classes) == ["circle", "sharp", "square", "triangle"]
    files = [name for name in theirs.namelist() if name.startswith("labels/") and ".txt" in name]
    assert len(files) == 4
    for name in files:
        truth = shapes.objects[int(name.removesuffix(".txt")[-3:])]
        rows = np.loadtxt(io.BytesIO(theirs.read(name)))
        assert [classes[int(i)] for i in rows[:, 0]] == [shapes.classes[b.label] for b in truth]
        assert rows[:, 1:3] + rows[:, 3:] / 2 == pytest.approx(corners(truth)[:, 2:], abs=0.02)


def test_copies_follow_the_work_project_until_a_person_touches_them(site, tmp_path):
    project, call = site.project(images=8), site.studio.call
    askbox("connect", project.id)
    person = site.annotator(project, user=colleague(site.studio))
    served = [person.submit(each := person.next()) and each.task for _ in range(5)]
    late = person.next()
    project.sync()
    copy_answers(project)
    images = [project.tasks.work[task].ask.image for task in (*served, late.task)]
    originals = [annotations(project, project.work["id"])[task][0] for task in served]
    copies = [annotations(project)[image][0] for image in images[:5]]
    author = person.studio.call("GET", "current-user/whoami")["id"]
    assert [each["completed_by"] for each in copies] == [author] * 5
    assert copy_answers(project) == 0

    def first_box(annotation, results):
        call(
            "PATCH", f"annotations/{annotation['id']}/", {"result": annotation["result"][:results]}
        )

    first_box(originals[0], 2)  # a box is two results there
    first_box(copies[1], 1)
    call("PATCH", f"annotations/{originals[1]['id']}/", {"result": []})
    call("DELETE", f"annotations/{originals[2]['id']}/")
    call("DELETE", f"annotations/{copies[3]['id']}/")
    call("DELETE", f"tasks/{served[4]}/")
    call("POST", f"tasks/{images[5]}/annotations/", {"result": copies[1]["result"][:1]})
    Supervisor(site.studio, site.environment, site.networks).poll()
    person.submit(late)  # its task has been closed meanwhile
    project.sync()
    copy_answers(project)

    counts = [1, 1, None, None, len(copies[4]["result"]), 1]
    theirs, ours = annotations(project), project.tasks.labels
    assert [len(theirs[i][0]["result"]) if i in theirs else None for i in images] == counts
    assert [len(ours[i].drawn) if i in ours else None for i in images] == counts
    assert {len(each) for each in theirs.values()} == {1}


def test_no_page_undoes_askbox_and_a_deleted_work_project_is_rebuilt(site, shapes, tmp_path):
    project, call = site.project(images=8), site.studio.call
    askbox("connect", project.id)
    project.reload()
    stale, work = dict(project.work), project.work["id"]
    askbox("settings", project.id, "gamma=0.7", "hard_switch=true", "teach_objects=99")
    for fields in (project.fields, stale):
        page = {name: fields[name] for name in ("label_config", "description", "title")}
        call("PATCH", f"projects/{fields['id']}/", page)
    broken = stale["label_config"].replace("centre", "corner")
    call("PATCH", f"projects/{work}/", {"label_config": broken, "sampling": "Sequential sampling"})
    backend = Supervisor(site.studio, site.environment, site.networks)
    backend.poll()
    project.reload()
    assert [project.work[name] == stale[name] for name in ("label_config", "sampling")] == [
        True
    ] * 2

    person = site.teach(project, images=2)
    project.sync()
    first, second = project.loop_state().incomplete[:2]
    box = shapes.objects[person.by_name[project.tasks.urls[second].rpartition("/")[2]]][0]
    publish(project, [Ask(Kind.CLICKS, first), Ask(Kind.YES_NO, second, (box,))], Version(1))
    for _ in range(2):
        person.submit(person.next(), seconds=5)
    backend.poll()
    project.sync()
    before, answers = status(project), project.tasks.answers
    assert (before["settings"]["gamma"], before["hard_switch"]) == (0.7, True)

    call("DELETE", f"projects/{work}/")
    backend.poll()
    assert "has been deleted" in status(project)["last_error"] == project.ledger.note("last_error")
    assert "askbox connect" in refusal("train", project.id)
    assert "with the 4 answers" in askbox("connect", project.id).stdout
    backend.poll()
    project.reload()
    project.sync()
    after = status(project)
    assert after["work_project"] not in (None, work) and after["last_error"] is None
    assert (after["settings"], project.tasks.answers) == (before["settings"], answers)
    assert len(annotations(project)) == 2 and person.next().ask.kind is Kind.BOXES
