"""Zip files as labelling tools hand them out, and their limits."""

import shutil
import stat
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pytest

from askbox.core.errors import AskboxError
from askbox.datasets import archives
from askbox.datasets.reading import open_dataset
from tests.datasets.test_export_faults import CASES, CRATE, boxes_in, export_case
from tests.datasets.test_import_faults import TXT, XML, coco

ROBOFLOW = {
    "README.roboflow.txt": "",
    **{f"{split}/_annotations.coco.json": coco("a.jpg") for split in ("train", "valid")},
    **{f"{split}/a.jpg": split for split in ("train", "valid")},
}
LAYOUTS = {
    "Label Studio YOLO": {
        "images/0a1b2c3d-a.jpg": "train",
        "labels/0a1b2c3d-a.txt": TXT,
        "classes.txt": "cat",
        "notes.json": "{}",
    },
    "Label Studio COCO": {"images/0a1b2c3d-a.jpg": "train", "result.json": coco("0a1b2c3d-a.jpg")},
    "CVAT COCO": {
        **{f"annotations/instances_{split}.json": coco("a.jpg") for split in ("Train", "Test")},
        **{f"images/{split}/a.jpg": split.lower() for split in ("Train", "Test")},
    },
    "CVAT YOLO": {
        "obj.data": "classes = 1",
        "obj.names": "cat",
        "train.txt": "data/obj_train_data/a.jpg",
        "obj_train_data/a.jpg": "train",
        "obj_train_data/a.txt": TXT,
    },
    "CVAT VOC": {
        "labelmap.txt": "cat:::",
        "ImageSets/Main/default.txt": "a",
        "Annotations/a.xml": XML,
        "JPEGImages/a.jpg": "train",
    },
    "Roboflow COCO": ROBOFLOW,
    "Roboflow YOLO": {
        "data.yaml": "train: ../train/images\nnames: ['cat']",
        "train/images/a_jpg.rf.12.jpg": "train",
        "train/labels/a_jpg.rf.12.txt": TXT,
    },
    "a folder from macOS": {"猫/a.jpg": "train", "猫/a.xml": XML, "__MACOSX/猫/._a.xml": "\0"},
    "a folder from Windows": {"set\\": "", "set\\a.jpg": "train", "set\\a.xml": XML},
}


def zip_of(folder, files):
    with ZipFile(path := folder / "set.zip", "w", ZIP_DEFLATED) as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return path


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_a_zip_file_is_read_and_leaves_nothing_behind(tmp_path, files):
    with open_dataset(zip_of(tmp_path, files)) as dataset:
        found = sorted((item.file.read_text(), item.boxes[0][0]) for item in dataset.items)
    assert found == sorted((text, "cat") for name, text in files.items() if name.endswith(".jpg"))
    assert not dataset.problems and not dataset.items[0].file.exists()


def test_a_path_into_a_zip_file_takes_one_split(tmp_path):
    with open_dataset(zip_of(tmp_path, ROBOFLOW) / "valid") as dataset:
        assert [item.file.read_text() for item in dataset.items] == ["valid"]


def test_the_images_may_be_a_zip_file(tmp_path):
    photos = shutil.make_archive(tmp_path / "photos", "zip", CASES / "uploaded-names" / "photos")
    export_case("uploaded-names", tmp_path / "out", "--images", photos)
    assert boxes_in(tmp_path / "out") == {number: [CRATE] for number in (1, 2, 3)}
    labels = CASES / "studio-export-without-images" / "yolo"
    with open_dataset(labels, images=zip_of(tmp_path, {"a.png": ""})) as dataset:
        assert dataset.items[0].boxes[0][0] == "crate"


def link(name):
    entry = ZipInfo(name)
    entry.external_attr = stat.S_IFLNK << 16
    return entry


@pytest.mark.parametrize(
    ("files", "limits", "message"),
    [
        ({"../a.jpg": ""}, {}, "a path that leaves it"),
        ({"a\\..\\..\\a.jpg": ""}, {}, "a path that leaves it"),
        ({"a/C:a.jpg": ""}, {}, "a path that leaves it"),
        ({link("a.jpg"): "b.jpg"}, {}, "holds a link"),
        ({"a/b": "1", "a\\b": "2"}, {}, "two different files"),
        ({"a": "", "b": ""}, {"MAX_ENTRIES": 1}, "more than 1 entries"),
        ({"a": "12"}, {"MAX_BYTES": 1}, "more than 1 bytes"),
        ({"a": "0" * 1_000_000}, {"SMALL_BYTES": 0}, "200 times its size"),
        ({"a.xml": "<"}, {}, r"set\.zip/a\.xml is not valid XML"),
    ],
)
def test_a_bad_zip_file_is_refused_by_its_own_name(tmp_path, monkeypatch, files, limits, message):
    for name, value in limits.items():
        monkeypatch.setattr(archives, name, value)
    path = zip_of(tmp_path, files)
    with pytest.raises(AskboxError, match=message) as refused, open_dataset(path):
        pass
    assert str(refused.value).startswith(str(path))


def test_an_absolute_path_and_a_cut_download_are_refused(tmp_path):
    path = zip_of(tmp_path, {str(tmp_path / "a.jpg"): ""})
    with pytest.raises(AskboxError, match="leaves it"), open_dataset(path):
        pass
    assert not (tmp_path / "a.jpg").exists()
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(AskboxError, match="Cannot unpack"), open_dataset(path):
        pass
