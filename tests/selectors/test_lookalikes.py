from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Ask, Box, Kind
from askbox.core.settings import Settings
from askbox.selectors.lookalikes import is_unsettled, repeats_last, settled_boxes
from askbox.selectors.state import LoopState


def at(x, score=1.0, label=None):
    return Box((x, 0.1, x + 0.1, 0.2), label, score)


def test_a_box_that_was_refused_as_one_class_is_still_asked_as_another():
    yes, no, waiting = (Ask(Kind.YES_NO, image, (at(0, label=0),)) for image in (1, 2, 3))
    nothing = Ask(Kind.CLASS, 4, (at(0),)).answered(None, False)
    answers = [yes.answered(0, True), no.answered(0, False), nothing]
    state = LoopState(["a", "b"], range(1, 6), answers, Settings(), pending=[waiting])
    for label, images in enumerate(([5], [2, 3, 5])):
        settled = settled_boxes(state, label)
        assert [i for i in state.images if is_unsettled(i, at(0.01), settled)] == images


def test_one_object_in_many_frames_does_not_crowd_out_the_others():
    frames = [at(0.5, 0.9), at(0.501, 0.89), at(0.5, 0.88)]
    assert repeats_last([*frames, at(0.1, 0.5), at(0.5, 0.6)]) == [0, 4, 3, 1, 2]


@given(st.lists(st.builds(at, st.floats(0, 0.1), st.floats(0, 1)), max_size=12))
def test_no_box_is_lost_and_the_best_stays_first(boxes):
    order = repeats_last(boxes)
    assert sorted(order) == list(range(len(boxes)))
    assert all(boxes[order[0]].score >= box.score for box in boxes)
