"""`askbox export` from Label Studio's JSON, read back by other people's code."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import supervision
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from torchvision.datasets import VOCDetection

from askbox.core.answers import Ask, Box, Kind, Provenance
from askbox.core.errors import AskboxError
from askbox.core.images import content_digest
from askbox.core.labels import ImageLabels
from askbox.datasets.merging import filled
from askbox.datasets.source import Format, LabelledImage, file_stem
from askbox.datasets.studio_json import read_export_files
from askbox.datasets.writing import Choices, write_dataset
from askbox.label_config.user_config import new_config
from askbox.questions.clicks import POINT_LABEL
from askbox.questions.yes_no import YES_NO
from tests.commands import askbox, refusal
from tests.label_config.examples import (
    CLICK_MODE,
    XYXY,
    annotation,
    choice,
    question,
    work_box,
    work_task,
)

ODD = 'no: "猫" & <dog>'
PIXELS = [20, 20, 100, 60]
REAL = Path(__file__).parents[3] / "shared" / "label-studio" / "exports"


def box(label, kind="rectanglelabels", **fields):
    value = {"x": 10, "y": 20, "width": 40, "height": 40, **({kind: [label]} if label else {})}
    size = {"original_width": 200, "original_height": 100}
    return {"type": kind, "from_name": "tag", "to_name": "photo", "value": value, **size, **fields}


def task(number, *annotations, name=None, key="image"):
    data = {key: name or f"/{number}.jpg", "caption": "text"}
    return {"id": number, "data": data, "annotations": list(annotations)}


TASKS = [
    task(1, annotation(box("dog"), box(ODD)), name="/data/local-files/?d=x/a/same%20name.jpg"),
    task(2, annotation(box("dog")), name="s3://bucket/b/same name.jpg"),
    task(3, annotation(), name="/data/upload/4/0a1b2c3d-3.jpg"),
    task(4, annotation(was_cancelled=True)),
    task(5),
    task(6),
    question(7, Kind.YES_NO, annotation(choice(YES_NO, "Yes")), source=6),
]


@pytest.fixture
def export(tmp_path):
    images = tmp_path / "photos"
    for shade, name in enumerate(["a/same name", "b/same name", "3", "4", "5", "6"]):
        (images / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100), (40 * shade,) * 3).save(images / f"{name}.jpg")

    def run(*options, tasks=TASKS, out="out", command=askbox, encoding="utf-8"):
        text = json.dumps(tasks, indent=1, ensure_ascii=False)
        (tmp_path / "tasks.json").write_text(text, encoding, newline="\r\n")
        arguments = tmp_path / "tasks.json", "--images", images, "--out", tmp_path / out
        return command("export", *arguments, *options)

    return run


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and ".askbox" not in p.parts)
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in files}


def test_pycocotools_reads_coco(export, tmp_path):
    export("--format", "coco", "--partial")
    coco = COCO(tmp_path / "out" / "annotations.json")
    assert {i: (each["file_name"], each["state"]) for i, each in coco.imgs.items()} == {
        1: ("1-same_name.jpg", "boxed"),
        2: ("2-same_name.jpg", "boxed"),
        3: ("3-3.jpg", "empty"),
        6: ("6-6.jpg", "partial"),
    }
    assert [
        (a["image_id"], coco.cats[a["category_id"]]["name"], a["bbox"], a["provenance"])
        for a in coco.anns.values()
    ] == [
        (1, "dog", [20, 20, 80, 40], "drawn"),
        (1, ODD, [20, 20, 80, 40], "drawn"),
        (2, "dog", [20, 20, 80, 40], "drawn"),
        (6, "dog", [20, 20, 80, 40], "confirmed"),
    ]
    written = contents(tmp_path / "out")
    for number, folder in ((1, "a"), (2, "b")):
        original = tmp_path / "photos" / folder / "same name.jpg"
        assert written[f"images/{number}-same_name.jpg"] == original.read_bytes()


def test_supervision_reads_yolo_under_the_configs_categories(export, tmp_path):
    config = new_config(["dog", "unused", ODD]).replace('value="dog"', 'value="dog" category="7"')
    (tmp_path / "config.xml").write_text(config.replace('"label"', '"tag"'), "utf-8-sig")
    export("--format", "YOLO", "--val", 0, "--config", tmp_path / "config.xml")
    paths = (str(tmp_path / "out" / name) for name in ("images", "labels", "data.yaml"))
    dataset = supervision.DetectionDataset.from_yolo(*paths)
    assert dataset.classes == [ODD, "unused", "dog"]
    found = [dataset.annotations[path] for path in sorted(dataset.image_paths)]
    assert [each.class_id.tolist() if len(each) else [] for each in found] == [[2, 0], [2], []]
    assert found[1].xyxy[0] == pytest.approx(PIXELS, abs=0.01)


def test_torchvision_reads_voc_whatever_the_images_were(export, tmp_path):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    Image.new("I;16", (200, 100)).save(tmp_path / "photos" / "3.jpg", "PNG")
    Image.new("CMYK", (100, 200)).save(tmp_path / "photos" / "a" / "same name.jpg", exif=turned)
    export("--format", "voc", out="VOCdevkit/VOC2012")
    dataset = list(VOCDetection(tmp_path, image_set="train"))
    assert [image.size for image, _ in dataset] == [(200, 100)] * 3
    objects = [target["annotation"]["object"] for _, target in dataset]
    assert [[each["name"] for each in own] for own in objects] == [["dog", ODD], ["dog"], []]
    assert objects[1][0]["bndbox"] == {"xmin": "21", "ymin": "21", "xmax": "100", "ymax": "60"}


def test_ordinary_variations_give_the_same_dataset(export, tmp_path):
    export(tasks=TASKS[1:3])
    other_tools = [
        {"type": "choices", "from_name": "weather", "value": {"choices": ["rain"]}},
        {"type": "keypointlabels", "value": {"x": 1, "y": 2, "keypointlabels": ["eye"]}},
        {"type": "relation", "from_id": "a", "to_id": "b"},
        box("note", "textarea", id="a", from_name="remark"),
    ]
    separate = box(None, "rectangle", id="a", from_name="r"), box("dog", "labels", id="a")
    person = {"id": 3, "email": "someone@example.com"}
    varied = [
        task(3, annotation(other_tools[0]), name=TASKS[2]["data"]["image"], key="画像"),
        task(2, annotation(*separate, *other_tools, completed_by=person), key="画像"),
    ]
    varied[1]["data"]["画像"] = "https://example.com/B/same%20name.jpg?signature=1"
    export(tasks=varied, out="varied", encoding="utf-8-sig")
    assert contents(tmp_path / "varied") == contents(tmp_path / "out")


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([{"id": 1, "image": "/1.jpg", "label": []}], "JSON-MIN.* choose the export type JSON"),
        ({"images": [], "annotations": []}, "is a COCO file"),
        ([], "holds no task"),
        ([task(1, annotation())], "no labelled rectangle"),
        ([task(1, annotation(box("dog")), name="/\udce9.jpg")], r"half of .* '/\\udce9.jpg'"),
        ([task(1, annotation(box("dog\ud83d")))], "half of a Unicode character in 'dog"),
        ([task(1, {"result": 5})], "0.annotations.0.result"),
        ([{**TASKS[0], "data": {"a": "1.jpg", "b": "2.jpg"}}], "under a or b. Add --config"),
    ],
)
def test_an_unusable_file_is_refused_by_name(tmp_path, tasks, message):
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    with pytest.raises(AskboxError, match=message):
        read_export_files([tmp_path / "tasks.json"])


def test_a_box_with_no_label_and_a_missing_image_are_reported(export, tmp_path):
    tasks = [TASKS[1], task(4, annotation(box("dog"), box(None))), task(9, annotation(box("dog")))]
    warnings = export(tasks=tasks).stderr
    assert "Task 4: an object has none of" in warnings and "Task 9: image skipped" in warnings
    assert list(COCO(tmp_path / "out" / "annotations.json").imgs) == [2]


def test_no_image_stands_in_for_another_and_a_lost_one_keeps_its_copy(export, tmp_path):
    export()
    before = contents(tmp_path / "out")
    (tmp_path / "photos" / "b" / "same name.jpg").unlink()
    assert "Task 2: the earlier copy" in export().stderr
    assert contents(tmp_path / "out") == before
    assert "Task 2: image skipped" in export(out="fresh").stderr
    (tmp_path / "config.xml").write_text(new_config(["dog"]))
    assert "calls its tag 'label'" in export("--config", tmp_path / "config.xml", command=refusal)


def test_a_namesake_from_another_days_folder_is_not_used(export, tmp_path):
    (tmp_path / "photos" / "a").rename(tmp_path / "photos" / "day2")
    (tmp_path / "photos" / "b" / "same name.jpg").unlink()
    lost = task(1, annotation(box("dog")), name="s3://bucket/day1/same name.jpg")
    assert "Task 1: image skipped" in export(tasks=[lost, task(4, annotation(box("dog")))]).stderr


@pytest.mark.skipif(not REAL.is_dir(), reason="other people's exports are not part of askbox")
@pytest.mark.parametrize("name", ["rect-full", "rect-rotated-full"])
def test_real_exports(name, tmp_path):
    done = askbox("export", REAL / f"{name}.json", "--out", tmp_path)
    coco, tasks = (
        COCO(tmp_path / "annotations.json"),
        json.loads((REAL / f"{name}.json").read_text()),
    )
    boxed = {t["id"]: t["annotations"][-1]["result"] for t in tasks}
    assert {i: len(coco.imgToAnns[i]) for i in coco.imgs} == {i: len(r) for i, r in boxed.items()}
    assert not done.stderr
    for image, results in boxed.items():
        for written, item in zip(coco.imgToAnns[image], results, strict=True):
            size = np.array([item["original_width"], item["original_height"]])
            x, y, w, h = (item["value"][key] / 100 for key in ("x", "y", "width", "height"))
            sides = np.array([0, w * size[0], 1j * h * size[1], w * size[0] + 1j * h * size[1]])
            turned = sides * np.exp(1j * np.radians(item["value"]["rotation"]))
            points = (np.c_[turned.real, turned.imag] + size * (x, y)).clip(0, size)
            assert written["bbox"] == pytest.approx([*points.min(0), *np.ptp(points, 0)], abs=0.02)


@pytest.mark.parametrize("form", list(Format))
def test_a_folder_follows_its_source_and_keeps_other_files(export, tmp_path, form):
    export("--format", form, "--val", 0)
    (folder,) = {path.parent for path in (tmp_path / "out").rglob("*.jpg")}
    (folder / "mine.jpg").write_text("mine")
    assert "written: 0, removed: 0" in export("--format", form, "--val", 0).stdout
    edited = [task(2, annotation(box(ODD), box("dog")), name="/b/same name.jpg"), *TASKS[2:]]
    export("--format", form, "--val", 0, tasks=edited)
    export("--format", form, "--val", 0, tasks=edited, out="fresh")
    mine = {f"{folder.name}/mine.jpg": b"mine"}
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh") | mine


def test_an_edited_file_or_another_dataset_stops_an_export(export, tmp_path):
    export("--format", "yolo")
    (tmp_path / "out" / "labels" / "val" / "2-same_name.txt").write_text("0 0.5 0.5 1 1")
    before = contents(tmp_path / "out")
    assert "was edited" in export("--format", "yolo", "--partial", command=refusal)
    assert "holds a yolo export" in export("--format", "voc", command=refusal)
    assert contents(tmp_path / "out") == before
    export("--format", "yolo", tasks=[TASKS[0]])
    assert (tmp_path / "out" / "labels" / "val" / "2-same_name.txt").exists()


def test_an_interruption_at_any_rename_leaves_a_valid_dataset(export, tmp_path, monkeypatch):
    export("--format", "yolo", tasks=[TASKS[0], TASKS[2]], out="old")
    export("--format", "yolo", "--partial", tasks=TASKS[1:], out="new")
    source = read_export_files([tmp_path / "tasks.json"], tmp_path / "photos")
    choices, rename = Choices(Format.YOLO, partial=True, reread=False), Path.replace
    for allowed in range(100):
        out, budget = (
            shutil.copytree(tmp_path / "old", tmp_path / str(allowed)),
            iter(range(allowed)),
        )
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", lambda a, b, n=budget: (next(n), rename(a, b)))
            try:
                write_dataset(source, out, choices)
                break
            except StopIteration, RuntimeError:
                pass
        images = (path.relative_to(out / "images") for path in out.glob("images/*/*"))
        assert all((out / "labels" / path.with_suffix(".txt")).exists() for path in images)
        write_dataset(source, out, choices)
        assert contents(out) == contents(tmp_path / "new")
    assert 10 < allowed < 99


def test_a_sync_resumes_without_fetching_an_image_twice(export, tmp_path):
    export(out="whole")
    source = read_export_files([tmp_path / "tasks.json"], tmp_path / "photos")
    fetched, read = [], source.images.read
    source.images.read = lambda image: fetched.append(image) or read(image)

    def interrupted(items, _):
        yield from items[:2]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_dataset(source, tmp_path / "out", Choices(reread=False), interrupted)
    assert contents(tmp_path / "out") == {}
    for _ in range(2):
        write_dataset(source, tmp_path / "out", Choices(reread=False))
    assert (fetched, contents(tmp_path / "out")) == ([1, 2, 3], contents(tmp_path / "whole"))


def test_clicks_and_untouched_images_get_boxes_from_a_model(shapes, tmp_path, short_training):
    def drawn(image):
        for each in shapes.objects[image]:
            x0, y0, x1, y1 = np.multiply(each.xyxy, 100)
            value = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0}
            yield box(
                None,
                value={**value, "rectanglelabels": [shapes.classes[each.label]]},
                original_width=336,
                original_height=252,
            )

    x0, y0, x1, y1 = (first := shapes.objects[7][0]).xyxy
    value = {"x": 50 * (x0 + x1), "y": 50 * (y0 + y1), "labels": [shapes.classes[first.label]]}
    answers = {i: [annotation(*drawn(i))] for i in (1, 2, 3, 4)} | {8: []}
    answers[7] = [annotation(*CLICK_MODE, {"from_name": POINT_LABEL, "value": value})]
    tasks = [task(i, *each, name=shapes.files[i].name) for i, each in answers.items()]
    tasks.append(work_task(9, Ask(Kind.BOXES, 7)))
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    images, out = shutil.copytree(shapes.files[1].parent, tmp_path / "in"), tmp_path / "out"
    askbox("export", tmp_path / "tasks.json", "--images", images, "--out", out, "--fill")
    coco = COCO(out / "annotations.json")
    assert [coco.imgs[i]["state"] for i in (1, 7, 8)] == ["boxed", "clicked", "predicted"]
    origins = [{each["provenance"] for each in coco.imgToAnns[i]} for i in (1, 7, 8)]
    assert origins == [{"drawn"}, {"click"}, {"predicted"}]

    shutil.copy(shapes.files[1], images / shapes.files[8].name)  # new pixels at the same address
    write_dataset(read_export_files([tmp_path / "tasks.json"], images), out, Choices(fill=True))
    coco = COCO(out / "annotations.json")
    before, now = (np.array([each["bbox"] for each in coco.imgToAnns[i]]) for i in (1, 8))
    assert np.abs(before[:, None] - now).max(2).min(1).max() < 12


def test_an_accepted_box_is_confirmed_and_a_moved_one_is_drawn(export, tmp_path):
    shapes = [box("dog", origin=each) for each in ("prediction", "prediction-changed", "manual")]
    for index, shape in enumerate(shapes):
        shape["value"]["x"] = 20 * index
    export(tasks=[task(4, annotation(*shapes))])
    written = COCO(tmp_path / "out" / "annotations.json").imgToAnns[4]
    assert [each["provenance"] for each in written] == ["confirmed", "drawn", "drawn"]


def test_filling_in_never_overrules_a_person():
    mine, elsewhere, third = Box(XYXY, 0), Box((0.6, 0.6, 1, 1), 0), Box((0.6, 0, 1, 0.3), 0)
    image = LabelledImage(1, "partial", [(mine, Provenance.CONFIRMED)])
    predicted = [replace(mine, label=1), elsewhere, third]
    result = filled(image, predicted, ImageLabels(denied=[elsewhere, replace(third, label=1)]))
    assert result.boxes == [*image.boxes, (third, Provenance.PREDICTED)]


@pytest.mark.parametrize(
    ("url", "stem"),
    [
        ("/data/local-files/?d=a/b/%E7%8C%AB%201.JPG", "5-猫_1"),
        ("https://example.com/a/..%2F..%2Fx.png?signature=1", "5-x"),
        ("s3://bucket/a\\b:c.png", "5-b_c"),
        ("data:image/png;base64,AA/A", "5"),
    ],
)
def test_exported_file_names(url, stem):
    assert file_stem(5, url) == stem


def test_a_work_projects_file_finds_the_pictures_that_were_labelled(export, tmp_path):
    photos = tmp_path / "photos"
    labelled = {i: (photos / f"{i}.jpg").read_bytes() for i in (3, 4)}
    tasks = [
        work_task(
            10 + i, Ask(Kind.BOXES, i), annotation(*work_box(0)), digest=content_digest(content)
        )
        for i, content in labelled.items()
    ]
    (photos / "3.jpg").rename(photos / "renamed.jpg")
    for name in ("3.jpg", "4.jpg"):
        shutil.copy(photos / "5.jpg", photos / name)
    assert "4.jpg is not the file that was labelled" in export(tasks=tasks).stderr
    written = contents(tmp_path / "out")
    assert (set(written), written["images/3-3.jpg"]) == (
        {"annotations.json", "images/3-3.jpg"},
        labelled[3],
    )


def test_a_picture_from_0_2_0_stays_while_its_file_is_out_of_reach(export, tmp_path):
    export()
    manifest, before = tmp_path / "out" / ".askbox" / "manifest.json", contents(tmp_path / "out")
    manifest.write_text(re.sub(r',"source":"\w+","display_range":null', "", manifest.read_text()))
    assert '"source"' not in manifest.read_text()
    (tmp_path / "photos" / "3.jpg").unlink()
    source = read_export_files([tmp_path / "tasks.json"], tmp_path / "photos")
    write_dataset(replace(source, digests={3: "a digest"}), tmp_path / "out", Choices(reread=False))
    assert contents(tmp_path / "out") == before


def test_a_picture_of_another_shape_than_its_labels_is_left_out(export, tmp_path):
    Image.new("RGB", (100, 200)).save(tmp_path / "photos" / "b" / "same name.jpg")
    assert "Task 2: image skipped: its sides are 100 and 200" in export().stderr
