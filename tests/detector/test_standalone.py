"""A shipped folder, with a toy detector inside: writing it, and running it on every input."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from askbox import AskboxError, Detector, UnreadableImage
from askbox.core.depth import DisplayRange
from askbox.core.progress import silently
from askbox.datasets.predictions import PoolImages, read_predictions
from askbox.detector.shipping.card import ShippedCard
from askbox.detector.shipping.export import write_shipped
from tests.commands import askbox, refusal
from tests.core.test_depth import encoded
from tests.videos import write_video

ROOT = Path(__file__).parents[2]
CARD = ShippedCard(
    classes=["red", "green", "blue"], category_ids=[7, 3, 5], thresholds=[0.5, 0.1, 0.9], tiles=""
)
BROWN = Image.new("RGB", (40, 30), (204, 51, 102))  # scores 0.8, 0.2 and 0.4

# The command, with the packages that only the full install has made impossible to import.
LIGHT_ASKBOX = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
from askbox.cli import main
main()
"""


class Colours(torch.nn.Module):
    """Finds red and blue on the whole image and green on a quarter, with their means as scores."""

    def forward(self, image):
        height, width, _ = image.shape
        box = torch.stack([0 * width, 0 * height, width, height]).float()
        return torch.stack([box, box / 2, box]), image.float().mean((0, 1)) / 255, torch.arange(3)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    write_shipped(Colours(), CARD, folder := tmp_path_factory.mktemp("shipped") / "猫 1")
    return folder


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "model")


def change_card(folder, **fields):
    card = json.loads((folder / "model.json").read_text("utf-8-sig"))
    (folder / "model.json").write_text(json.dumps(card | fields), "utf-8-sig")


def labels(found):
    return [each.label for each in found]


def test_each_class_has_its_own_threshold_unless_one_is_given(written):
    assert sorted(file.name for file in written.iterdir()) == ["model.json", "model.onnx"]
    detector = Detector.load(written)
    assert labels(detector.detect(BROWN)) == ["red", "green"]
    assert labels(detector.detect(BROWN, min_score=0.3)) == ["red", "blue"]
    assert labels(detector.detect(BROWN, min_score=0)) == ["red", "blue", "green"]
    assert Detector.load(written / "model.onnx").detect(BROWN)[0].xyxy == (0, 0, 40, 30)


def test_a_box_has_one_class_unless_a_score_is_given(written):
    detector, purple = Detector.load(written), Image.new("RGB", (40, 30), (200, 0, 250))
    assert labels(detector.detect(purple)) == ["blue"]
    assert labels(detector.detect(purple, min_score=0.5)) == ["blue", "red"]


def test_a_shipped_model_gives_a_warm_start(written):
    BROWN.save(png := io.BytesIO(), "PNG")
    pool = PoolImages(["Green", "red"], {7: "a.png"}, [7], lambda _: png.getvalue(), None)
    found = read_predictions(written, pool, silently).boxes[7]
    assert [(box.xyxy, box.label) for box in found] == [((0, 0, 1, 1), 1), ((0, 0, 0.5, 0.5), 0)]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_an_array_gives_what_its_image_gives(written, mode):
    detector, image = Detector.load(written), BROWN.convert(mode)
    array, expected = np.asarray(image), detector.detect(image, 0)
    assert detector.detect(array, 0) == detector.detect(np.atleast_3d(array)[::-1], 0) == expected
    assert detector.detect_batch(np.stack([array] * 2), 0) == [expected] * 2
    assert detector.detect_batch([]) == []


def test_a_deep_array_goes_through_the_display_range(folder):
    raw = np.tile(np.arange(1000, 1040, dtype=np.uint16), (30, 1))
    assert Detector.load(folder).detect(raw, 0) == Detector.load(folder).detect(encoded(raw), 0)
    change_card(folder, display_range=DisplayRange(low=1000, high=1255).model_dump())
    for each in (raw, raw.astype(np.float32), np.dstack([raw] * 3), encoded(raw)):
        assert Detector.load(folder).picture(each).getextrema()[0] == (0, 39)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 30, 40), np.uint8), "channels last"),
        (np.zeros((0, 40, 3), np.uint8), "shape"),
        (np.zeros((30, 40, 3), np.float32), "convert them to uint8"),
        (Image.new("RGB", (0, 4)), "no pixels"),
        ([BROWN], "detect_batch"),
        ("clip.mp4", "detect_video"),
    ],
)
def test_what_is_no_image_is_refused_with_the_cause(written, image, cause):
    with pytest.raises(UnreadableImage, match=f"image 1 of the batch: .*{cause}"):
        Detector.load(written).detect_batch([BROWN, image])


def test_one_image_is_no_batch(written):
    for image in (np.asarray(BROWN), "a.png"):
        with pytest.raises(AskboxError, match="takes a list"):
            Detector.load(written).detect_batch(image)


def test_the_command_takes_videos_and_turned_photos(written, tmp_path):
    (given := tmp_path / "in").mkdir()
    video = write_video(given / "clip.mp4", [BROWN] * 10 + [Image.new("RGB", (40, 30))] * 10)
    found = Detector.load(written).detect_video(video, per_second=1)
    assert [(seconds, labels(each)) for seconds, each in found] == [(0, ["red", "green"]), (1, [])]

    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    BROWN.save(given / "photo.jpg", exif=turned)
    (given / "broken.mov").write_text("no video")
    out, drawn = tmp_path / "boxes.json", tmp_path / "drawn"
    done = askbox("detect", written, given, "--out", out, "--fps", 2, "--draw", drawn)
    assert "broken.mov: not a video" in done.stderr
    coco = COCO(out)
    assert [each.get("seconds") for each in coco.imgs.values()] == [0, 0.5, 1, 1.5, None]
    assert [each["category_id"] for each in coco.imgToAnns[1]] == [7, 3]
    assert coco.imgToAnns[5][0]["bbox"] == [0, 0, 30, 40]
    assert len(list(drawn.iterdir())) == 5
    assert "above 0" in refusal("detect", written, video, "--out", out, "--fps", -1)


def test_the_manuals_example_needs_only_onnx_runtime(written, tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.S)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(written, "my-model")
    BROWN.save("photo.jpg")
    exec(example)
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["red", "green"]


def test_a_damaged_or_newer_folder_is_refused_with_the_cause(folder):
    def cause():
        with pytest.raises(AskboxError) as raised:
            Detector.load(folder)
        return str(raised.value)

    graph = folder / "model.onnx"
    graph.write_bytes(graph.read_bytes()[:200])
    assert "model.onnx is damaged or incomplete" in cause()
    graph.unlink()
    assert "model.onnx is missing" in cause()
    change_card(folder, thresholds=[0.5])
    assert "same length" in cause()
    change_card(folder, format=2)
    assert "Upgrade askbox" in cause()


def test_shipping_overwrites_only_an_earlier_shipped_model(folder, tmp_path):
    for name, content in (("model.json", '{"format": 4}'), ("model.onnx", "someone's")):
        (out := tmp_path / name.upper()).mkdir()
        (out / name).write_text(content)
        assert "not written by `askbox model`" in refusal("model", folder, "--out", out)
        assert [file.read_text() for file in out.iterdir()] == [content]
    assert "is a file" in refusal("model", folder, "--out", folder / "model.json" / "inner")
    assert "holds a shipped model" in refusal("model", folder, "--out", tmp_path / "new")

    class FixedSize(Colours):
        def forward(self, image):
            return super().forward(image.view(len(image), 130, 3))

    (folder / "notes.txt").write_text("mine")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(Exception, match="Reshape"):
        write_shipped(FixedSize(), CARD.model_copy(update={"tiles": "new"}), folder)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    write_shipped(Colours(), CARD.model_copy(update={"classes": ["r", "g", "b"]}), folder)
    assert Detector.load(folder).classes == ["r", "g", "b"]
    assert (folder / "notes.txt").read_text() == "mine"


def test_the_light_install_is_enough_for_help_detect_and_eval(written, tmp_path):
    full, light = (
        set(tomllib.loads((place / "pyproject.toml").read_text())["project"]["dependencies"])
        for place in (ROOT, ROOT / "light")
    )
    assert light < full
    modules = {"faiss-cpu": "faiss", "opencv-python-headless": "cv2"}
    names = [re.split("[<>=]", each)[0] for each in full - light]
    absent = {modules.get(name, name.replace("-", "_")) for name in names}
    assert {"torch", "label_studio_sdk"} < absent

    (home := tmp_path / "home").mkdir()
    environment = {**os.environ, "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    environment.pop("ORT_DISABLE_TELEMETRY", None)

    def run(*arguments):
        command = [sys.executable, "-c", LIGHT_ASKBOX.format(absent=absent), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)

    BROWN.save(image := tmp_path / "a.png")
    labelled = tmp_path / "truth.json"
    truth = {
        "images": [{"id": 1, "file_name": "a.png", "width": 40, "height": 30}],
        "categories": [{"id": 1, "name": "red"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 40, 30]}],
    }
    labelled.write_text(json.dumps(truth))
    done = run("detect", written, image, "--out", tmp_path / "a.json", "--draw", tmp_path)
    assert "Wrote 2 boxes" in done.stdout, done.stderr
    assert not list(home.iterdir())  # ONNX Runtime's telemetry would keep a device's id there
    assert json.loads(run("eval", written, labelled, "--json").stdout)["map50"] > 99.9
    assert "Run a model on images" in run("--help").stdout
    assert "needs the full install" in run("status", 1, "--json").stderr
