"""Classes and image files that change in mid-project."""

import shutil

from askbox.label_config.user_config import with_classes
from askbox.ml_backend.service.copying import copy_answers
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.questions.reload_guard import MESSAGE
from benchmarks.api_annotator import colleague
from tests.commands import askbox, refusal
from tests.ml_backend.live.editor import open_editor
from tests.ml_backend.live.support import annotations, exported, status


def taught(site, **options):
    """Two images boxed in the user's project, and three in the work project."""
    project = site.project(images=8, **options)
    site.teach(project, images=2)
    askbox("connect", project.id)
    site.teach(project, images=3)
    project.reload()
    project.sync()
    copy_answers(project)
    return project


def renamed(dataset, old, new):
    return {
        name: (state, sorted((new if box[0] == old else box[0], *box[1:]) for box in boxes))
        for name, (state, boxes) in dataset.items()
    }


def test_answers_follow_a_rename_and_wait_for_the_admin_where_it_is_unclear(site, tmp_path):
    project, out = taught(site), tmp_path / "out"
    before = exported(project, out)
    project.update(label_config=project.fields["label_config"].replace("circle", "disc"))
    assert exported(project, out) == renamed(before, "circle", "disc") != before
    (question,) = status(project)["class_questions"]
    assert f"askbox classes {project.id} circle=disc" in question
    assert "disc (formerly circle)" in askbox("classes", project.id, "circle=disc").stdout
    assert status(project)["class_questions"] == []
    project.reload()
    project.sync()
    copy_answers(project)
    copies = [each for (each,) in annotations(project).values() if each["import_id"]]
    assert "disc" in str(copies) and "circle" not in str(copies)
    assert 'value="disc"' in project.work["label_config"]

    # A bulk change moves no time stamp.
    change = {"project": project.id, "old_label": ["circle"], "new_label": ["square"]}
    assert site.studio.call("POST", "labels/bulk", change)["annotations_updated"]
    relabelled = exported(project, out)
    assert str(relabelled).count("square") > str(before).count("square")

    config = project.fields["label_config"].replace(
        '"square" background="#', '"block" background="#f'
    )
    project.update(label_config=config)
    assert "partial" in {state for state, _ in exported(project, out, "--partial").values()}
    assert "'square' is no longer a class" in status(project)["class_questions"][0]
    assert "no class 'brick'" in refusal("classes", project.id, "square=brick")
    askbox("classes", project.id, "square=block")
    assert exported(project, out) == renamed(relabelled, "square", "block")


def test_images_from_before_a_new_class_are_partial_until_they_come_back(site, tmp_path):
    project, out = taught(site), tmp_path / "out"
    project.update(label_config=with_classes(project.fields["label_config"], ["star"]))
    assert "nobody has looked for star" in refusal("export", project.id, "--out", out)
    person = site.teach(project, images=1)
    assert len(exported(project, out)) == 1
    askbox(
        "settings",
        project.id,
        "teach_objects=5",
        "goal=dataset",
        "policy=boxes",
        "round_minutes=60",
    )
    askbox("train", project.id)
    for _ in range(5):
        served = person.next()
        assert served.ask.boxes
        person.submit(served)
    assert [state for state, _ in exported(project, out).values()] == ["boxed"] * 6


def test_answers_stay_with_their_pixels(site, shapes, tmp_path):
    photos, out = shutil.copytree(shapes.files[1].parent, tmp_path / "photos"), tmp_path / "out"
    project = taught(site, source=photos)
    before = exported(project, out)
    theirs, other, *ours = (
        project.tasks.urls[each.image].rpartition("/")[2] for each in project.tasks.answers
    )
    (photos / theirs).rename(tmp_path / "spare")
    (photos / ours[0]).rename(photos / theirs)
    (tmp_path / "spare").rename(photos / ours[0])
    shutil.copy(shapes.files[40], photos / other)
    shutil.copy(shapes.files[41], photos / ours[1])
    askbox("sync", project.id, "--out", out)  # it keeps the old pictures, and so their labels
    assert "has changed" in askbox("sync", project.id, "--out", tmp_path / "new").stderr

    after = {theirs: before[ours[0]], ours[0]: before[theirs], ours[2]: before[ours[2]]}
    assert exported(project, out) == after
    done = askbox("export", project.id, "--out", out)
    assert done.stderr.count("its file has changed") == 2 and "Left out 2" in done.stdout

    task = next(i for i, url in project.tasks.urls.items() if url.endswith(ours[2]))
    (photos / ours[2]).rename(photos / "renamed.jpg")
    address = project.tasks.urls[task].replace(ours[2], "renamed.jpg")
    site.studio.call("PATCH", f"tasks/{task}/", {"data": {"image": address}})
    assert exported(project, out)["renamed.jpg"] == before[ours[2]]


def test_status_on_another_machine_says_what_it_cannot_know(site, tmp_path, monkeypatch):
    project = taught(site)
    here = status(project)
    monkeypatch.setenv("ASKBOX_HOME", str(tmp_path))
    there = status(project)
    assert (here["elsewhere"], sum(here["queued"].values()), there["queued"]) == (None, 3, None)
    assert "another machine" in there["elsewhere"] in askbox("status", project.id).stdout
    for name in ("answers", "images", "human_hours", "settings", "round", "work_project"):
        assert there[name] == here[name]


def test_an_open_stream_must_be_reloaded_after_a_class_is_added(site):
    project = site.project(images=4)
    askbox("connect", project.id)
    with open_editor(site.local, site.annotator(project)) as editor:
        project.update(label_config=with_classes(project.fields["label_config"], ["star"]))
        Supervisor(site.studio, site.environment, site.networks).poll()
        project.reload()
        editor.submit()
        assert MESSAGE in editor.text and MESSAGE in editor.refused_submit()
        editor.screenshot("reload")
        editor.opening(editor.page.reload)
        assert "star" in editor.text and MESSAGE not in editor.text
        editor.delete_all_regions()
        editor.submit()
    project.reload()
    project.sync()
    assert [answer.unknown for answer in project.tasks.answers] == [(3,), ()]


def test_two_annotators_give_one_copy_and_withdrawn_tasks_stay_out(site):
    project, call = site.project(images=2), site.studio.call
    askbox("connect", project.id)
    first, second = project.tasks.urls
    call("POST", f"tasks/{second}/annotations/", {"result": []})
    backend = Supervisor(site.studio, site.environment, site.networks)
    backend.poll()
    project.update(maximum_annotations=2)
    backend.poll()
    for person in (site.annotator(project), site.annotator(project, user=colleague(site.studio))):
        person.submit(person.next())
        assert person.next() is None
        assert not call("GET", f"tasks/{first}/")["is_labeled"]
        backend.poll()
    assert call("GET", f"tasks/{first}/")["is_labeled"] and len(annotations(project)[first]) == 1
