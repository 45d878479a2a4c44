import numpy as np

from askbox.core.boxes import Detections
from askbox.selectors.doubts import DoubtfulObjects
from askbox.selectors.duplicates import copies_ahead
from tests.selectors.test_policies import context


def fixed_camera(images, objects=3):
    """Every image has the same signature, and objects in places of its own."""
    plan, random = context(images, minutes=3), np.random.default_rng(0)
    for image in range(images):
        low = random.uniform(0, 0.9, (objects, 2))
        plan.observed.signatures[image] = plan.observed.signatures[0]
        plan.observed.found[image] = Detections(
            np.hstack([low, low + 0.1]),
            np.full((objects, 3), 0.3),
            random.normal(size=(objects, 4)),
        )
    return plan


def test_a_fixed_cameras_images_are_copies_only_where_the_objects_stay_put():
    plan = fixed_camera(6)
    found = plan.observed.found
    found[3] = Detections(found[1].xyxy + 0.01, found[1].scores, found[1].embeddings)
    assert copies_ahead(range(6), plan.observed) == {0: 0, 1: 0, 2: 0, 3: 1, 4: 0, 5: 0}


def test_its_empty_images_are_copies_but_not_those_with_faint_objects():
    plan = fixed_camera(6)
    found = plan.observed.found
    for image in (1, 4, 5):
        found[image] = Detections(np.zeros((0, 4)), np.zeros((0, 3)), np.zeros((0, 4)))
    for image in (2, 3):
        found[image] = Detections(found[image].xyxy, found[image].scores / 10, np.zeros((3, 4)))
    assert copies_ahead(range(6), plan.observed) == {0: 0, 1: 0, 2: 0, 3: 0, 4: 1, 5: 2}


def test_its_crowded_images_are_no_copies():
    assert not any(copies_ahead(range(20), fixed_camera(20, objects=200).observed).values())


def test_class_questions_reach_many_of_its_images():
    assert len({ask.image for ask in DoubtfulObjects().select(fixed_camera(60), [])}) > 4
