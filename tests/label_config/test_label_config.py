from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_studio_sdk.label_interface import LabelInterface

from askbox.core.answers import Ask, Box, Kind
from askbox.core.errors import AskboxError
from askbox.label_config.interface import find, own_part, parse, read_interface
from askbox.label_config.state import State, read_state
from askbox.label_config.templates import categories, new_config, with_classes, wrap
from askbox.questions.kinds import prediction_result, read_answers
from tests.detector.test_geometry import boxes

THEIRS = """<View style="display:flex">
  <!-- a note of their own -->
  <Image name="photo" value="$img"/>
  <RectangleLabels name="tag" toName="photo">
    <Label value="zebra"/><Label value="Cat, big" alias="cat" hotkey="1"/>
  </RectangleLabels>
  <Choices name="quality" toName="photo" required="true"><Choice value="blurred"/></Choices>
</View>"""
SEPARATE = """<View><Image name="i" value="$image"/><Rectangle name="r" toName="i"/>
<Labels name="l" toName="i"><Label value="a"/><Label value="b"/></Labels></View>"""


def category_ids(config):
    return [number for number, _ in categories(config)]


def interface_of(config):
    return read_interface(parse(config))


def test_wrapping_keeps_their_names_and_writes_down_what_ours_would_shift():
    wrapped = wrap(THEIRS, State())
    interface = interface_of(wrapped)
    assert (interface.image, interface.image_key, interface.box_control) == ("photo", "img", "tag")
    assert interface.classes == ["zebra", "cat"]
    assert "a note of their own" in wrapped
    pinned = [
        (t.get("hotkey"), t.get("category"))
        for t in find(own_part(parse(wrapped)), "Label", "Choice")
    ]
    assert pinned == [("2", "2"), ("1", "1"), ("3", "0")]


@pytest.mark.parametrize("config", [THEIRS, SEPARATE, "\ufeff" + THEIRS.replace("\n", "\r\n")])
def test_wrapping_is_idempotent_and_reversible(config):
    state = State().with_settings({"gamma": 0.5})
    connected = wrap(config, state)
    LabelInterface(connected).validate()
    assert wrap(connected, state) == connected
    assert read_state(parse(connected)) == state
    disconnected = wrap(connected, State(connected=False))
    assert own_part(parse(disconnected)).get("visibleWhen") is None
    assert wrap(disconnected, state) == connected


def test_a_tag_added_beside_our_views_is_kept():
    edited = wrap(THEIRS, State()).removesuffix("</View>") + '<Header value="Mind the gap"/></View>'
    assert [tag.get("value") for tag in find(own_part(parse(wrap(edited, State()))), "Header")] == [
        "Mind the gap"
    ]


def test_a_new_class_reaches_every_template_and_shifts_no_id():
    config = wrap(new_config(["dog", "cat"]), State())
    grown = wrap(with_classes(config, ["ant"]), State())
    assert (category_ids(config), category_ids(grown)) == ([1, 0], [1, 0, 2])
    assert grown.count('value="ant"') == 3


@given(
    st.lists(st.text("ab é猫<>&\"'-/{},", min_size=1), min_size=1, max_size=4, unique=True),
    st.text("->a"),
)
def test_users_text_stays_text(names, old_version):
    state = State(before={"model_version": old_version})
    root = parse(wrap(new_config(names), state))
    assert (read_interface(root).classes, read_state(root)) == (names, state)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("<View>", "not valid XML"),
        ('<View><Text name="t" value="$t"/></View>', "no <Image>"),
        ('<View><Image name="i" value="$i"/></View>', "no <RectangleLabels>"),
        (THEIRS.replace('value="$img"', 'valueList="$img"'), "one image"),
        (SEPARATE.replace('<Label value="a"/><Label value="b"/>', ""), "no <Label>"),
        ("<View>" + " " * 1_000_000 + "</View>", "larger than"),
    ],
    ids=range(6),
)
def test_an_unsuitable_config_says_what_it_lacks(config, message):
    with pytest.raises(AskboxError, match=message):
        interface_of(config)


def test_a_class_name_that_label_studio_would_substitute_is_refused():
    with pytest.raises(AskboxError, match="cannot show"):
        new_config(["$image"])


@given(
    st.lists(st.builds(Box, boxes(), st.integers(0, 1)), max_size=4),
    st.sampled_from([THEIRS, SEPARATE]),
)
def test_predrawn_boxes_are_valid_and_read_back(drawn, config):
    interface = interface_of(config)
    result = prediction_result(Ask(Kind.BOXES, 1, tuple(drawn)), interface)
    prediction = {"result": result, "score": 0.5, "model_version": "v"}
    assert (
        LabelInterface(wrap(config, State())).validate_prediction(prediction, return_errors=True)
        == []
    )
    answer = read_answers(result, Ask(Kind.BOXES, 1), interface)[0]
    assert answer.predrawn == answer.accepted == len(drawn)
    for read, box in zip(answer.boxes, drawn, strict=True):
        assert (read.label, read.xyxy) == (box.label, pytest.approx(box.xyxy, abs=1e-9))


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "windows-1252", "UTF-16"])
def test_an_xml_declaration_does_not_garble_class_names(encoding):
    config = f'<?xml version="1.0" encoding="{encoding}"?>' + new_config(["café", "猫"])
    assert interface_of(wrap(config, State())).classes == ["café", "猫"]


def test_comments_around_the_config_are_kept():
    wrapped = wrap(f"<!--one--><!--two-->{SEPARATE}<!--three-->", State())
    assert [note.text for note in own_part(parse(wrapped))] == ["one", "two", ANY, "three"]
    assert wrap(wrapped, State()) == wrapped


@pytest.mark.parametrize("again", ['<Label value="a"/>', '<Label value="Also a" alias="a"/>'])
def test_a_repeated_label_is_one_class(again):
    config = SEPARATE.replace("</Labels>", f"{again}</Labels>")
    assert (interface_of(config).classes, category_ids(config)) == (["a", "b"], [0, 1])


def test_a_point_under_the_same_labels_does_not_spoil_the_boxes():
    interface, box = interface_of(SEPARATE), Box((0.0, 0.0, 0.5, 0.5), 1)
    point = {"id": "p", "from_name": "l", "value": {"x": 5, "y": 5, "width": 1, "labels": ["a"]}}
    result = [*prediction_result(Ask(Kind.BOXES, 1, (box,)), interface), point]
    assert read_answers(result, Ask(Kind.BOXES, 1), interface)[0].boxes == (box,)
