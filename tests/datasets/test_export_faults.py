"""An export's labels are right, or it names the image that it leaves out."""

import cProfile
import hashlib
import json
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from askbox.core.progress import silently
from askbox.datasets.source import Format
from askbox.datasets.studio_json import read_export_files
from askbox.datasets.writing import Choices, NothingToExport, write_dataset
from askbox.label_config.user_config import new_config
from askbox.ml_backend.service import export as live
from tests.commands import askbox, refusal
from tests.datasets.test_exports import contents
from tests.questions.test_shapes import shape

CASES = Path(__file__).parent / "cases"
CRATE = ("crate", [20, 20, 60, 40])


def boxes_in(out):
    coco = json.loads((out / "annotations.json").read_text())
    names = {each["id"]: each["name"] for each in coco["categories"]}
    found = {image["id"]: [] for image in coco["images"]}
    for each in coco["annotations"]:
        found[each["image_id"]].append((names[each["category_id"]], each["bbox"]))
    return found


def export_case(name, out, *options, command=askbox):
    case = CASES / name
    return command("export", case / "export.json", "--out", out, *options)


@pytest.mark.parametrize(
    ("name", "boxes", "warnings"),
    [
        (
            "boxes-off-the-image",
            {1: [CRATE]},
            ["Task 2: box r1 lies outside", "Task 3: box r2 reaches far outside"],
        ),
        (
            "missing-coordinate",
            {1: [CRATE]},
            ["Task 2: box r2 has no x", "Task 3: box r1 has no x"],
        ),
        ("storage-proxy-address", {1: [CRATE], 2: [CRATE]}, []),
        ("two-labels-on-a-box", {n: [CRATE, ("dented", CRATE[1])] for n in (1, 2)}, []),
        ("uploaded-names", {n: [CRATE] for n in (1, 2, 3)}, []),
    ],
)
def test_files_as_people_have_them(tmp_path, name, boxes, warnings):
    done = export_case(name, tmp_path, "--images", CASES / name / "photos")
    assert boxes_in(tmp_path) == boxes
    assert len(done.stderr.splitlines()) == len(warnings)
    assert all(warning in done.stderr for warning in warnings)
    assert ("Left out 2 images" in done.stdout) == bool(warnings)


def test_an_upload_in_a_bucket_keeps_its_name(tmp_path):
    export_case("storage-proxy-address", tmp_path)
    images = json.loads((tmp_path / "annotations.json").read_text())["images"]
    assert [each["file_name"] for each in images] == ["0a1b2c3d-a.png", "1a1b2c3d-b.png"]


@pytest.mark.parametrize("options", [(), ("--config", CASES / "image-list" / "config.xml")])
def test_a_list_of_images_is_refused(tmp_path, options):
    line = export_case("image-list", tmp_path, *options, command=refusal)
    assert "Lists of images are not supported" in line


@pytest.fixture
def source(tmp_path):
    """Makes a source with a task for each result; None is a task with no annotation."""
    (tmp_path / "photos").mkdir()
    (tmp_path / "config.xml").write_text(new_config(["cat", "dog"]))

    def make(*results, config=tmp_path / "config.xml"):
        tasks = []
        for number, result in enumerate(results, start=1):
            if not (file := tmp_path / "photos" / f"{number}.jpg").exists():
                Image.new("RGB", (200, 100)).save(file)
            annotations = [] if result is None else [{"result": result}]
            tasks.append({"id": number, "data": {"image": file.name}, "annotations": annotations})
        (tmp_path / "tasks.json").write_text(json.dumps(tasks))
        return read_export_files([tmp_path / "tasks.json"], tmp_path / "photos", config)

    return make


CAT = [shape("rectangle", "cat", tag="label")]


@pytest.mark.parametrize("options", [{}, {"config": None}])
def test_no_marked_image_becomes_a_negative(source, tmp_path, options):
    known = [[shape(kind, "cat")] for kind in ("rectangle", "polygon", "ellipse")]
    unusable = [[shape("polygon", "lake")], [shape("brush", "cat")], [shape("keypoint", "cat")]]
    elsewhere = [shape("polygon", "cat", on="another image")]
    found = source(CAT, *known, *unusable, elsewhere, **options)
    done = write_dataset(found, tmp_path / "out", Choices())
    cat = [("cat", [20, 20, 80, 40])]
    assert boxes_in(tmp_path / "out") == {1: cat, 2: cat, 3: cat, 4: cat, 8: []}
    assert (done.left_out, list(done.problems)) == (3, [5, 6, 7])


def test_a_file_of_polygons_needs_no_config(source, tmp_path):
    write_dataset(source([shape("polygon", "lake")], config=None), tmp_path / "out", Choices())
    assert boxes_in(tmp_path / "out") == {1: [("lake", [20, 20, 80, 40])]}


@pytest.mark.parametrize(
    ("result", "reread", "message"),
    [
        (None, True, "no image is labelled yet"),
        ([shape("brush", "cat")], True, "None of the 1 labelled images.*Task 1: mask r1"),
        ([shape("brush", "cat")], False, "None of the 1 labelled images"),
    ],
)
def test_an_export_of_nothing_fails_and_keeps_the_last_one(
    source, tmp_path, result, reread, message
):
    write_dataset(source(CAT), tmp_path / "out", Choices())
    before = contents(tmp_path / "out")
    with pytest.raises(NothingToExport, match=message):
        write_dataset(source(result), tmp_path / "out", Choices(reread=reread))
    assert contents(tmp_path / "out") == before


def test_a_watch_waits_for_labels_and_follows_the_last_deletion(source, tmp_path, monkeypatch):
    steps = enumerate([None, None, CAT, None])

    def source_of(project):
        project.revision, result = next(steps)
        return source(result)

    monkeypatch.setattr(live, "source_of", source_of)
    project = SimpleNamespace(interface=None, environment=SimpleNamespace(askbox_poll_seconds=0))
    out = tmp_path / "out"
    syncs = live.follow(project, out, Choices(reread=False), silently, threading.Event())
    assert (next(syncs).images, project.revision) == (1, 2)
    assert (next(syncs).images, boxes_in(out)) == (0, {})


def scan_like_ultralytics(out):
    """The labels that it would train on. It trusts its cache while paths and sizes are the same."""
    images, labels = sorted(out.glob("images/train/*.jpg")), sorted(out.glob("labels/train/*"))

    def key():
        files = labels + images
        return hashlib.sha256(f"{sum(f.stat().st_size for f in files)}{files}".encode()).hexdigest()

    cache = out / "labels" / "train.cache"
    if not cache.exists() or json.loads(cache.read_text())[0] != key():
        for file in images:
            if not file.read_bytes().endswith(b"\xff\xd9"):
                Image.open(file).copy().save(file, subsampling=0, quality=100)
        cache.write_text(json.dumps([key(), [file.read_text() for file in labels]]))
    return json.loads(cache.read_text())[1]


def test_training_and_syncing_can_take_turns(source, tmp_path):
    out, choices, photo = tmp_path / "out", Choices(Format.YOLO, reread=False), "photos/1.jpg"
    Image.effect_noise((200, 100), 50).save(tmp_path / photo)
    with (tmp_path / photo).open("ab") as file:
        file.write(b"what a phone appends")
    write_dataset(source(CAT), out, choices)
    assert scan_like_ultralytics(out)[0].startswith("0 ")
    assert np.array_equal(Image.open(out / "images/train/1-1.jpg"), Image.open(tmp_path / photo))
    assert write_dataset(source(CAT), out, choices).written == 0
    assert (out / "labels" / "train.cache").exists()
    write_dataset(source([shape("rectangle", "dog", tag="label")]), out, choices)
    assert scan_like_ultralytics(out)[0].startswith("1 ")

    (out / "images/train/1-1.npy").write_text("its decoded copy")
    Image.new("RGB", (200, 100)).save(tmp_path / photo)
    write_dataset(source(CAT), out, Choices(Format.YOLO))
    assert not (out / "images/train/1-1.npy").exists()


@pytest.mark.parametrize("form", list(Format))
def test_an_export_takes_linear_work(source, tmp_path, form):
    def calls(count):
        source(*[CAT] * count)
        with cProfile.Profile() as profile:
            found = read_export_files([tmp_path / "tasks.json"], tmp_path / "photos")
            assert write_dataset(found, tmp_path / str(count), Choices(form)).images == count
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # the first run also loads modules
    few, more, most = map(calls, (20, 60, 100))
    assert most - more == pytest.approx(more - few, rel=0.02)
