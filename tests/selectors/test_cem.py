"""The expected numbers were worked out from the formulas in docs/method.md with a calculator."""

from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Kind
from askbox.core.boxes import Detections
from askbox.core.settings import Settings
from askbox.selectors.cem import (
    Labelled,
    Miner,
    criticalness,
    progress,
    progress_weights,
    question_kind,
)
from askbox.selectors.graph import MAX_DISTANCE, geodesic_distances, mark_labelled, neighbour_graph


@pytest.mark.parametrize(
    ("x", "mu", "var", "expected"),
    [
        (0, 1, 0.2, 1),
        (1, 1, 0.2, 1),
        (2, 1, 0.2, 0.082085),  # e^-2.5
        (2, 1.5, 0.5, 0.778801),  # e^-0.25
        (3, 1.5, 0.5, 0.105399),  # e^-2.25
        (182, 180, 1, 0.135335),  # e^-2
    ],
)
def test_progress(x, mu, var, expected):
    assert progress(x, mu, var) == pytest.approx(expected, abs=1e-6)


def test_criticalness_and_question_kind():
    settings = Settings()
    in_image, in_class, ldist = np.array([0, 2, 0]), np.array([0, 6, 7]), np.array([3, 2, 2.5])
    weights = progress_weights(in_image, in_class, ldist, 5, settings)
    assert weights.balance == pytest.approx([1, 0.049787, 0.135335], abs=1e-6)  # 1, e^-3, e^-2
    assert weights.representativeness == pytest.approx([0.894601, 0.221199, 0.632121], abs=1e-6)
    assert weights.hardness == pytest.approx(0.535261, abs=1e-6)  # mean ldist 2.5: e^-0.625

    scores = criticalness(np.array([0.9, 0.5, 0.2]), np.array([0.9, 0.9, 0.3]), weights, settings)
    assert scores == pytest.approx([1.078920, 0.283238, 0.207017], abs=1e-6)
    assert [question_kind(weights, i, 20) for i in range(3)] == [
        Kind.YES_NO,
        Kind.CLASS,
        Kind.YES_NO,
    ]
    assert question_kind(weights, 1, classes=1) is Kind.YES_NO


def test_an_edge_needs_only_one_end_to_want_it():
    graph = neighbour_graph(np.array([[0.0], [1], [3], [10], [100], [101]]), k=1)
    assert {(a, b) for a, b in zip(*graph.nonzero(), strict=True) if a < b} == {
        (0, 1),
        (1, 2),
        (2, 3),
        (4, 5),
    }
    assert geodesic_distances(graph, np.array([0])).tolist() == [
        0,
        1,
        2,
        3,
        MAX_DISTANCE,
        MAX_DISTANCE,
    ]


def test_equal_vectors_are_not_their_own_neighbours():
    graph = neighbour_graph(np.zeros((9, 2)), k=4)
    assert not graph.diagonal().any()
    assert (graph.sum(1) >= 4).all()


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 4), st.integers(0, 3))
def test_incremental_distance_equals_a_full_recomputation(seed, nodes, k, labelled_at_first):
    random = np.random.default_rng(seed)
    graph = neighbour_graph(random.normal(size=(nodes, 2)), k)
    # Floyd-Warshall, which shares no code with the product.
    edges = np.where(graph.toarray() > 0, 1.0, np.inf)
    np.fill_diagonal(edges, 0)
    for via in range(nodes):
        edges = np.minimum(edges, edges[:, via, None] + edges[via])

    order = random.permutation(nodes)
    ldist = geodesic_distances(graph, order[:labelled_at_first])
    for done in range(labelled_at_first, nodes):
        mark_labelled(graph, ldist, order[done])
        assert ldist.tolist() == edges[order[: done + 1]].min(0).clip(max=MAX_DISTANCE).tolist()


def detections(scores, embeddings):
    xyxy = np.array([[i / 100, 0, 1, 1] for i in range(len(scores))]).reshape(-1, 4)
    return Detections(xyxy, np.array(scores, dtype=float), np.array(embeddings, dtype=float))


def nothing_labelled(classes, dimensions):
    return Labelled(np.zeros((0, dimensions)), np.zeros(classes, dtype=int), {})


def test_balance_turns_to_a_rare_class_once_the_common_one_has_its_share():
    found = {i: detections([[0.9, 0] if i < 30 else [0, 0.3]], [[i]]) for i in range(40)}
    miner = Miner(found, nothing_labelled(2, 1), quota=5, settings=Settings(cem_rep_weight=0))
    labels = [ask.boxes[0].label for ask in islice(miner.questions(set(found)), 12)]
    # After seven picks, 0.9 e^-2 falls under 0.3.
    assert labels == [0] * 7 + [1] * 5


def test_yes_no_comes_first_and_class_questions_once_labels_are_dense():
    random = np.random.default_rng(0)
    found = {
        i: detections(random.dirichlet([1] * 4, 2)[:, :3], random.normal(size=(2, 3)))
        for i in range(150)
    }
    miner = Miner(found, nothing_labelled(3, 3), quota=15, settings=Settings())
    asks = list(miner.questions(set(found)))
    assert len({(ask.image, ask.boxes[0].xyxy) for ask in asks}) == len(asks) == 300
    assert {ask.kind for ask in asks[:20]} == {Kind.YES_NO}
    assert {ask.kind for ask in asks[100:]} == {Kind.CLASS}


@given(st.integers(0, 1000), st.sampled_from([0.0, 2.0]))
def test_scoring_only_the_front_runners_gives_the_same_questions(seed, hard_mu):
    rng = np.random.default_rng(seed)
    found = {
        image: Detections(rng.random((6, 4)), rng.random((6, 3)) / 3, rng.normal(size=(6, 4)))
        for image in range(10)
    }
    labelled = Labelled(np.zeros((1, 4)), np.zeros(3, dtype=int), {})

    def questions(front_runners):
        with patch("askbox.selectors.cem.FRONT_RUNNERS", front_runners):
            miner = Miner(found, labelled, 10, Settings(cem_hard_mu=hard_mu, cem_hard_var=5))
            return list(miner.questions(set(range(8))))

    assert questions(5) == questions(60)
    assert len(questions(5)) == 48
