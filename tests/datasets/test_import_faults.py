"""An imported label is right, or a message names the file and the cause."""

import json
from pathlib import Path, PurePath

import pytest

from askbox.core.boxes import in_pixels
from askbox.core.errors import AskboxError
from askbox.datasets import finder
from askbox.datasets.reading import read_dataset
from askbox.datasets.studio_json import FolderImages
from tests.datasets.test_imports import VOC, folder_of

CASES = Path(__file__).parent / "cases"
POLE, CRATE = ("pole", (90, 40, 110, 160)), ("crate", (20, 20, 80, 60))
ROW = "{} 0.5 0.5 1 1\n"


def coco(*names, annotations=None):
    whole = [{"image_id": n, "bbox": [0, 0, 5, 5]} for n in range(len(names))]
    return json.dumps(
        {
            "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
            "categories": [{"id": 1, "name": "cat"}],
            "annotations": [{"category_id": 1, **each} for each in annotations or whole],
        }
    )


def labelme(*shapes):
    return json.dumps({"shapes": shapes, "imagePath": "..\\renamed.jpg"})


def classes_by_image(dataset, root):
    return {
        item.file.relative_to(root).as_posix(): [name for name, _ in item.boxes]
        for item in dataset.items
        if item.boxes is not None
    }


@pytest.mark.parametrize(
    ("given", "images", "size_wh", "wanted"),
    [
        ("cvat-rotated-box/coco", None, None, [POLE]),
        ("darknet-class-list/data", None, (200, 200), [POLE]),
        ("labelme-folder/data", None, None, [POLE, POLE]),
        ("studio-export-without-images/yolo", "photos", (200, 100), [CRATE]),
        ("studio-export-without-images/coco", "photos", None, [CRATE]),
    ],
)
def test_datasets_as_people_have_them(given, images, size_wh, wanted):
    dataset = read_dataset(CASES / given, images=images and (CASES / given).parent / images)
    assert dataset.problems == {}
    for item, (name, xyxy) in zip(dataset.items, wanted, strict=True):
        ((found, box),) = item.boxes
        box = in_pixels(box, size_wh) if item.in_fractions else box
        assert (found, box) == (name, pytest.approx(xyxy))


def test_a_rotated_box_in_cvats_voc(tmp_path):
    turn = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    text = VOC.format("a.jpg", 21.5).replace("</object>", f"{turn}</object>")
    (item,) = read_dataset(folder_of(tmp_path, {"a.jpg": "", "a.xml": text})).items
    assert item.boxes == [("cat", pytest.approx((10.5, 20, 40.5, 30)))]


@pytest.mark.parametrize("own", ["b/classes.txt", "b/labels/classes.txt", "b/images/x.names"])
@pytest.mark.parametrize("outer", ["classes.txt", "a/classes.txt"])
def test_each_subfolder_keeps_its_own_classes(tmp_path, outer, own):
    files = {outer: "cat\ndog", own: "dog\ncat"}
    for part in "ab":
        files |= {f"{part}/images/1.jpg": "", f"{part}/labels/1.txt": ROW.format(0)}
    found = classes_by_image(read_dataset(folder_of(tmp_path, files)), tmp_path)
    assert found == {"a/images/1.jpg": ["cat"], "b/images/1.jpg": ["dog"]}


@pytest.mark.parametrize(
    ("listing", "text", "split", "belongs"),
    [
        ("data.yaml", "names: [cat]\ntrain: ../train/images", "train", True),
        ("data.yaml", "names: [cat]\npath: C:\\old\nval: [images/day]", "images/day", True),
        ("data.yaml", "names: [cat]\ntrain: images", "images/day", True),
        ("obj.names", "cat", "obj_train_data", True),
        ("data.yaml", "names: [cat]\ntrain: images/train", "other", False),
        ("data.yaml", "names: [cat]\ntrain: images/train", "other/train", False),
        ("data.yaml", "names: [cat]\ntrain: pets/train", "train2", False),
        ("data.yaml", "names: [cat]\npath: /data/cars\ntrain: other/train/images", "train", False),
        ("data.yaml", "names: [cat]\ntrain: other/train/images", "images", False),
        ("data.yaml", "names: [cat]\npath: /data/cars\ntrain: train/images", "train", True),
        ("data.yaml", "names: [cat]\npath: /data/cars\ntrain: train/images", "cars/train", True),
        ("data.yaml", "names: [cat]\ntrain: /content/cars/train/images", "train", True),
        ("classes.txt", "cat", "other", False),
    ],
)
def test_a_class_list_above_counts_only_for_its_own_splits(tmp_path, listing, text, split, belongs):
    folder_of(tmp_path, {listing: text, f"{split}/1.jpg": "", f"{split}/1.txt": ROW.format(0)})
    if belongs:
        assert read_dataset(tmp_path / split).items[0].boxes[0][0] == "cat"
    else:
        with pytest.raises(AskboxError, match=r"no data\.yaml or classes\.txt"):
            read_dataset(tmp_path / split, "yolo")


@pytest.mark.parametrize(
    ("used", "names"),
    [([0], ["cat"]), ([2, 3], ["dog", "owl"]), ([1, 2], ["dog", "owl"]), ([2], None)],
)
def test_a_blank_line_among_the_classes_never_shifts_them(tmp_path, used, names):
    rows = "".join(map(ROW.format, used))
    folder_of(tmp_path, {"classes.txt": "cat\n\ndog\nowl\n\n", "1.jpg": "", "1.txt": rows})
    if names:
        assert classes_by_image(read_dataset(tmp_path), tmp_path) == {"1.jpg": names}
    else:
        with pytest.raises(AskboxError, match="line 2 is blank"):
            read_dataset(tmp_path)


def test_two_class_lists_that_disagree_need_a_choice(tmp_path):
    files = {"classes.txt": "cat", "data.yaml": "names: [dog]", "1.jpg": "", "1.txt": ROW.format(0)}
    with pytest.raises(AskboxError, match="name different classes"):
        read_dataset(folder_of(tmp_path, files))
    assert classes_by_image(read_dataset(tmp_path / "data.yaml"), tmp_path) == {"1.jpg": ["dog"]}


XML, TXT = VOC.format("", 1), ROW.format(0)


@pytest.mark.parametrize(
    ("labels", "own", "other"),
    [
        ({"x.json": coco("day/1.jpg", "day/2.jpg")}, "day", "night"),
        ({"annotations/instances_val2017.json": coco("1.jpg", "2.jpg")}, "val2017", "train2017"),
        ({"day/_annotations.coco.json": coco("1.jpg", "2.jpg")}, "day", "night"),
        ({"day/1.xml": XML, "day/2.xml": XML}, "day", "night"),
        ({"Annotations/1.xml": XML, "Annotations/2.xml": XML}, "JPEGImages", "SegmentationClass"),
        (
            {"classes.txt": "cat", "labels/day/1.txt": TXT, "labels/day/2.txt": TXT},
            "images/day",
            "images/night",
        ),
    ],
)
def test_a_namesake_never_stands_in_for_a_missing_image(tmp_path, labels, own, other):
    images = dict.fromkeys([f"{own}/1.jpg", f"{other}/1.jpg", f"{other}/2.jpg"], "")
    dataset = read_dataset(folder_of(tmp_path, labels | images))
    assert classes_by_image(dataset, tmp_path) == {f"{own}/1.jpg": ["cat"]}
    assert any("belongs to another folder" in why for why in dataset.problems.values())


def yolo(name):
    return {"classes.txt": "cat", name: TXT}


@pytest.mark.parametrize(
    ("labels", "image", "is_its"),
    [
        ({"x.json": coco("day1/1.jpg")}, "day2/1.jpg", False),
        ({"x.json": coco("day/left/1.jpg")}, "night/left/1.jpg", False),
        ({"x.json": coco("/home/ann/day1/1.jpg")}, "day2/1.jpg", False),
        ({"annotations/instances_val2017.json": coco("1.jpg")}, "val2014/1.jpg", False),
        (yolo("labels/day1/1.txt"), "images/day2/1.jpg", False),
        (yolo("day_labels/1.txt"), "night_images/1.jpg", False),
        ({"cam1/Annotations/1.xml": XML}, "cam2/JPEGImages/1.jpg", False),
        ({"day/1.json": labelme()}, "night/1.jpg", False),
        ({"x.json": coco("/home/ann/shots/1.jpg")}, "batch/1.jpg", True),
        ({"x.json": coco("C:\\shots\\1.jpg")}, "batch/1.jpg", True),
        ({"x.json": coco("../shots/1.jpg")}, "batch/1.jpg", True),
        ({"x.json": coco("upload/3/0a1b2c3d-1.jpg")}, "batch/1.jpg", True),
        ({"x.json": coco("old/day/1.jpg")}, "day/1.jpg", True),
        ({"annotations/instances_val.json": coco("1.jpg")}, "val2017/1.jpg", True),
        ({"train/train.json": coco("1.jpg")}, "train/1.jpg", True),
        (yolo("day_labels/1.txt"), "day_images/1.jpg", True),
        ({"cam1/xml/1.xml": XML}, "cam1/photos/1.jpg", True),
    ],
)
def test_a_lone_namesake_in_another_subfolder_is_another_image(tmp_path, labels, image, is_its):
    folder_of(tmp_path, labels | {image: ""})
    if not is_its:
        with pytest.raises(AskboxError, match="belongs to another folder"):
            read_dataset(tmp_path)
    (item,) = read_dataset(tmp_path, images=None if is_its else (tmp_path / image).parent).items
    assert item.boxes is not None


def test_images_that_are_kept_elsewhere_need_no_splits(tmp_path):
    files = yolo("labels/train/1.txt") | {"labels/day/2.txt": TXT}
    folder_of(tmp_path, {"pool/night/1.jpg": "", "pool/night/2.jpg": ""})
    dataset = read_dataset(folder_of(tmp_path / "set", files), images=tmp_path / "pool")
    assert classes_by_image(dataset, tmp_path) == {"pool/night/1.jpg": ["cat"]}


def test_voc_objects_count_at_any_depth(tmp_path):
    nested = XML.replace("<object>", "<objects><object>").replace(
        "</object>", "</object></objects>"
    )
    folder_of(tmp_path, {"1.jpg": "", "1.xml": nested})
    assert read_dataset(tmp_path).items[0].boxes == [("cat", (0, 10, 30.5, 40))]
    with pytest.raises(AskboxError, match="the box is in no <object>"):
        read_dataset(folder_of(tmp_path, {"1.xml": XML.replace("object>", "item>")}))


def test_a_label_file_may_be_named_like_a_list(tmp_path):
    files = {"classes.txt": "cat", "train.txt": "images/train.jpg\n", "val.txt": ""}
    wanted = {"test": TXT, "train": TXT, "classes": TXT, "val": ""}
    for name, text in wanted.items():
        files |= {f"images/{name}.jpg": "", f"labels/{name}.txt": text}
    dataset = read_dataset(folder_of(tmp_path, files))
    assert {i.file.stem: len(i.boxes) for i in dataset.items} == dict.fromkeys(wanted, 1) | {
        "val": 0
    }
    assert dataset.problems == {}


@pytest.mark.parametrize("points", [".68 .68 .72 .72", ".68 .68 1 0 0 0", ".68 .68 2 .72 .72 2"])
def test_key_points_are_not_taken_for_a_polygon(tmp_path, points):
    folder_of(tmp_path, {"classes.txt": "cat", "1.jpg": "", "1.txt": f"0 .7 .7 .1 .1 {points}"})
    with pytest.raises(AskboxError, match=r"1\.txt, line 1.*kpt_shape"):
        read_dataset(tmp_path)
    folder_of(tmp_path, {"data.yaml": "names: [cat]\nkpt_shape: [2, 2]"})
    assert read_dataset(tmp_path).items[0].boxes == [
        ("cat", pytest.approx((0.65, 0.65, 0.75, 0.75)))
    ]


def test_a_region_to_ignore_leaves_the_other_boxes_as_predictions(tmp_path):
    box, corners = {"image_id": 0, "bbox": [0, 0, 5, 5]}, {"points": [[0, 0], [5, 5]]}
    for name, text in {
        "x.json": coco("1.jpg", annotations=[box, box | {"iscrowd": 1}]),
        "1.json": labelme(corners | {"label": "cat"}, corners | {"label": "__ignore__"}),
    }.items():
        dataset = read_dataset(folder_of(tmp_path / name[0], {name: text, "1.jpg": ""}))
        assert [(i.boxes, i.predicted) for i in dataset.items] == [
            (None, [("cat", (0, 0, 5, 5), 1)])
        ]
        assert "not fully labelled" in "".join(dataset.problems.values())


def test_another_splits_images_count_only_when_they_are_asked_for(tmp_path):
    folder_of(tmp_path, {"annotations/instances_val.json": coco("1.jpg"), "train/1.jpg": ""})
    with pytest.raises(AskboxError, match="belongs to another folder"):
        read_dataset(tmp_path)
    assert read_dataset(tmp_path, images=tmp_path / "train").items[0].boxes


def test_a_date_is_not_taken_for_an_uploads_prefix():
    found = finder.Finder([Path("/x/cam.jpg")]).assign({1: PurePath("20240101-cam.jpg")})
    assert found == {1: "no image is called 20240101-cam.jpg"}


def test_boxes_with_scores_are_a_models(tmp_path):
    box = {"bbox": [0, 0, 5, 5]}
    boxes = [{"image_id": 0, "score": 0.3, **box}, {"image_id": 0, **box}, {"image_id": 1, **box}]
    names = ["mixed.jpg", "drawn.jpg", "nothing found.jpg"]
    files = {"x.json": coco(*names, annotations=boxes), **dict.fromkeys(names, "")}
    cat = "cat", (0, 0, 5, 5)
    items = read_dataset(folder_of(tmp_path, files)).items
    assert [(item.boxes, list(item.predicted)) for item in items] == [
        (None, [(*cat, 0.3), (*cat, 1)]),
        ([cat], []),
        (None, []),
    ]


def test_labelme_shapes(tmp_path):
    def shape(kind, *points, label="cat", **fields):
        return {"label": label, "shape_type": kind, "points": points, **fields}

    files = {
        "1.json": labelme(
            shape("rectangle", [9, 8], [1, 2]),
            shape("circle", [10, 10], [13, 14]),
            shape("polygon", [0, 0], [2, 1], [1, 2], group_id=1),
            shape("polygon", [5, 5], [7, 6], [6, 7], group_id=1),
            shape("point", [3, 3], label="eye"),
        ),
        "2.json": labelme(),
        "3.json": labelme(shape("line", [0, 0], [5, 5])),
        "4.json": labelme(shape("point", [3, 3])),
        "notes.json": "{}",
        **{f"{number}.jpg": "" for number in range(1, 6)},
    }
    dataset = read_dataset(folder_of(tmp_path, files))
    cats = [("cat", xyxy) for xyxy in [(1, 2, 9, 8), (5, 5, 15, 15), (0, 0, 7, 7)]]
    assert [item.boxes for item in dataset.items] == [cats, [], None, None, None]
    assert list(dataset.problems) == ["3.json", "4.json"]


def test_files_that_are_passed_over_are_counted_and_named(tmp_path):
    files = {"x.json": coco("a.jpg"), "a.jpg": "", "b.jpg": "", "README.md": ""}
    files |= {f"phone/{number}.HEIC": "" for number in range(7)}
    assert read_dataset(folder_of(tmp_path, files)).problems == {
        "1 .jpg file": "passed over, since no labels name b.jpg",
        "7 .heic files": "passed over, since askbox cannot read phone/0.HEIC, phone/1.HEIC, "
        "phone/2.HEIC, phone/3.HEIC, phone/4.HEIC and 2 more",
    }


@pytest.mark.parametrize("folder", ["{}", "elsewhere/x{}"])
def test_finding_namesakes_takes_linear_work(tmp_path, monkeypatch, folder):
    folded, calls = finder.folded, []
    monkeypatch.setattr(finder, "folded", lambda text: calls.append(text) or folded(text))

    def work(count):
        files = {f"{n}/a.jpg": "" for n in range(count)}
        files |= {f"{folder.format(n)}/a.xml": XML for n in range(count)}
        root = folder_of(tmp_path / str(count), files | {"b.jpg": "", "b.xml": XML})
        calls.clear()
        assert len(read_dataset(root).items) == (count + 1 if folder == "{}" else 1)
        FolderImages(root, {n: f"/{folder.format(n)}/a.jpg" for n in range(count)}, {}, {})
        return len(calls)

    assert work(100) <= 11 * work(10)


def test_a_no_break_space_makes_no_other_name():
    assert finder.folded("Traffic\N{NO-BREAK SPACE}light ") == finder.folded("traffic light")
