"""A project's display range, on its way through the features, the model and exports."""

import json
from types import SimpleNamespace

from PIL import Image

from askbox.core.depth import DisplayRange
from askbox.core.images import content_digest
from askbox.detector.features.store import FeatureConfig, FeatureStore, compute_features
from askbox.detector.model import Model
from askbox.detector.standalone import Detector
from askbox.detector.storage import model_files, save_model, usable_model
from tests.commands import askbox
from tests.core.test_depth import encoded, scene, shades
from tests.datasets.test_exports import box, task

RANGE, RAW = DisplayRange(low=300, high=555), encoded(scene(320, 400), ".tif")


def test_a_saved_model_sees_a_raw_file_as_its_training_did(networks, tmp_path):
    model = Model(["cat"], FeatureConfig(), channels=384)
    save_model(model_files(model, [(1, "cat")], networks, RANGE), tmp_path)
    picture = Detector.load(tmp_path).picture(RAW)
    assert shades(picture) == (20, 100)
    assert usable_model(tmp_path, ["cat"], networks, RANGE)
    assert not usable_model(tmp_path, ["cat"], networks)

    images = SimpleNamespace(read=lambda _: RAW, digest=lambda _: content_digest(RAW))
    store = FeatureStore(tmp_path, networks, images, RANGE)
    expected = compute_features(picture, networks, FeatureConfig()).patches
    assert store.get(1, FeatureConfig()).patches.equal(expected)
    assert store.has(1, FeatureConfig())
    assert not FeatureStore(tmp_path, networks, images).has(1, FeatureConfig())

    card = json.loads((tmp_path / "model.json").read_text())
    del card["display_range"]
    (tmp_path / "model.json").write_text(json.dumps(card | {"format": 3}))
    assert shades(Detector.load(tmp_path).picture(RAW)) == (1, 1)  # as in askbox 0.2.0


def test_a_json_export_gets_one_range_from_its_images(tmp_path):
    for number, levels in enumerate([(300, 400), (400, 555)], start=1):
        (tmp_path / f"{number}.png").write_bytes(encoded(scene(*levels)))
    tasks = [task(number, name=f"/{number}.png") for number in (1, 2)]
    tasks = [each | {"annotations": [{"result": [box("cat")]}]} for each in tasks]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    askbox("export", tmp_path / "tasks.json", "--images", tmp_path, "--out", tmp_path / "out")
    written = sorted((tmp_path / "out" / "images").iterdir())
    assert [shades(Image.open(file)) for file in written] == [(0, 100), (100, 255)]
