import math
import threading
from types import SimpleNamespace

import pytest

from askbox.core.errors import UnreadableImage
from askbox.core.images import content_digest
from askbox.core.progress import silently
from askbox.ml_backend.service import image_files
from askbox.ml_backend.service.image_files import DOWNLOADS, examine
from askbox.ml_backend.studio.client import StudioError


def test_files_are_fetched_together_and_each_result_stays_with_its_image():
    together = threading.Barrier(DOWNLOADS, timeout=30)

    def read(image):
        together.wait()
        if image == 3:
            raise UnreadableImage("gone")
        return bytes([image])

    images = range(2 * DOWNLOADS)
    files, reasons = examine(SimpleNamespace(read=read), images, silently, "", math.inf)
    assert reasons == {3: "gone"}
    assert {image: file.digest for image, file in files.items()} == {
        image: content_digest(bytes([image])) for image in images if image != 3
    }


def test_a_deadline_keeps_all_that_was_read_and_blames_no_image(monkeypatch):
    fetched = []
    monkeypatch.setattr(image_files, "time", SimpleNamespace(monotonic=lambda: len(fetched)))
    source = SimpleNamespace(read=lambda image: fetched.append(image) or bytes(image))
    files, reasons = examine(source, range(100), silently, "", deadline=10)
    assert (list(files), reasons) == (sorted(fetched), {})
    assert 10 <= len(fetched) < 10 + DOWNLOADS


def test_an_outage_is_no_fault_of_an_image():
    def read(image):
        raise StudioError("down")

    with pytest.raises(StudioError):
        examine(SimpleNamespace(read=read), range(100), silently, "", math.inf)
