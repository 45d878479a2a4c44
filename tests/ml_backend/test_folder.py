"""What `askbox up` makes of a folder and of typed class names."""

from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from askbox.cli import app
from askbox.core.errors import UnreadableImage
from askbox.ml_backend.service import folder


@pytest.mark.parametrize(
    "typed",
    [
        " café, big 猫,",
        "café;big 猫;café",
        "\ufeffcafé\r\n\r\nbig 猫\r\n",
        "cafe\u0301\uff0cbig 猫",
        "café\u3001big 猫",
    ],
)
def test_class_names_are_read_as_people_type_them(typed):
    assert folder.class_names(typed) == ["café", "big 猫"]


def test_resuming_in_another_letter_case_adds_no_class():
    assert folder.new_classes(["Cat", "DOG", "ant"], ["cat", "dog"]) == ["ant"]
    assert folder.new_classes(["a", "A"], ["a"]) == ["A"]


@pytest.mark.parametrize("bad", ["$image", "caf\udce9"], ids=["variable", "not UTF-8"])
def test_every_labels_option_is_read_and_checked(bad, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    options = ["--labels", bad, "--labels", "dog", "--studio-dir", str(tmp_path / "studio")]
    assert "cannot show" in str(CliRunner().invoke(app, ["up", str(tmp_path), *options]).exception)


def test_no_picture_is_passed_over_in_silence(tmp_path):
    names = ["a.AVIF", "b.heif", "c.jfif"]
    for name in [*names, "notes.txt", "._c.jfif"]:
        (tmp_path / name).touch()
    assert folder.image_files(tmp_path) == list(map(Path, names))


def test_an_image_that_could_not_be_fetched_gets_no_task(tmp_path, monkeypatch):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    folder.check_image(tmp_path, Path("a.png"))
    monkeypatch.setattr("askbox.core.images.MAX_IMAGE_BYTES", 10)
    for name, reason in (("a.png", "larger than"), ("caf\udce9.png", "not UTF-8")):
        with pytest.raises(UnreadableImage, match=reason):
            folder.check_image(tmp_path, Path(name))
