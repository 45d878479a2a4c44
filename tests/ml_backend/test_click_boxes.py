"""The boxes that rounds made from clicks are kept for exports."""

from askbox.core.answers import Answer, Box, Click, Kind
from askbox.core.labels import ProjectLabels
from askbox.core.settings import Settings
from askbox.ml_backend.service.click_boxes import store_click_boxes, stored_click_boxes
from askbox.ml_backend.service.ledger import Ledger

CLICKED = [Answer(Kind.CLICKS, image, clicks=(Click((0.5, 0.5), 0),)) for image in (1, 2)]
FIRST, SECOND = (Box((0.4, 0.4, 0.6, 0.6), 0, 0.7),), (Box((0.3, 0.3, 0.7, 0.7), 0, 0.8),)


def labels(*later, classes=("a", "b")):
    return ProjectLabels([*classes], [1, 2], [*CLICKED, *later], Settings())


def test_boxes_last_until_their_image_gets_new_boxes_or_answers(tmp_path):
    ledger = Ledger(tmp_path)
    store_click_boxes(ledger, labels(), {1: FIRST, 2: FIRST})
    store_click_boxes(ledger, labels(), {2: SECOND})
    assert stored_click_boxes(ledger, labels()) == {1: FIRST, 2: SECOND}
    assert stored_click_boxes(ledger, labels(Answer(Kind.YES_NO, 1, denied=FIRST))) == {2: SECOND}
    assert stored_click_boxes(ledger, labels(classes=("b", "a"))) == {}
