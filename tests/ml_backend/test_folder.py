"""What `askbox up` makes of a folder and of typed class names."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from askbox.cli import app
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.ml_backend.service import folder
from askbox.ml_backend.service.folder_record import FolderRecord, moves
from askbox.ml_backend.service.folder_search import Orphan, recognised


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
    names = ["a.AVIF", "b.tif", "c.jfif", "clip.MP4"]
    for name in [*names, "notes.txt", "._c.jfif", "song.mp3", *(f"{n}.HEIC" for n in range(7))]:
        (tmp_path / name).touch()
    assert folder.media_files(tmp_path) == list(map(Path, names))
    assert folder.passed_over(tmp_path) == [
        "Passed over 7 .heic files: 0.HEIC, 1.HEIC, 2.HEIC, 3.HEIC, 4.HEIC and 2 more.",
        "Passed over 1 .mp3 file: song.mp3.",
    ]


def test_an_image_that_could_not_be_fetched_gets_no_task(tmp_path, monkeypatch):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    folder.check_image(tmp_path, Path("a.png"))
    monkeypatch.setattr("askbox.core.images.MAX_IMAGE_BYTES", 10)
    for name, reason in (("a.png", "larger than"), ("caf\udce9.png", "not UTF-8")):
        with pytest.raises(UnreadableImage, match=reason):
            folder.check_image(tmp_path, Path(name))


@pytest.mark.parametrize(
    ("before", "now", "moved"),
    [
        ("a1 b2", "a1 b2 c1", {}),  # a copy
        ("a1 b2", "c1 b2", {"a": "c"}),
        ("a1 b2", "a3 b2", {}),  # replaced
        ("a1 b2", "a2 b1", {"a": "b", "b": "a"}),
        ("a1 b2", "a3 b1 c2", {"a": "b", "b": "c"}),  # renumbered
        ("a1 b2 c3", "b1 c2", {}),  # the task of c stays, so the others cannot follow
    ],
)
def test_moved_files_are_told_by_content(before, now, moved):
    before, now = (dict(map(tuple, files.split())) for files in (before, now))
    assert moves(before, now, before.keys()) == moved


FILES = st.dictionaries(st.sampled_from("abcdef"), st.sampled_from("1234"))


@given(FILES, FILES, st.sets(st.sampled_from("abcdef")))
def test_no_task_moves_to_another_picture_or_onto_another_task(before, now, taken):
    moved = moves(before, now, taken)
    assert all(now[to] == before[path] != now.get(path) for path, to in moved.items())
    assert len({moved.get(path, path) for path in taken}) == len(taken)


def test_a_moved_folder_is_recognised_only_beyond_doubt():
    def whose(digests, *orphans):
        return recognised(orphans, dict(zip("abc", digests, strict=False)), Path("new"))

    first = Orphan(1, Path("old"), {"x": "1", "y": "2", "z": "3"})
    assert whose("129", first, Orphan(2, Path("other"), {"a": "7"})) == 1
    assert whose("789", first) is None
    for digests, orphans, clue in (
        ("189", [first], "1 of the 3 images of project 1"),
        (
            "123",
            [first, Orphan(2, Path("other"), {"x": "1"})],
            "and 1 of the 1 images of project 2",
        ),
        ("123", [Orphan(3, Path("old"), {"a": None, "b": None})], "2 files named like"),
    ):
        with pytest.raises(AskboxError, match=f"{clue}.*--project new"):
            whose(digests, *orphans)


def test_a_record_is_for_one_project_and_one_format(tmp_path):
    link = tmp_path / "files" / "abc"
    FolderRecord(project="monday", deleted={"1"}).save(link)
    assert FolderRecord.load(link, "monday").deleted == {"1"}
    assert FolderRecord.load(link, "tuesday") is None
    for content, complaint in (('{"format": 2}', "newer askbox"), ("{", "damaged")):
        (tmp_path / "folders" / "abc.json").write_text(content)
        with pytest.raises(AskboxError, match=complaint):
            FolderRecord.load(link, "monday")
