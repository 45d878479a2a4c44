from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from askbox.core import videos
from askbox.core.errors import AskboxError
from askbox.core.videos import UnreadableVideo, frames, is_video
from tests.videos import write_video

FADE = [Image.new("RGB", (64, 48), (8 * step, 60, 200)) for step in range(30)]


def test_a_video_is_known_by_its_name():
    assert is_video(Path("a.b/Clip.MOV"))
    assert not is_video(Path("clip.mp4.png"))


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        (".mp4", "libx264"),
        (".mkv", "libx264"),
        (".avi", "libx264"),
        (".avi", "mpeg4"),
        (".mts", "libx264"),
        (".mpg", "mpeg2video"),
        (".webm", "libvpx"),
    ],
)
def test_frames_come_in_order_with_their_times(tmp_path, suffix, codec):
    path = write_video(tmp_path / f"a: 100%d é{suffix}", FADE, 30, codec)
    every = list(frames(path, None))
    assert [seconds for seconds, _ in every] == pytest.approx(np.arange(30) / 30, abs=1e-3)
    colours = [picture.getpixel((9, 9)) for _, picture in every]
    assert np.allclose(colours, [each.getpixel((9, 9)) for each in FADE], atol=12)
    assert [s for s, _ in frames(path, 3)] == pytest.approx([0, 1 / 3, 2 / 3], abs=1e-3)
    assert len(list(frames(path, 1000))) == 30
    assert len(list(frames(path, 0.01))) == 1


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = write_video(tmp_path / "old.avi", FADE, title="Fertigung Sxd")
    content = path.read_bytes()
    assert b"Sxd" in content
    path.write_bytes(content.replace(b"Sxd", "Süd".encode("latin-1")))
    assert len(list(frames(path))) == 30


@pytest.mark.parametrize(("rotation", "corner"), [(90, (4, 59)), (-90, (43, 4)), (180, (59, 43))])
def test_a_phone_video_is_turned_upright(tmp_path, rotation, corner):
    stored = Image.new("RGB", (64, 48))
    stored.paste("white", (0, 0, 16, 16))
    ((_, picture),) = frames(write_video(tmp_path / "a.mp4", [stored], rotation=rotation), None)
    assert picture.size == ((64, 48) if rotation == 180 else (48, 64))
    assert min(picture.getpixel(corner)) > 200


def test_wide_pixels_are_made_square(tmp_path):
    ((_, picture),) = frames(write_video(tmp_path / "a.mp4", FADE[:1], pixel_aspect=1.5), None)
    assert picture.size == (96, 48)


def test_a_bad_file_names_its_fault(tmp_path, monkeypatch):
    good = write_video(tmp_path / "good.mp4", FADE)
    for content, cause in [
        (b"", "empty"),
        (b"some text", "not a video"),
        (good.read_bytes()[:600], "damaged"),
        (b"ffconcat version 1.0\nfile good.mp4\n", "not a video"),
    ]:
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(UnreadableVideo, match=cause):
            next(frames(tmp_path / "bad.mp4", 1))
    with pytest.raises(UnreadableVideo, match="No such file"):
        next(frames(tmp_path / "absent.mp4", 1))
    for rate in (0, -1, float("nan"), float("inf")):
        with pytest.raises(AskboxError, match="above 0"):
            next(frames(good, rate))
    monkeypatch.setattr(videos, "MAX_FRAME_PIXELS", 1000)
    with pytest.raises(UnreadableVideo, match="larger than 1,000 pixels"):
        next(frames(good, 1))
