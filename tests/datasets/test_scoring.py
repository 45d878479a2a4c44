"""`askbox eval` on each format and layout, with a detector whose boxes the test chooses."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image

from askbox.core.answers import Box
from askbox.core.errors import AskboxError
from askbox.core.images import decode
from askbox.datasets.scoring import evaluate
from tests.commands import askbox, refusal
from tests.evaluation.test_by_class import HEIGHT, WIDTH, coco_ap, random_case, records

NAMES = ["cat", "dog", "owl", "bee"]
SIZE = (WIDTH, HEIGHT) * 2
BOX = Box((6 / WIDTH, 7 / HEIGHT, 30 / WIDTH, 21 / HEIGHT), 0)
SPLITS = {"train": [0, 1, 2, 3], "val": [4, 5], "test": [6]}


class Scripted:
    """Knows an image by its grey level."""

    def __init__(self, guesses, classes=NAMES):
        self.guesses, self.classes = guesses, classes

    def picture(self, file):
        return decode(file.read_bytes())

    def detect(self, picture, min_score):
        return [
            SimpleNamespace(
                label=self.classes[box.label],
                score=box.score,
                xyxy=tuple(np.multiply(box.xyxy, picture.size * 2).tolist()),
            )
            for box in self.guesses.get(picture.getpixel((0, 0))[0], ())
            if box.score >= min_score
        ]


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_images(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for image in images:
        Image.new("L", (WIDTH, HEIGHT), image).save(folder / f"{image}.png")


def write_coco(file, folder, truth, ignored=None, names=NAMES):
    write_images(folder, truth)
    boxes = records(truth) + records(ignored or {}, iscrowd=1)
    size = {"width": WIDTH, "height": HEIGHT}
    document = {
        "images": [{"id": i, "file_name": f"{i}.png", **size} for i in sorted(truth)],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names)],
        "annotations": [{**each, "score": None} for each in boxes],
    }
    put(file, json.dumps(document))
    return file


def write_voc(folder, truth, difficult=None):
    write_images(folder / "JPEGImages", truth)
    for image in truth:
        objects = "".join(
            f"<object><name>{NAMES[box.label]}</name><difficult>{flag}</difficult><bndbox>"
            f"<xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
            "</bndbox></object>"
            for flag, boxes in enumerate((truth, difficult or {}))
            for box in boxes.get(image, ())
            for x0, y0, x1, y1 in [np.multiply(box.xyxy, SIZE).round()]
        )
        put(folder / f"Annotations/{image}.xml", f"<annotation>{objects}</annotation>")


def write_yolo(labels, images, truth):
    """An empty image gets no label file, as Ultralytics allows."""
    write_images(images, truth)
    for image, boxes in truth.items():
        rows = [
            f"{box.label} {(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}\n"
            for box in boxes
            for x0, y0, x1, y1 in [box.xyxy]
        ]
        if rows:
            put(labels / f"{image}.txt", "".join(rows))


@pytest.mark.parametrize("form", ["coco", "voc", "yolo"])
@pytest.mark.parametrize(("seed", "most"), [(1, 8), (2, 30), (3, 120)])
def test_every_format_scores_as_pycocotools_does(tmp_path, form, seed, most):
    guesses, truth, ignored = random_case(seed, most)
    guesses = {  # equal scores rank by the order of the images, which is each format's own
        i: [replace(box, score=box.score + i / 1000) for box in boxes]
        for i, boxes in guesses.items()
    }
    if form == "coco":
        write_coco(tmp_path / "labels.json", tmp_path / "images", truth, ignored)
    elif form == "voc":
        write_voc(tmp_path, truth, ignored)
    else:
        write_yolo(tmp_path / "labels", tmp_path / "images", truth)
        put(tmp_path / "classes.txt", "\n".join(NAMES))
        ignored = {}
    objects = records(truth) + records(ignored, iscrowd=1)
    expected = coco_ap(truth, objects, records(guesses), max(most, 100))
    card = evaluate(Scripted(guesses), tmp_path)
    assert card.images == len(truth)
    assert (card.map50, card.map) == pytest.approx(np.mean(list(expected.values()), 0))
    for label, ap in expected.items():
        assert (card.classes[NAMES[label]].ap50, card.classes[NAMES[label]].ap) == pytest.approx(ap)


def lay_out(root, layout, splits):
    lines, names = [], f"names: {NAMES}\n"
    for split, images in splits.items():
        truth = {image: [BOX] for image in images}
        own = {"val": "valid"}.get(split, split)
        if layout == "coco files":
            write_coco(root / f"{split}.json", root / "images", truth)
        elif layout == "coco 2017":
            file = root / f"annotations/instances_{split}2017.json"
            write_coco(file, root / f"{split}2017", truth)
            put(file.with_name(f"captions_{split}2017.json"), "{}")
        elif layout == "coco folders":
            write_coco(root / own / "_annotations.coco.json", root / own, truth)
        elif layout == "voc lists":
            write_voc(root, truth)
            put(root / f"ImageSets/Main/{split}.txt", "".join(f"{i}\r\n" for i in images))
        elif layout == "voc folders":
            write_voc(root / own, truth)
        elif layout == "ultralytics":
            write_yolo(root / "labels" / split, root / "images" / split, truth)
            lines.append(f"{split}: images/{split}\n")
        elif layout == "roboflow":
            write_yolo(root / own / "labels", root / own / "images", truth)
            lines = ["train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"]
        elif layout == "yolo own names":
            folder = f"day{images[0]}"
            write_yolo(root / "labels" / folder, root / "images" / folder, truth)
            lines.append(f"{split}: [C:\\old\\images\\{folder}]\n")
        else:
            write_yolo(root / "labels", root / "images", truth)
            put(root / f"{own}.txt", "".join(f"data/images/{i}.png\n" for i in images))
            if layout == "yolo lists":
                lines.append(f"{split}: {own}.txt\n")
            else:
                put(root / "obj.names", "\n".join(NAMES))
    if lines:
        put(root / "data.yaml", "".join(lines) + names)


@pytest.mark.parametrize(
    "layout",
    [
        *("coco files", "coco 2017", "coco folders", "voc lists", "voc folders", "ultralytics"),
        *("roboflow", "yolo own names", "yolo lists", "darknet"),
    ],
)
def test_a_dataset_with_splits_is_scored_on_test_or_else_val(tmp_path, layout):
    model, full, short = Scripted({4: [BOX], 6: [BOX]}), tmp_path / "full", tmp_path / "short"
    lay_out(full, layout, SPLITS)
    lay_out(short, layout, {split: SPLITS[split] for split in ("train", "val")})

    def scored(path, **options):
        card = evaluate(model, path, **options)
        return card.split, card.images, round(card.map50), "train split" in " ".join(card.notices)

    assert scored(full) == scored(shutil.make_archive(full, "zip", tmp_path, "full"))
    assert scored(full) == ("test", 1, 100, False)
    assert scored(full, split="Valid") == scored(short) == ("val", 2, 50, False)
    assert scored(full, split="train") == ("train", 4, 0, True)
    assert scored(full, split="all")[:2] == (None, 7)
    with pytest.raises(AskboxError, match=r"called 'test'\. Choose from: val, train, all"):
        scored(short, split="test")

    next(short.rglob("0.png")).unlink()
    assert scored(short) == ("val", 2, 50, False)
    next(short.rglob("5.png")).unlink()
    with pytest.raises(AskboxError, match=r"missing or cannot be read \(\S*5\."):
        scored(short)
    assert len(evaluate(model, short, skip_unreadable=True).skipped) == 1


def test_a_val_split_that_names_the_training_images_is_pointed_out(tmp_path):
    write_yolo(tmp_path / "labels", tmp_path / "images", {1: [BOX], 2: []})
    put(tmp_path / "data.yaml", f"train: images\nval: images\nnames: {NAMES}\n")
    trained, empty, _ = evaluate(Scripted({}), tmp_path / "data.yaml").notices
    assert "train split" in trained and empty.endswith("no label file: 2.png.")


def test_a_class_that_the_model_lacks_counts_as_missed(tmp_path):
    truth = {1: [BOX], 2: [replace(BOX, label=1)]}
    file = write_coco(tmp_path / "a.json", tmp_path, truth, names=[" CAT", "fox"])
    card = evaluate(Scripted(truth, ["cat", "dog"]), file)
    assert (card.map50, card.only_in_model, card.only_in_dataset) == (50, ["dog"], ["fox"])
    assert {name: each.recall for name, each in card.classes.items()} == {"cat": 1, "fox": 0}
    with pytest.raises(AskboxError, match="the model has 'a', and the dataset has 'CAT', 'fox'"):
        evaluate(Scripted({}, ["a"]), file)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_a_photos_stored_pixels_turn_with_it(tmp_path, orientation):
    file = write_coco(tmp_path / "a.json", tmp_path, {1: [BOX]})
    stored, exif = Image.new("L", (WIDTH, HEIGHT), 0), Image.Exif()
    stored.paste(255, (6, 7, 30, 21))
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(tmp_path / "1.png", exif=exif)
    upright = decode((tmp_path / "1.png").read_bytes())
    seen = Box(tuple(np.divide(upright.getbbox(), upright.size * 2)), 0)
    assert evaluate(Scripted({0: [seen]}), file).map == 100


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"score": null', '"score": 0.9', "labels are incomplete or are a model's: 1.png"),
        ("[6.0, 7.0, 24.0, 14.0]", "[0.1, 0.2, 0.4, 0.4]", "smaller than a pixel"),
        ('"width": 60', '"width": 30', "its labels say 30 and 35"),
    ],
)
def test_labels_that_would_give_a_wrong_score_are_refused(tmp_path, old, new, cause):
    file = write_coco(tmp_path / "a.json", tmp_path, {1: [BOX]})
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(AskboxError, match=cause):
        evaluate(Scripted({}), file)


def test_the_command_prints_a_table_or_only_json(tmp_path, monkeypatch):
    model = Scripted({1: [replace(BOX, score=0.25)]})
    monkeypatch.setattr("askbox.datasets.scoring.Detector.load", lambda _: model)
    file = write_coco(tmp_path / "a.json", tmp_path, {1: [BOX], 2: [BOX]})
    (tmp_path / "2.png").write_bytes(b"")
    assert "2.png: not an image" in refusal("eval", "model", file)
    done = askbox("eval", "model", file, "--skip-unreadable", "--json")
    card = json.loads(done.stdout)
    assert (card["map50"], card["map"], card["skipped"]) == (100, 100, {"2.png": "not an image"})
    assert "cannot be read: 2.png" in done.stderr and "'dog', 'owl', 'bee'" in done.stderr
    table = askbox("eval", "model", file, "--skip-unreadable").stdout.splitlines()
    assert table[-1].split() == ["cat", "1", "100.0", "100.0", "0.250", "1.00", "1.00"]


def test_reading_and_scoring_import_nothing_heavy():
    heavy = {"torch", "label_studio_sdk", "flask", "redis", "faiss", "matplotlib", "scipy"}
    code = "import sys, askbox.cli.evaluating, askbox.datasets.scoring; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not heavy & set(loaded)
