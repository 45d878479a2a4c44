"""What keeps a large pool affordable."""

import os
import random
from types import SimpleNamespace

import faiss
import numpy as np
import pytest
import torch

from askbox.core.answers import Answer, Box, Click, Kind
from askbox.core.environment import Environment
from askbox.core.labels import ImageLabels
from askbox.core.sampling import MAX_TRAINED, training_sample
from askbox.core.settings import Settings
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.cache import read_entry, trim, write_entry
from askbox.ml_backend.service.prefetch import FRESH_PER_ROUND, READY, images_to_prepare
from askbox.selectors import neighbours
from askbox.selectors.state import LoopState


def test_the_cache_keeps_under_its_cap_and_keeps_what_is_in_use(tmp_path):
    random.seed(0)
    paths, entry = [tmp_path / "v1" / "a" / f"{i}.safetensors" for i in range(500)], torch.ones(250)
    for age, path in enumerate(paths):
        write_entry(path, {"x": entry}, max_bytes=200_000)
        os.utime(path, (age, age))
        assert read_entry(paths[0])
    assert 150_000 < sum(path.stat().st_size for path in paths if path.exists()) <= 200_000
    assert (paths[1].exists(), paths[-1].exists()) == (False, True)


def test_only_old_temporary_files_are_removed(tmp_path):
    old, new = (tmp_path / "v1" / "a" / f".{name}.tmp" for name in ("old", "new"))
    old.parent.mkdir(parents=True)
    for path in (old, new):
        path.touch()
    os.utime(old, (0, 0))
    trim(tmp_path, 1e9)
    assert (old.exists(), new.exists()) == (False, True)


def test_a_large_pool_is_prepared_in_bounded_chunks_until_all_of_it_was_seen():
    state, cached, seen = LoopState(["a"], range(5000), [], Settings()), [], set()
    store = SimpleNamespace(images=SimpleNamespace(digest=lambda i: "x" if i in seen else None))
    sizes, store.max_bytes = [], 2e10
    while len(seen) < 5000:
        store.has = lambda image, _, kept=frozenset(cached[-READY:]): image in kept
        chunk = images_to_prepare(state, store, None)
        cached += chunk
        seen.update(chunk)
        sizes.append(len(chunk))
    assert sizes == [READY + FRESH_PER_ROUND, *[FRESH_PER_ROUND] * 6]


def test_no_more_images_are_prepared_than_the_cache_has_room_for():
    state = LoopState(["a"], range(5000), [Answer(Kind.BOXES, 0)], Settings())
    store = SimpleNamespace(
        images=SimpleNamespace(digest=lambda image: None),
        has=lambda image, config: image == 0,
        bytes_of=lambda image, config: 2e7,
        max_bytes=2e10,
    )
    assert len(images_to_prepare(state, store, None)) == 500 + FRESH_PER_ROUND


@pytest.mark.parametrize("spread", [0.2, 5])
def test_the_neighbour_search_keeps_its_recall_on_any_data(spread, monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_EXACT", 0)
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(300, 32))[rng.integers(300, size=6000)]
    vectors = (centres + spread * rng.normal(size=centres.shape)).astype(np.float32)
    found, exact = neighbours.nearest_neighbours(vectors, 5), faiss.knn(vectors, vectors, 5)[1]
    assert (found[:, :, None] == exact[:, None, 1:]).any(1).mean() >= 0.95
    assert (neighbours._approximate_index(vectors, 5) is not None) == (spread < 1)


def test_training_takes_a_bounded_sample_that_rotates():
    drawn, clicked = (
        ImageLabels(drawn=(Box((0, 0, 1, 1), 0),)),
        ImageLabels(clicks=(Click((0, 0), 0),)),
    )
    known = {image: clicked if image % 2 else drawn for image in range(6000)}
    samples = [training_sample(known, seed) for seed in range(40)]
    assert all(len(each) == MAX_TRAINED and set(range(0, 128, 2)) <= set(each) for each in samples)
    assert set().union(*samples) == set(known)


def test_the_cache_shrinks_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    monkeypatch.setattr("askbox.detector.features.cache.LEAST_BYTES", 3000)
    for name in range(9):
        write_entry(tmp_path / "v1" / "a" / f"{name}.safetensors", {"x": torch.ones(250)}, 1e12)
    assert len(list(tmp_path.rglob("*.safetensors"))) == 3


def test_threads_are_bounded(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    for threads in (None, 3):
        Networks.of(Environment(askbox_threads=threads))
    assert chosen == [8, 3]
