from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Kind
from askbox.core.labels import ImageLabels
from askbox.selectors.scenes import ENOUGH_IMAGES, NewScenes, untaught
from tests.selectors.test_policies import BOX, context, queue

SCENES = np.eye(40)


def two_cameras(taught=(12,)):
    """Even images are of one scene and odd ones of another. `taught` gives the odd one's labels."""
    plan = context(60, minutes=1)
    labels = {100: ImageLabels((BOX,) * 12)}
    labels |= {101 + 2 * place: ImageLabels((BOX,) * count) for place, count in enumerate(taught)}
    plan.model.labels = labels
    plan.state.labels.update(labels)
    plan.model.scene = lambda image: SCENES[image % 2]
    return plan


def test_a_scene_that_nobody_has_shown_is_boxed_before_any_question():
    asks = queue(two_cameras(taught=()))
    new = NewScenes().select(two_cameras(taught=()), [])
    assert [(ask.kind, ask.image % 2) for ask in new] == [(Kind.BOXES, 1)] * ENOUGH_IMAGES
    assert max(map(asks.index, new)) < [ask.kind for ask in asks].index(Kind.CLASS)
    whole = Counter(ask.image for ask in asks if not ask.kind.is_question)
    assert max(whole.values()) == 1


def test_a_scene_is_taught_by_enough_objects_or_enough_images():
    taught = (6,), (12,), (4, 4, 4), (0,) * 4
    assert [len(NewScenes().select(two_cameras(each), [])) for each in taught] == [2, 0, 0, 0]


def test_no_scene_is_new_where_the_proposer_finds_the_objects():
    plan = two_cameras(taught=())
    plan.model.reliance = np.zeros(3)
    assert NewScenes().select(plan, []) == []


def test_images_that_are_all_different_form_no_scene():
    assert untaught(SCENES, iter(())) == []


def test_labelled_images_are_read_only_until_every_scene_is_taught():
    lessons = iter([(SCENES[0], 1.0)] * 9)
    assert untaught(SCENES[[0] * 20], lessons) == []
    assert len(list(lessons)) == 8


@given(st.lists(st.integers(10, 30), min_size=1, max_size=5))
def test_new_scenes_take_turns(sizes):
    scene_of = np.repeat(np.arange(len(sizes)), sizes)
    picks = untaught(SCENES[scene_of], iter(()))
    assert len(set(picks)) == len(picks)
    assert Counter(scene_of[picks].tolist()) == dict.fromkeys(range(len(sizes)), ENOUGH_IMAGES)
    assert len(set(scene_of[picks[:ENOUGH_IMAGES]])) >= min(len(sizes), 2)
