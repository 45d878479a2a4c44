"""`--val`: a split that never leaks or changes, in layouts that other people's code reads."""

import io
import json
import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import supervision
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from pycocotools.coco import COCO
from torchvision.datasets import VOCDetection

from askbox.datasets.near_copies import SIDE, ThumbnailIndex, thumbnail
from askbox.datasets.reading import read_dataset
from askbox.datasets.scoring import evaluate
from askbox.datasets.source import Format, Side
from askbox.datasets.split import Candidate, SplitRecord
from askbox.datasets.studio_json import read_export_files
from askbox.datasets.writing import Choices, write_dataset
from askbox.label_config.pool import group_in
from tests.commands import askbox, refusal
from tests.datasets.test_exports import PIXELS, box, contents, task
from tests.datasets.test_scoring import Scripted
from tests.label_config.examples import annotation
from tests.released import run_old_askbox

OBJECTS = [(0.1, 0.1, 0.2, 0.2)]
NEIGHBOURS = 20  # grey levels: one step makes a near-copy, and two do not


def candidate(file, group, is_drawn=True):
    return Candidate(str(file), group, bytes([NEIGHBOURS * file]) * SIDE**2, OBJECTS, is_drawn)


IMAGES = st.lists(
    st.builds(candidate, st.integers(0, 12), st.sampled_from([None, None, *"abc"]), st.booleans()),
    max_size=12,
)


@given(st.lists(IMAGES, max_size=4))
def test_through_any_changes_no_image_moves_and_nothing_leaks(exports):
    record, sides = SplitRecord(share=0.4), {}
    for images in exports:
        record = SplitRecord.model_validate_json(record.model_dump_json())
        written = [pair for pair in zip(images, record.assign(images), strict=True) if pair[1]]
        for image, side in written:
            assert sides.setdefault(int(image.key), side) is side
            assert image.is_drawn or side is Side.TRAIN
        for (a, one), (b, other) in combinations(written, 2):
            assert one is other or a.group is None or a.group != b.group
    assert all(sides.get(file + 1, side) is side for file, side in sides.items())


@given(st.lists(st.integers(0, 12), unique=True), st.data())
def test_a_grown_project_repeats_its_split_without_a_record(files, data):
    groups = st.sampled_from([None, *"abc"])
    images = [candidate(file, data.draw(groups), data.draw(st.booleans())) for file in files]
    count = data.draw(st.integers(0, len(images)))
    earlier = SplitRecord(share=0.4).assign(images[:count])
    assert SplitRecord(share=0.4).assign(images)[:count] == earlier


def test_the_share_is_met_and_two_images_or_groups_are_enough():
    images = [Candidate(str(number), None, b"", OBJECTS, True) for number in range(2000)]
    sides = SplitRecord(share=0.2).assign(images)
    assert sides[:2] == [Side.TRAIN, Side.VAL]
    assert sides.count(Side.VAL) / len(sides) == pytest.approx(0.2, abs=0.02)
    frames = [replace(each, group=name) for each, name in zip(images, "aabab", strict=False)]
    assert "".join(side[0] for side in SplitRecord(share=0.01).assign(frames)) == "ttvtv"


def test_a_fixed_cameras_images_are_tied_only_where_their_objects_are_the_same():
    def still(key, places, is_drawn=True):
        objects = [(x / 100, 0.5, (x + 1) / 100, 0.51) for x in places]
        return Candidate(str(key), None, bytes(SIDE**2), objects, is_drawn)

    record = SplitRecord(share=0.3)
    stills = [still(n, [0, 2 * n, 2 * n + 1]) for n in range(1, 41)]  # one object never moves
    sides = record.assign(stills)
    assert None not in sides and 5 < sides.count(Side.VAL) < 20
    again = [replace(each, key=f"{each.key} again") for each in stills]
    assert record.assign(again) == sides
    assert record.assign([still("a part of the second", [4], is_drawn=False)]) == [None]


def test_a_group_has_one_name_however_it_was_saved():
    names = ["Cam  7", " cam 7\r", 7, 7.0, "7", 0, "", " ", None]
    found = [group_in({"askbox_group": name}) for name in names]
    assert found == ["cam 7", "cam 7", "7", "7", "7", "0", None, None, None]


def jpeg(picture, quality=90):
    picture.save(content := io.BytesIO(), "JPEG", quality=quality)
    return content.getvalue()


def test_resized_and_darkened_copies_are_near_and_other_images_are_not(shapes):
    index = ThumbnailIndex([b"", *(thumbnail(shapes.read(image)) for image in range(1, 21))])
    for image in range(1, 21):
        picture = Image.open(shapes.files[image])
        for copy in (picture.reduce(2), ImageEnhance.Brightness(picture).enhance(0.8)):
            assert index.near(thumbnail(jpeg(copy, 50))) == [image]
    assert index.near(thumbnail(jpeg(Image.new("RGB", (9, 9))))) == []


def labelled(number, *shapes, group=None):
    given = annotation(*(shapes or [box("dog")]))
    given |= {"id": number, "updated_at": f"2026-01-01T00:00:{number:02}.000000Z"}
    made = task(number, given)
    made["data"] |= {} if group is None else {"askbox_group": group}
    return made


@pytest.fixture
def project(tmp_path):
    """Writes a project's JSON export, and gives the arguments that name it."""
    (photos := tmp_path / "photos").mkdir()
    for number in range(1, 21):
        cells = np.random.default_rng(number).integers(256, size=(4, 8, 3), dtype=np.uint8)
        Image.fromarray(cells).resize((200, 100)).save(photos / f"{number}.jpg")

    def arguments(tasks):
        (tmp_path / "tasks.json").write_text(json.dumps(tasks))
        return tmp_path / "tasks.json", "--images", photos

    return arguments


def yolo_sides(out):
    return {int(path.name.split("-")[0]): path.parent.name for path in out.glob("images/*/*")}


def read_side(form, out, side):
    """Each image's first box, by its name's stem."""
    if form is Format.COCO:
        coco = COCO(out / "annotations" / f"instances_{side}.json")
        assert all((out / "images" / each["file_name"]).exists() for each in coco.imgs.values())
        boxes = {e["file_name"]: coco.imgToAnns[i][0]["bbox"] for i, e in coco.imgs.items()}
        return {name: [x, y, x + w, y + h] for name, (x, y, w, h) in boxes.items()}
    if form is Format.YOLO:
        images = out / yaml.safe_load((out / "data.yaml").read_text())[side]
        paths = images, out / "labels" / side, out / "data.yaml"
        found = supervision.DetectionDataset.from_yolo(*map(str, paths)).annotations
        return {
            path.rpartition("/")[2]: each.xyxy[0].round().tolist() for path, each in found.items()
        }
    targets = (each["annotation"] for _, each in VOCDetection(out.parents[1], image_set=side))
    boxes = {each["filename"]: map(int, each["object"][0]["bndbox"].values()) for each in targets}
    return {name: [x0 - 1, y0 - 1, x1, y1] for name, (x0, y0, x1, y1) in boxes.items()}


def test_every_format_has_the_same_split_and_imports_whole(project, tmp_path):
    source, splits = project([labelled(number) for number in range(1, 13)]), []
    for form in Format:
        out = tmp_path / form / "VOCdevkit" / "VOC2012"
        done = askbox("export", *source, "--format", form, "--val", 0.3, "--out", out)
        train, val = (read_side(form, out, side) for side in ("train", "val"))
        assert f"Training: {len(train)} images. Validation: {len(val)}." in done.stdout
        assert train and val and [*train.values(), *val.values()] == [PIXELS] * 12
        splits.append((sorted(train), sorted(val)))
        scored = evaluate(Scripted({}, ["dog"]), out)
        assert (scored.split, scored.images, scored.notices) == ("val", len(val), [])
        back = read_dataset(out)
        assert sorted(item.file.name for item in back.items) == sorted({*train, *val})
        assert not back.problems and all(len(item.boxes) == 1 for item in back.items)
    assert splits[0] == splits[1] == splits[2]


def test_groups_and_copies_that_come_later_follow_their_images(project, tmp_path):
    def export(tasks):
        askbox("export", *project(tasks), "--format", "yolo", "--out", tmp_path / "out")
        return yolo_sides(tmp_path / "out")

    photos = tmp_path / "photos"
    assert export([labelled(1, group="a"), labelled(2, group="b")]) == {1: "train", 2: "val"}
    shutil.copy(photos / "2.jpg", photos / "3.jpg")
    for number in (4, 5):
        (photos / f"{number}.jpg").write_bytes(jpeg(Image.open(photos / "2.jpg"), 10 * number))
    later = [labelled(3), labelled(4), labelled(5, group="a"), labelled(6, group="B ")]
    sides = export([*later, labelled(7, group="a")])  # the first two are deleted
    assert sides == {3: "val", 4: "val", 6: "val", 7: "train"}


def test_a_single_video_is_split_in_stretches_that_stay(project, tmp_path):
    def export(tasks):
        done = askbox("export", *project(tasks), "--format", "yolo", "--out", tmp_path / "out")
        assert "'clip' was the whole project" in done.stderr
        return yolo_sides(tmp_path / "out")

    frames = [labelled(number, group="clip") for number in range(1, 21)]
    waiting = [{**each, "annotations": []} for each in frames]
    assert export([frames[0], *waiting[1:8], frames[8], *waiting[9:]]) == {1: "train", 9: "val"}
    sides = export([*frames[:-2], labelled(19, group="b"), labelled(20, group="b")])
    assert sides[9] == "val" and all(sides[n] == sides[n + 1] for n in range(1, 21, 2))


@pytest.mark.parametrize("form", Format)
def test_an_export_tells_its_reader_which_boxes_a_model_made(project, tmp_path, form):
    source = project([labelled(1, box("cat"), box("dog", origin="prediction", id="other"))])
    askbox("export", *source, "--format", form, "--val", 0, "--out", tmp_path / "out")
    (item,) = read_dataset(tmp_path / "out").items
    assert [item.boxes[place][0] for place in item.undrawn] == ["dog"]
    notices = evaluate(Scripted({}, ["cat", "dog"]), tmp_path / "out").notices
    assert any("A model made some of the boxes" in each for each in notices)


def test_an_image_waits_outside_until_its_boxes_are_drawn(project, tmp_path):
    fetched = []

    def sync(tasks, out="out"):
        file, _, photos = project(tasks)
        source = replace(read_export_files([file], photos), splits=tmp_path / "splits")
        read, source.images.read = source.images.read, lambda i: fetched.append(i) or read(i)
        done = write_dataset(source, tmp_path / out, Choices(Format.YOLO, True, reread=False))
        return done.withheld, yolo_sides(tmp_path / out)

    first = [labelled(1), labelled(2, group="b")]
    accepted = labelled(3, box("dog", origin="prediction"), group="b")
    unfinished = labelled(4, box("dog"), box(None), group="b")
    for _ in range(2):
        assert sync([*first, accepted, unfinished]) == (2, {1: "train", 2: "val"})
    assert fetched == [1, 2, 3, 4]
    assert sync([*first, labelled(3), unfinished]) == (1, {1: "train", 2: "val", 3: "val"})
    assert sync([labelled(3), labelled(4)], "another") == (0, {3: "val", 4: "val"})


def test_a_folder_keeps_its_share(project, tmp_path):
    export = "export", *project([labelled(1)]), "--out", tmp_path / "out"
    assert "from 0 to under 1" in refusal(*export, "--val", 20)
    assert "validation side is empty" in askbox(*export, "--val", 0.3).stderr
    assert "Validation: 0" in askbox(*export).stdout
    assert "share of 0.3" in refusal(*export, "--val", 0.5)
    unsplit = *export[:-1], tmp_path / "whole", "--format", "yolo"
    askbox(*unsplit, "--val", 0)
    assert "written: 0" in askbox(*unsplit).stdout


def test_a_yolo_folder_of_0_2_0_gets_a_split_and_loses_no_edit(project, tmp_path):
    export = "export", *project([labelled(n) for n in (1, 2, 3)]), "--format", "yolo", "--out"
    (script := tmp_path / "run.py").write_text("from askbox.cli import main; main()")
    run_old_askbox(script, tmp_path / "code", *export, out := tmp_path / "out")
    written = (labels := out / "labels" / "1-1.txt").read_bytes()
    labels.write_text("0 0.5 0.5 1 1")
    assert "1-1.txt was edited" in askbox(*export, out, ok=False).stderr
    labels.write_bytes(written)

    source = read_export_files([tmp_path / "tasks.json"], tmp_path / "photos")
    source.images.read = None  # a sync moves the copies that it has
    write_dataset(source, out, Choices(Format.YOLO, reread=False))
    askbox(*export, tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")
