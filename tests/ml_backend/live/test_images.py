"""Images that move, come twice or are deep, against a real Label Studio."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from askbox.core.answers import Ask, Kind
from askbox.core.depth import DisplayRange
from askbox.core.errors import AskboxError
from askbox.core.images import decode, inline_image
from askbox.core.progress import silently
from askbox.datasets.reading import read_dataset
from askbox.ml_backend.service import folder
from askbox.ml_backend.service.adoption import connect
from askbox.ml_backend.service.folder_search import find_link, find_link_of_videos
from askbox.ml_backend.service.importing import import_dataset
from askbox.ml_backend.service.publish import publish
from askbox.ml_backend.service.queue import Queue, Version
from askbox.ml_backend.service.renditions import shown_data
from askbox.ml_backend.service.video_tasks import import_videos
from askbox.ml_backend.studio.fetch import fetch_image
from tests.commands import askbox
from tests.core.test_depth import encoded, scene, shades
from tests.ml_backend.live.editor import signed_in
from tests.ml_backend.live.support import annotations, exported
from tests.videos import write_video

CAPTION = '<Text name="t" value="$caption"/></View>'


def up(site, photos, chosen=None, restore=False):
    """What `askbox up` does with the folder."""
    files, given = folder.media_files(photos), (site.studio, site.environment, photos)
    link = find_link(*given, files, site.local.files, chosen, silently)
    project = folder.open_project(*given, link, ["cat"])
    site.callback(site.delete, project.id)
    return project, folder.import_new(project, link, files, silently, restore)


def imported(project, photos, **boxes):
    """Imports the named files. Each has one box, given as its x, or as its x and score."""
    files = {name: next(photos.glob(f"{name}.*")) for name in boxes}
    coco = {"categories": [{"id": 1, "name": "cat"}], "images": [], "annotations": []}
    for number, (name, box) in enumerate(boxes.items()):
        x, score = box if isinstance(box, tuple) else (box, None)
        coco["images"].append({"id": number, "file_name": files[name].name})
        placed = {"image_id": number, "category_id": 1, "bbox": [x, 5, 10, 10]}
        coco["annotations"].append({"id": number, **placed, **({"score": score} if score else {})})
    (path := photos.parent / "coco.json").write_text(json.dumps(coco))
    return import_dataset(project, read_dataset(path, images=photos), silently)


def lefts(source, out, *options):
    return {name: boxes[0][2] for name, (_, boxes) in exported(source, out, *options).items()}


def test_labels_follow_a_folder_and_its_files(site, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for shade, name in enumerate("abcd"):
        Image.fromarray(scene(shade, 200, np.uint8)).save(photos / f"{name}.png")
    project, _ = up(site, photos)
    a, b, c, d = project.tasks.urls
    done = imported(project, photos, a=1, b=2)
    assert (done.images, done.present, done.updated) == (0, 2, 2)
    site.studio.call("DELETE", f"tasks/{d}/")

    photos = photos.rename(tmp_path / "moved")
    (photos / "猫 #1").mkdir()
    for old, new in (("b", "猫 #1/e"), ("a", "b"), ("d", "f")):
        (photos / f"{old}.png").rename(photos / f"{new}.png")
    shutil.rmtree(project.folder)
    resumed, changes = up(site, photos)
    assert (resumed.id, list(resumed.tasks.urls)) == (project.id, [a, b, c])
    assert changes.deleted == ["f.png"]
    assert lefts(resumed, tmp_path / "out") == {"b.png": 1, "e.png": 2}
    assert len(up(site, photos, restore=True)[0].tasks.urls) == 4

    # As askbox 0.2.0 left it: with no record, and then with no ledger either.
    shutil.rmtree(site.local.folder / "folders")
    photos = photos.rename(tmp_path / "again")
    assert up(site, photos)[0].id == project.id
    shutil.rmtree(site.local.folder / "folders")
    shutil.rmtree(project.folder)
    with pytest.raises(AskboxError, match=f"named like.*--project {project.id} "):
        up(site, photos := photos.rename(tmp_path / "last"))
    assert len(up(site, photos, str(project.id))[0].tasks.labels) == 2
    assert up(site, shutil.copytree(photos, tmp_path / "photos"))[0].id != project.id


def test_a_videos_frames_come_once_and_keep_their_answers(site, shapes, tmp_path):
    def up_with_videos(per_second=None, restore=False):
        project, _ = up(site, photos)
        link = find_link_of_videos(
            site.studio, [video], site.local.files, str(project.id), silently
        )
        videos = folder.media_files(photos)
        return project, import_videos(project, link, videos, per_second, silently, restore)

    (photos := tmp_path / "clips").mkdir()
    pictures = [Image.open(shapes.files[image]) for image in (1, 1, 1, 2, 3, 3)]
    video = write_video(photos / "猫 #1.mp4", pictures, rate=2)
    (photos / "broken.mov").write_text("not a video")
    project, changes = up_with_videos()
    assert (changes.added, changes.near_copies) == (2, 1)
    assert "not a video" in changes.problems[photos / "broken.mov"]
    first, second = project.tasks.urls
    assert project.picture(first).size == pictures[0].size
    site.studio.call("POST", f"tasks/{first}/annotations/", {"result": []})
    site.studio.call("DELETE", f"tasks/{second}/")

    photos = photos.rename(tmp_path / "moved")
    video = (photos / video.name).rename(photos / "renamed.mp4")
    shutil.copy(video, photos / "copy.mp4")
    resumed, changes = up_with_videos(per_second=2)
    assert (resumed.id, changes.added, changes.deleted) == (project.id, 1, 1)
    resumed, changes = up_with_videos(restore=True)
    state = resumed.loop_state()
    assert (changes.added, changes.near_copies, list(state.labels)) == (1, 0, [first])
    assert (len(state.groups), len({*state.groups.values()})) == (3, 1)
    assert len(list(photos.iterdir())) == 3


def test_two_datasets_about_the_same_images(site, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for shade, name in enumerate("abc"):
        Image.fromarray(scene(shade, 200, np.uint8)).save(photos / f"{name}.png")
    project, _ = up(site, photos)
    a, b, c = project.tasks.urls

    def run(classes, **rows):
        shutil.rmtree(dataset := tmp_path / "set", ignore_errors=True)
        dataset.mkdir()
        for name, text in {"classes": classes, **rows}.items():
            (dataset / f"{name}.txt").write_text(text)
        said = askbox("import", project.id, dataset, "--images", photos).stdout
        project.reload()
        project.sync()
        labels = project.tasks.labels.items()
        return " ".join(said.split()), {
            i: ([x.label for x in e.drawn], e.unknown) for i, e in labels
        }

    box = "0 .5 .5 .2 .2"
    assert "partial" not in run("cat\nowl", a=box, b=box, c="")[0]
    said, labels = run("dog", a=box, b="")
    assert labels == {a: ([0, 1], ()), b: ([0], ()), c: ([], (1,))}
    assert "1 imported images are partial: no dataset says whether they hold dog" in said
    assert "0 got new boxes" in run("cat\nowl", a=box, b=box, c="")[0]
    assert run("owl", b=box)[1] == {a: ([0, 1], ()), b: ([0, 2], ()), c: ([], (1,))}
    assert run("dog", a="0 1.2 1.2 .1 .1")[1][a] == ([0], (1,))
    assert b not in run("cat\ndog\nowl", b=f"{box}\n0 1.2 1.2 .1 .1")[1]

    for kind in ("COCO", "YOLO", "CSV"):  # Label Studio itself takes the notes in its stride
        assert site.studio.send("GET", f"projects/{project.id}/export", exportType=kind).content
    with signed_in(site.local) as page:
        page.goto(f"{site.local.url}/projects/{project.id}/data?task={c}")
        page.wait_for_function("window.Htx?.annotationStore.selected?.objects[0].imageIsLoaded")
        assert page.evaluate("Htx.annotationStore.selected.serializeAnnotation()") == []


def test_deep_images_and_a_second_import(site, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    (photos / "a.tif").write_bytes(encoded(scene(300, 555), ".tif"))
    (photos / "b.png").write_bytes(encoded(scene(320, 400)))
    project, _ = up(site, photos)
    assert project.display_range == DisplayRange(low=300, high=555)
    for name, thing in (("c", 410), ("d", 420), ("e", 430)):
        (photos / f"{name}.tif").write_bytes(encoded(scene(310, thing), ".tif"))
    done = imported(project, photos, a=1, b=(2, 0.5), c=3, d=4, e=(5, 0.75))
    assert (done.images, done.boxes, done.predicted, done.present, done.updated) == (3, 2, 1, 2, 2)
    connect(project, None)
    a, b, c, d, e = project.tasks.urls
    assert project.tasks.labels.keys() == {a, c, d}
    assert {(x.is_imported, x.is_ground_truth) for x in project.tasks.answers} == {(True, False)}

    (edited,) = annotations(project)[d]
    edited["result"][0]["value"]["x"] = 50
    site.studio.call("PATCH", f"annotations/{edited['id']}/", {"result": edited["result"]})
    old = {"result": [], "ground_truth": True}  # as askbox 0.2.0 wrote it
    site.studio.call("DELETE", f"annotations/{annotations(project)[c][0]['id']}/")
    site.studio.call("POST", f"tasks/{c}/annotations/", old)
    done = imported(project, photos, a=11, b=(12, 0.5), c=13, d=14, e=(5, 0.75))
    assert (done.images, done.present, done.updated) == (0, 5, 3)
    assert done.problems == {
        "d.tif": f"a person has labelled it (task {d}), so it keeps those labels"
    }
    assert imported(project, photos, a=11, c=3).updated == 1

    publish(project, [Ask(Kind.BOXES, b), Ask(Kind.BOXES, e)], Version(1))
    shown = {}
    for number, ask in Queue.of(project).asks.items():
        task = site.studio.call("GET", f"tasks/{number}/")
        served = fetch_image(site.studio, number, task["data"]["image"])
        (box,) = max(task["predictions"], key=lambda each: each["id"])["result"][:1]
        shown[ask.image] = shades(decode(served)), round(box["value"]["x"] * 0.4), box["score"]
    assert shown == {b: ((20, 100), 12, 0.5), e: ((10, 130), 5, 0.75)}

    answer = site.studio.call("POST", f"tasks/{number}/annotations/", {"result": []})
    assert "a person has labelled it" in imported(project, photos, e=1).problems["e.tif"]
    site.studio.call("DELETE", f"annotations/{answer['id']}/")

    project.fields["label_config"] = project.fields["label_config"].replace("</View>", CAPTION)
    inline = shown_data(project, Ask(Kind.BOXES, b))["image"]
    assert shades(decode(inline_image(inline))) == pytest.approx((20, 100), abs=3)

    files = [tmp_path / "own.json", tmp_path / "work.json"]
    for file, number in zip(files, (project.id, project.work["id"]), strict=True):
        path = f"projects/{number}/export"
        file.write_bytes(site.studio.send("GET", path, download_all_tasks=True).content)
    assert lefts(project, tmp_path / "live") == {"a.png": 11, "c.png": 3, "d.png": 20}
    assert lefts(files, tmp_path / "json", "--images", photos)["a.png"] == 11
    for out in ("live", "json"):
        pictures = {f.stem[-1]: shades(Image.open(f)) for f in (tmp_path / out).glob("images/*")}
        assert pictures == {"a": (0, 255), "c": (10, 110), "d": (10, 120)}
