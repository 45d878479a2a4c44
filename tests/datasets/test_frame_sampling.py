"""Which frames of a video are near-copies, through a real codec."""

import numpy as np
import pytest
from PIL import Image

from askbox.core.videos import frames
from askbox.datasets.frame_sampling import KeptFrames
from tests.videos import write_video


def scene(shapes, places, noise, size_wh=(640, 480), side=8):
    """A still background with a sensor's noise, and a small dark object at each place but None."""
    background, random = Image.open(shapes.files[1]).resize(size_wh), np.random.default_rng(0)
    for x in places:
        pixels = np.asarray(background) + random.normal(0, noise, (*size_wh[::-1], 1))
        if x is not None:
            pixels[10 : 10 + side, x : x + side] -= 60
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("noise", [0, 8])
def test_a_small_moving_object_is_new_and_a_still_scene_is_not(shapes, tmp_path, noise):
    places = [None, None, 50, 50, 62, 74, None, 50, None]
    video = write_video(tmp_path / "yard.mp4", list(scene(shapes, places, noise)), rate=1)
    kept, new = KeptFrames(), []
    for seconds, frame in frames(video):
        if not kept.repeats(frame):
            kept.keep(frame, tmp_path / f"{seconds}.jpg")
            new.append(places[round(seconds)])
    assert new == [None, 50, 62, 74]
    resumed = KeptFrames(tmp_path.glob("*.jpg"))
    assert all(resumed.repeats(frame) for _, frame in frames(video))
