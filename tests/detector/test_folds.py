from collections import defaultdict
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Box, Click
from askbox.core.labels import ImageLabels
from askbox.detector.folds import assign_folds, cluster, is_lopsided

BOXED = ImageLabels((Box((0, 0, 1, 1), 0),))
CLICKED = ImageLabels(clicks=(Click((0.48, 0.52), 0),))
LABELS = st.sampled_from([BOXED, BOXED, ImageLabels(()), CLICKED])
IMAGES = st.tuples(LABELS, st.sampled_from([None, None, "a", "b", "c"]), st.integers(0, 19))


@given(st.lists(IMAGES, min_size=1, max_size=14))
def test_a_group_and_its_near_copies_lie_in_one_fold(images):
    labels = [replace(each, group=group) for each, group, _ in images]
    signatures = np.eye(20)[[look for _, _, look in images]]
    clusters = cluster(dict(enumerate(labels)), signatures.__getitem__)
    folds = assign_folds(dict(enumerate(labels)), clusters)
    sides = defaultdict(set)
    for image, (_, group, look) in enumerate(images):
        for relation in {group, look if labels[image].drawn != () else None} - {None}:
            sides[relation].add(folds.get(image))
    assert all(len(each) == 1 for each in sides.values())
    with_boxes = [image for image, each in enumerate(labels) if each.drawn]
    if folds:
        assert len({folds[image] for image in with_boxes}) > 1
    else:
        assert len({clusters[image] for image in with_boxes}) < 2


def test_images_of_a_fixed_camera_are_copies_only_if_most_objects_stay():
    def board(*columns, label=0):
        return ImageLabels(tuple(Box((x / 10, 0.9, (x + 1) / 10, 1), label) for x in columns))

    boards = [board(0, 1, 9), board(0, 2, 9), board(0), board(4), board(4, label=1), board()]
    clusters = cluster(dict(enumerate(boards)), lambda images: np.ones((len(images), 1)))
    assert list(clusters.values()) == [0, 0, 1, 2, 3, 4]


def test_unrelated_images_are_dealt_in_turn():
    known = {5: BOXED, 6: ImageLabels(()), 7: BOXED, 8: ImageLabels(clicks=()), 9: BOXED}
    folds = assign_folds(known, {image: image for image in known})
    assert folds == {5: 0, 7: 1, 9: 2, 6: 0}
    assert not is_lopsided(folds)


def test_a_large_group_makes_the_folds_lopsided():
    known = dict.fromkeys(range(9), BOXED)
    assert is_lopsided(assign_folds(known, {image: max(image, 6) for image in known}))
