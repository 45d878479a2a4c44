"""Reading COCO, YOLO and Pascal VOC datasets."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Box, Provenance
from askbox.core.boxes import in_pixels
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically
from askbox.datasets.finder import Finder, as_path
from askbox.datasets.reading import read_dataset
from askbox.datasets.source import Category, Entry, Format, LabelledImage
from askbox.datasets.writing import FORMATS

SIZE = (640, 427)
ends = st.lists(st.integers(0, 300), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.builds(
    lambda xs, ys, label: Box((xs[0] / 300, ys[0] / 300, xs[1] / 300, ys[1] / 300), label),
    *(ends, ends, st.integers(0, 2)),
)
VOC = """<annotation><filename>{}</filename><object><name> cat </name>
<part><name>paw</name><bndbox><xmin>5</xmin></bndbox></part>
<bndbox><xmin>{}</xmin><ymin>11</ymin><xmax>30.5</xmax><ymax>40</ymax></bndbox></object></annotation>"""


def folder_of(root, files):
    for name, content in files.items():
        write_atomically(root / name, content.encode() if isinstance(content, str) else content)
    return root


@pytest.mark.parametrize("form", list(Format))
@given(st.lists(boxes, max_size=4))
def test_what_is_written_reads_back_within_half_a_pixel(form, drawn):
    categories = [Category(9, "no"), Category(0, "1.10"), Category(4, "猫 & <b>: #1")]
    labelled = [(box, Provenance.DRAWN) for box in drawn]
    entries = [
        Entry(LabelledImage(number, state, labelled), f"{number}.jpg", SIZE)
        for number, state in enumerate(["boxed", "partial", "predicted"])
    ]
    files = {name: content or b"" for name, content in FORMATS[form].files(entries, categories)}
    with tempfile.TemporaryDirectory() as root:
        item, *unfinished = read_dataset(folder_of(Path(root), files)).items
    assert [each.boxes for each in unfinished] == [None, None]
    for (name, xyxy), box in zip(item.boxes, drawn, strict=True):
        assert name == categories[box.label].name
        xyxy = in_pixels(xyxy, SIZE) if item.in_fractions else xyxy
        assert xyxy == pytest.approx(in_pixels(box.xyxy, SIZE), abs=0.5)


@pytest.mark.parametrize(
    "text",
    [
        "\N{BOM}1\t0.5  0.5 0.5 0.25 \r\n\r\n",
        "1.0,0.5,0.5,0.5,0.25",
        "1, 0.5, 0.5, 0.5, 0.25",
        "1;0,5;0,5;0,5;0,25\n;;;;\n",
        "1 0.25 0.375 0.75 0.375 0.5 0.625",
    ],
)
@pytest.mark.parametrize(
    "layout",
    [
        ("data.yaml", "names: {0: cat, 1: dog}", "train/Images/a.b.JPG", "train/labels/a.b.txt"),
        ("Classes.TXT", "\N{BOM}cat\r\ndog \r\n\r\n", "a.png", "a.TXT"),
    ],
)
def test_yolo_as_people_save_it(tmp_path, layout, text):
    listing, classes, image, labels = layout
    files = {listing: classes, image: "", labels: text, "z/unlabelled.jpg": ""}
    found = [item.boxes for item in read_dataset(folder_of(tmp_path, files)).items]
    assert found == [[("dog", (0.25, 0.375, 0.75, 0.625))], None]


@pytest.mark.parametrize(
    ("listing", "image", "labels", "given"),
    [
        ("classes.txt", "JPEGImages/a.jpg", "annotations/a.txt", "."),
        ("labels/classes.txt", "images/a.jpg", "labels/a.txt", "."),
        ("obj.names", "pictures/a.jpg", "texts/a.txt", "."),
        ("classes.txt", "images/train/a.jpg", "labels/train/a.txt", "images/train"),
    ],
)
def test_yolo_layouts(tmp_path, listing, image, labels, given):
    folder_of(tmp_path, {listing: "cat", image: "", labels: "0 0.5 0.5 1 1"})
    assert [item.boxes for item in read_dataset(tmp_path / given).items] == [
        [("cat", (0, 0, 1, 1))]
    ]


def test_voc_with_a_stale_name_and_parts(tmp_path):
    files = {"Annotations/a.xml": VOC.format("b.jpg", 1), "JPEGImages/a.jpg": "", "b.jpg": ""}
    files["SegmentationClass/a.png"] = ""
    (item,) = read_dataset(folder_of(tmp_path, files) / "Annotations").items
    assert (item.file.name, item.boxes) == ("a.jpg", [("cat", (0, 10, 30.5, 40))])


def test_coco_names_cannot_leave_the_folder_and_a_crowd_is_not_background(tmp_path):
    images = [
        {"id": n, "file_name": n, "width": 9, "height": 9} for n in ("../out.jpg", "C:\\a.jpg")
    ]
    crowd = {"image_id": "C:\\a.jpg", "category_id": 1, "bbox": [0, 0, 5, 5], "iscrowd": 1}
    coco = {"images": images, "categories": [{"id": 1, "name": 7}], "annotations": [crowd]}
    folder_of(tmp_path, {"out.jpg": "", "set/a.jpg": "", "set/x.json": json.dumps(coco)})
    dataset = read_dataset(tmp_path / "set")
    assert [(item.file.name, item.boxes) for item in dataset.items] == [("a.jpg", None)]
    assert len(dataset.problems) == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Cannot tell the format"),
        ({"train.json": "", "val.json": ""}, "Name the COCO file.*train.json, val.json"),
        ({"a.json": "[" * 100_000}, "not JSON"),
        ({"classes.txt": "cat", "a.txt": "\n1 0.5 0.5 1 1"}, "line 2: there is no class 1"),
        ({"classes.txt": "cat", "a.txt": "0 50 50 10 10"}, "fractions"),
        ({"classes.txt": "cat", "a.txt": "0 0.5 0.5 nan 1"}, "fractions"),
        ({"classes.txt": "chèvre".encode("latin-1")}, "Save it as UTF-8"),
        ({"classes.txt": "cat", "b.txt": ""}, "No image has the name of a label file"),
        ({"classes.txt": "cat", "a.json": "{}"}, "not a COCO file"),
        ({"classes.txt": "cat\0", "a.txt": "0 0.5 0.5 1 1"}, "has a control character"),
        ({"data.yaml": "nc: 3"}, "does not name the classes"),
        ({"a.xml": VOC.format("a.jpg", "1,5")}, "bndbox/xmin must be a number, not '1,5'"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e "x">]>' + VOC.format("&e;", 1)}, "entities"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, files, message):
    with pytest.raises(AskboxError, match=message):
        read_dataset(folder_of(tmp_path / "a" / "b", {"a.jpg": "", **files}))


def test_the_finder_does_not_guess_between_two_files():
    finder = Finder([Path("/x/a/1.jpg"), Path("/x/b/1.jpg"), Path("/x/b/1.png")])
    found = finder.assign({"clear": as_path("elsewhere\\B\\1.PNG"), "vague": as_path("1.jpg")})
    assert found["clear"] == Path("/x/b/1.png") and "could be" in found["vague"]
