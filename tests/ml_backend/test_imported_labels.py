"""What an import writes, and how it reads back. No server is needed."""

import json

import pytest
from PIL import Image

from askbox.core.answers import Box
from askbox.datasets.reading import read_dataset
from askbox.datasets.studio_json import read_export_files
from askbox.label_config.import_note import ImportNote
from askbox.label_config.interface import parse
from askbox.label_config.user_config import new_config
from askbox.ml_backend.service.imported_labels import Labels, imported_labels
from askbox.ml_backend.service.importing import _Notes, _prepare
from tests.datasets.test_import_faults import coco
from tests.label_config.examples import CLASSES, INTERFACE, XYXY, read, task

CAT, DOG = Box(XYXY, 0), Box((0.5, 0.5, 0.75, 0.75), 1)
SIZE = (200, 100)
VOC = (
    "<annotation><object><name>cat</name><bndbox><xmin>0.1</xmin><ymin>0.2</ymin><xmax>1</xmax>"
    "<ymax>0.6</ymax></bndbox></object></annotation>"
)


def listing(names, boxes):
    return Labels(SIZE, boxes, [], ImportNote(datasets=[names]))


def unlisted(names, boxes):
    return Labels(SIZE, boxes, [], ImportNote(datasets=[names], assumed=["cat", "dog"]))


def stored(labels, number=1):
    return {"id": number, "updated_at": "1", **labels.annotation(INTERFACE)}


def summary(labels):
    return sorted(box.label for box in labels.drawn), labels.unknown


@pytest.mark.parametrize(
    ("imports", "boxes", "unknown"),
    [
        ([listing(["cat"], [])], [], (1,)),
        ([listing(["cat"], [CAT])], [0], (1,)),
        ([listing(["cat"], [CAT]), listing(["dog"], [])], [0], ()),
        ([listing(["cat"], [CAT]), listing(["dog"], [DOG]), listing(["cat"], [])], [1], ()),
        ([listing(["cat"], [CAT]), listing(["cat", "dog"], [DOG])], [1], ()),
        ([listing(["cat", "dog"], [CAT, DOG]), listing(["cat"], [])], [1], ()),
        ([unlisted(["cat"], [CAT])], [0], ()),
        ([unlisted(["cat"], [CAT]), unlisted(["dog"], [DOG]), unlisted(["cat"], [])], [1], ()),
        ([unlisted(["cat", "dog"], [CAT, DOG]), unlisted(["cat"], [CAT])], [0], ()),
        ([unlisted(["cat"], [CAT]), listing(["dog"], None)], [0], (1,)),  # a crowd of dogs
    ],
)
def test_each_dataset_speaks_for_its_own_classes(imports, boxes, unknown):
    merged, reader = imports[0], read().reader
    for labels in imports[1:]:
        merged = labels.over(imported_labels(stored(merged), SIZE, reader), reader)
    assert summary(read(task(1, stored(merged))).labels[1]) == (boxes, unknown)


def test_a_persons_edit_ends_the_note():
    saved, moved = (stored(listing(["cat"], [CAT])) for _ in range(2))
    moved["result"][0]["value"]["x"] += 1
    for edited in (saved | {"lead_time": 2.0}, moved):
        assert read(task(1, edited)).labels[1].unknown == ()


def test_a_listed_class_counts_when_it_is_added_or_renamed():
    classes = CLASSES
    for names in (["kitten", "dog"], ["kitten", "dog", "Owl", "fox"]):
        classes = classes.following(parse(config := new_config(names)), "2")
    found = read(task(1, stored(listing(["cat", "owl"], []))), classes=classes, config=config)
    assert found.labels[1].unknown == (1, 3)


def test_a_json_export_holds_the_note_also_after_a_rename(tmp_path):
    imports = listing(["cat"], [CAT]), listing(["cat"], []), listing(["cat", "dog"], [DOG])
    tasks = [task(n, stored(labels, n)) for n, labels in enumerate(imports, start=1)]
    tasks[0]["annotations"][0]["result"][0]["value"]["rectanglelabels"] = ["catkin"]
    (path := tmp_path / "export.json").write_text(json.dumps(tasks))
    labels = read_export_files([path]).loop_state.labels
    assert [summary(labels[n]) for n in (1, 2, 3)] == [([0], (1,)), ([], (1,)), ([1], ())]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ([[0, 50, 4000, 2000]], "reaches far outside the image"),
        ([[0.1, 0.2, 0.4, 0.4]], "is smaller than a pixel"),
        ([[20, 20, 60, 40], [2000, 2000, 600, 400]], "lies outside the image"),
        ([[20, 20, 60, 40], [20, 20, -5, 5]], "has no area"),
        (None, "is smaller than a pixel"),
    ],
)
def test_an_image_that_loses_a_box_is_not_labelled(tmp_path, given, why):
    Image.new("RGB", SIZE).save(tmp_path / "a.png")
    boxes = [{"image_id": 0, "bbox": bbox} for bbox in given or ()]
    name, text = ("x.json", coco("a.png", annotations=boxes)) if given else ("a.xml", VOC)
    (tmp_path / name).write_text(text)
    (item,), notes = read_dataset(tmp_path).items, _Notes({})
    labels = _prepare(item, "", {"cat": 0}, ImportNote(), None, notes).labels
    assert labels.boxes is None and why in notes.problems[str(item.file)]
    assert [box.xyxy for box in labels.predicted] == [(0.1, 0.2, 0.4, 0.6)] * (len(boxes) == 2)
