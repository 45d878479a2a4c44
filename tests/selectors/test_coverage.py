import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.boxes import Detections
from askbox.selectors.coverage import by_coverage

LOOKS = np.eye(5)


def image(*looks, scores=(0.9, 0)):
    return Detections(
        np.zeros((len(looks), 4)), np.tile(scores, (len(looks), 1)), LOOKS[list(looks)]
    )


def order(images, labelled=(), examples=(5, 5)):
    critical = np.ones(sum(map(len, images)))
    found = dict(enumerate(images))
    return list(
        by_coverage(found, critical, LOOKS[list(labelled)], np.array(examples), 1, picks=99)
    )


def test_common_looks_without_a_label_come_first_and_each_only_once():
    looks = [0] * 8 + [1] * 2 + [2] * 5 + [3]
    ranked = order([image(look) for look in looks], labelled=[0])
    assert [looks[place] for place in ranked[:3]] == [2, 1, 3]


def test_a_class_with_few_examples_outweighs_a_commoner_look():
    images = [image(0)] * 5 + [image(1, scores=(0, 0.9)), image(2), image()]
    assert order(images, examples=(50, 1))[0] == 5
    assert order(images, examples=(50, 50))[0] == 0


def test_one_object_teaches_a_look_more_cheaply_than_a_crowd():
    assert order([image(*[0] * 9), image(0), image(1)], labelled=[1])[0] == 1


@given(st.integers(0, 1000), st.sampled_from([1, 0.02]))
def test_every_image_is_ranked_once_whatever_the_scale_of_the_scores(seed, scale):
    rng = np.random.default_rng(seed)
    found = {
        10 * place: Detections(rng.random((n, 4)), rng.random((n, 2)), rng.normal(size=(n, 5)))
        for place, n in enumerate([1, *rng.integers(0, 5, 8)])
    }
    given_ = np.ones(sum(map(len, found.values()))), LOOKS[: seed % 3], np.zeros(2), seed % 7, 99
    scaled = {i: Detections(d.xyxy, scale * d.scores, d.embeddings) for i, d in found.items()}
    ranked = list(by_coverage(scaled, *given_))
    assert sorted(ranked) == list(found)
    assert ranked[0] == next(by_coverage(found, *given_))
