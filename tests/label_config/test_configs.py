import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_studio_sdk.label_interface import LabelInterface

from askbox.core.answers import Ask, Box, Kind
from askbox.core.errors import AskboxError
from askbox.label_config.classes import classes_of
from askbox.label_config.copies import converted
from askbox.label_config.interface import parse, read_interface
from askbox.label_config.legacy import unwrapped
from askbox.label_config.user_config import new_config
from askbox.label_config.work_config import work_interface
from askbox.label_config.work_project import config_for
from askbox.questions.boxes import rectangle
from askbox.questions.kinds import prediction_result, read_answers
from askbox.questions.shapes import read_boxes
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


def interface_of(config):
    return read_interface(parse(config))


@given(st.lists(st.text("ab é猫<>&\"'-/{},", min_size=1), min_size=1, max_size=4, unique=True))
def test_users_text_stays_text(names):
    assert interface_of(new_config(names)).classes == names


def test_a_control_that_the_user_took_out_stays_hidden_for_the_answers_that_use_it():
    classes = classes_of(parse(THEIRS))
    first = config_for(7, parse(THEIRS), classes)
    assert config_for(7, parse(THEIRS), classes, first) == first
    without = parse(re.sub("<Choices.*</Choices>", "", THEIRS))
    second = config_for(7, without, classes, first)
    (kept,) = parse(second).findall(".//*[@name='quality']")
    assert (kept.get("required"), kept.getparent().get("style")) == (None, "display:none")
    assert config_for(7, without, classes, second) == second
    assert config_for(7, parse(THEIRS), classes, second) == first


@given(
    st.lists(st.builds(Box, boxes(), st.integers(0, 1)), max_size=4, unique_by=lambda b: b.xyxy),
    st.sampled_from([THEIRS, SEPARATE]),
)
def test_a_copy_holds_the_boxes_in_the_users_controls_and_their_other_answers(drawn, config):
    theirs = interface_of(config)
    work = work_interface(theirs, ["first", "second"])
    result = [item for i, box in enumerate(drawn) for item in rectangle(box, f"r{i}", work)]
    shown = [box for box, _ in read_boxes(result, work)]
    notes = [{"id": f"r{i}", "from_name": "quality", "value": {}} for i in range(len(drawn))]
    ours = {"from_name": "askbox_mode", "value": {}}
    copy = converted([*result, *notes, ours], shown[1:], work, theirs, {"quality"})
    assert [box for box, _ in read_boxes(copy, theirs)] == shown[1:]
    assert [item for item in copy if not item["value"]] == notes[1:] or shown[0].xyxy in {
        box.xyxy for box in shown[1:]
    }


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
    assert LabelInterface(config).validate_prediction(prediction, return_errors=True) == []
    answer = read_answers(result, Ask(Kind.BOXES, 1), interface)[0]
    assert answer.predrawn == answer.accepted == len(drawn)
    for read, box in zip(answer.boxes, drawn, strict=True):
        assert (read.label, read.xyxy) == (box.label, pytest.approx(box.xyxy, abs=1e-9))


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "windows-1252", "UTF-16"])
def test_an_xml_declaration_does_not_garble_class_names(encoding):
    config = f'<?xml version="1.0" encoding="{encoding}"?>' + new_config(["café", "猫"])
    assert interface_of(config).classes == ["café", "猫"]


@pytest.mark.parametrize("again", ['<Label value="a"/>', '<Label value="Also a" alias="a"/>'])
def test_a_repeated_label_is_one_class(again):
    config = SEPARATE.replace("</Labels>", f"{again}</Labels>")
    assert classes_of(parse(config)).categories == [(0, "a"), (1, "b")]


def test_a_point_under_the_same_labels_does_not_spoil_the_boxes():
    interface, box = interface_of(SEPARATE), Box((0.0, 0.0, 0.5, 0.5), 1)
    point = {"id": "p", "from_name": "l", "value": {"x": 5, "y": 5, "width": 1, "labels": ["a"]}}
    result = [*prediction_result(Ask(Kind.BOXES, 1, (box,)), interface), point]
    assert read_answers(result, Ask(Kind.BOXES, 1), interface)[0].boxes == (box,)


@pytest.mark.parametrize(
    ("pinned", "kept"),
    [
        (('hotkey="1" category="1"', 'hotkey="2" category="0"'), [None, None]),
        (('hotkey="c" category="17"', 'hotkey="1" category="0"'), ["17", None]),
        (('category="1" hotkey="1"', 'hotkey="2" category="0"'), ["1", None]),
    ],
)
def test_the_upgrade_keeps_the_categories_that_were_the_users(pinned, kept):
    own = SEPARATE.replace('"a"', f'"a" {pinned[0]}').replace('"b"', f'"b" {pinned[1]}')
    wrapped = f'<View><View className="askbox-theirs">{own}</View></View>'
    assert [tag.get("category") for tag in parse(unwrapped(parse(wrapped))).iter("Label")] == kept
