"""Reading another model's predictions for a project's images."""

import json

import pytest

from askbox.core.answers import Box
from askbox.core.errors import AskboxError
from askbox.core.progress import silently
from askbox.datasets.predictions import PoolImages, read_predictions

URLS = {
    1: "/data/local-files/?d=abc/day1/001.jpg",
    2: "/data/local-files/?d=abc/day2/001.jpg",
    3: "/data/upload/4/0a1b2c3d-yard_2.png",
    4: "s3://bucket/gate.jpg",
    5: "https://example.com/unlisted.jpg",
    6: "data:image/png;base64,AAAA",
}
POOL = PoolImages(["dog", "traffic light"], URLS, list(URLS), None, lambda _: (200, 100))
NAMES = ["C:\\set\\day1\\001.jpg", "day2/001.jpg", "yard (2).bmp", "4-gate.jpg", "other.jpg"]
LISTING = {
    "images": [{"id": f"i{number}", "file_name": name} for number, name in enumerate(NAMES, 1)],
    "categories": [{"id": 7, "name": "Traffic_Light"}, {"id": 8, "name": "bus"}],
}


def result(image, category=7, score=0.9, bbox=(20, 20, 80, 40)):
    return {"image_id": f"i{image}", "category_id": category, "bbox": bbox, "score": score}


def read(tmp_path, content, listing=None, **options):
    for name, each in (("boxes", content), ("names", listing)):
        (tmp_path / f"{name}.json").write_text(json.dumps(each), "utf-8-sig")
    names = listing and tmp_path / "names.json"
    return read_predictions(tmp_path / "boxes.json", POOL, silently, names, **options)


def test_a_whole_file_and_a_bare_list_give_the_same_boxes(tmp_path):
    results = [result(image, score=1 - image / 10) for image in (1, 3, 4, 5)]
    results += [result(1, score=0.5), result(2, score=0.1), result(2, 8), result(2, bbox=[0] * 4)]
    found = read(tmp_path, results, LISTING)
    assert found == read(tmp_path, {**LISTING, "annotations": results})
    expected = {image: (Box((0.1, 0.2, 0.5, 0.6), 1, 1 - image / 10),) for image in (1, 3, 4)}
    assert found.boxes == {**expected, 2: ()}
    for note in ("lacks: bus", "no boxes of: dog", "such as other.jpg", "has no area"):
        assert note in " ".join(found.notes)
    assert list(read(tmp_path, results, LISTING, limit=2).boxes) == [1, 2]


@pytest.mark.parametrize(
    ("results", "listing", "message"),
    [
        ([result(1)], None, "Add --names"),
        ([result(9)], LISTING, "on image i9, but does not list both"),
        ([result(1, 8)], LISTING, r"No class of .* \(bus\) is named like"),
        ([result(1, score=90)], LISTING, "Scores must be from 0 to 1"),
        ([result(1, score=0.1)], LISTING, "no box to offer.* score under 0.4"),
        ([result(1, bbox=(0.1, 0.1, 0.2, 0.2))], LISTING, "smaller than a pixel"),
        ([result(5)], LISTING, "fit no single task"),
    ],
)
def test_a_file_that_offers_nothing_is_refused_with_the_cause(tmp_path, results, listing, message):
    with pytest.raises(AskboxError, match=message):
        read(tmp_path, results, listing)
