"""A work project's config and task data, made from the user's."""

import json

from lxml import etree
from PIL import Image

from askbox.core.answers import Ask, Box, Kind
from askbox.label_config.interface import find, parse, read_interface
from askbox.label_config.user_config import new_config
from askbox.label_config.work_config import BLANK, filled, page_data, work_config, work_interface

NESTED = new_config(["cat", "dog"]).replace("$image", "$photo.url")
INTERFACE = work_interface(read_interface(parse(NESTED)), ["a", "b"])


def test_the_users_config_is_left_as_it_was():
    theirs = parse(NESTED)
    assert work_config(theirs, ["a", "b"]) == work_config(theirs, ["a", "b"])
    assert etree.tostring(theirs) == etree.tostring(parse(NESTED))


def test_the_users_hotkeys_pick_the_same_class_in_every_template():
    theirs = parse(NESTED.replace('value="dog"', 'value="dog" hotkey="1"'))
    tags = find(parse(work_config(theirs, ["a", "b"])), "Label", "Choice")
    keys = [(tag.get("alias"), tag.get("hotkey")) for tag in tags if tag.get("alias") in ("a", "b")]
    assert keys == [("a", "2"), ("b", "1")] * 3


def test_a_task_holds_either_its_image_or_its_picture():
    source = {"photo": {"url": "cat.jpg", "camera": 3}, "note": "At noon."}
    whole = filled(source, None, "", [], INTERFACE)
    assert (whole["photo"], whole["askbox_picture"]) == (source["photo"], BLANK)
    question = filled(source, "crop", "Does it fit?", [], INTERFACE)
    assert (question["photo"], question["note"]) == ({"url": BLANK, "camera": 3}, "At noon.")
    assert source["photo"]["url"] == "cat.jpg"
    assert filled({}, "crop", "", [], INTERFACE)["photo"] == {"url": BLANK}  # a deleted source


def test_a_full_grid_is_small(shapes):
    tiles = tuple(Ask(Kind.YES_NO, i, (Box(shapes.objects[i][0].xyxy, 0),)) for i in range(1, 13))

    def picture(image):
        return Image.open(shapes.files[image])

    data = page_data(Ask(Kind.YES_NO, 1, tiles=tiles), {}, picture, INTERFACE)
    assert len(json.dumps(data)) < 50_000
