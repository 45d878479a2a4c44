"""Speed without Label Studio, each against a baseline in the same run.

python -m benchmarks.speed DATASET [first-pass] [cem] [pool]
"""

import argparse
import resource
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import faiss
import numpy as np
import torch
from torchvision.models.detection import FasterRCNN, fasterrcnn_resnet50_fpn
from torchvision.transforms.functional import to_tensor

from askbox.core.answers import Answer, Kind
from askbox.core.boxes import Detections
from askbox.core.environment import Environment, feature_folder
from askbox.core.images import decode
from askbox.core.labels import merge_answers
from askbox.core.sampling import shuffled
from askbox.core.settings import Settings
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureConfig, FeatureStore, compute_features
from askbox.detector.geometry import jitter
from askbox.detector.head_learner import HeadLearner
from askbox.detector.heads import regions
from askbox.detector.training import train
from askbox.loop import fit, select
from askbox.selectors import cem, graph
from askbox.selectors.neighbours import nearest_neighbours
from askbox.selectors.state import LoopState
from askbox.simulation.dataset import Split

IMAGES, BOXED = 500, 40  # of the dataset's pool
CANDIDATES, PICKS, RECOMPUTED_PICKS = 100_000, 1000, 50


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def faster_rcnn(classes: int, **size: int) -> FasterRCNN:
    """With random weights, and otherwise as it would be fine-tuned."""
    from torchvision.ops.misc import FrozenBatchNorm2d

    with patch("torchvision.models.detection.faster_rcnn.nn.BatchNorm2d", FrozenBatchNorm2d):
        model = fasterrcnn_resnet50_fpn(num_classes=classes + 1, weights_backbone=None, **size)
    for name, weight in model.backbone.body.named_parameters():
        weight.requires_grad_(name.startswith(("layer2", "layer3", "layer4")))
        weight.data *= 0.5  # or the frozen norms let the activations overflow
    return model


def part_of(dataset: Path) -> Split:
    pool = Split.load(dataset / "pool.json")
    return pool.part(shuffled(pool.files)[:IMAGES])


def boxed(pool: Split, count: int) -> list[Answer]:
    return [Answer(Kind.BOXES, i, tuple(pool.objects[i])) for i in shuffled(pool.files, 1)[:count]]


def first_pass(pool: Split, store: FeatureStore) -> None:
    feature_config = FeatureConfig(proposer=True)
    model = train(
        pool.classes, merge_answers(boxed(pool, BOXED)), store, feature_config, Settings()
    ).model
    rival, times = faster_rcnn(len(pool.classes)).eval(), []
    for image in islice(pool.files, 9):
        content = pool.read(image)
        short, long = sorted(decode(content).size)
        rival.transform.min_size, rival.transform.max_size = (short,), long

        def ours(content: bytes = content) -> None:
            model.detect(
                model.feature_map_of(
                    compute_features(decode(content), store.networks, feature_config)
                )
            )

        with torch.no_grad():
            times.append((timed(ours), timed(lambda c=content: rival([to_tensor(decode(c))]))))
    a, b = np.mean(times[1:], axis=0)
    print(f"First pass: {a:.2f} s; Faster R-CNN {b:.2f} s; {b / a:.2f} times as fast")


def mining(pool: Split, store: FeatureStore) -> None:
    """The candidates are real: embeddings of the proposals, and of shaken copies of them."""
    feature_config, generator = FeatureConfig(proposer=True), torch.Generator().manual_seed(0)
    model = train(
        pool.classes, merge_answers(boxed(pool, BOXED)), store, feature_config, Settings()
    ).model
    found, rng = {}, np.random.default_rng(0)
    for image in pool.files:
        feature_map, count = model.feature_map(store, image), CANDIDATES // len(pool.files)
        xyxy = jitter(feature_map.features.xyxy, count, generator)
        xyxy = xyxy[torch.randperm(len(xyxy), generator=generator)[:count]]
        scores = rng.dirichlet([0.05] * len(pool.classes), count) * rng.random((count, 1))
        found[image] = Detections(xyxy.numpy(), scores, regions.embed(feature_map, xyxy).numpy())
    vectors = np.concatenate([each.embeddings for each in found.values()])
    labelled = cem.Labelled(vectors[:100], np.zeros(len(pool.classes), dtype=int), {})

    started = time.perf_counter()
    miner = cem.Miner(found, labelled, PICKS / len(pool.classes), Settings())
    list(islice(miner.questions(set(found)), PICKS))
    ours, started = time.perf_counter() - started, time.perf_counter()
    exact = faiss.knn(vectors, vectors, 5)[1]
    searching, sources = time.perf_counter() - started, np.flatnonzero(miner.ldist == 0)
    recomputing = sum(
        timed(lambda count=count: graph.geodesic_distances(miner.graph, sources[-count:]))
        for count in np.linspace(100, len(sources), RECOMPUTED_PICKS, dtype=int)
    )
    plain = searching + recomputing * PICKS / RECOMPUTED_PICKS
    recall = (nearest_neighbours(vectors, 5)[:, :, None] == exact[:, None, 1:]).any(1).mean()
    print(f"CEM: {ours:.1f} s; exact {plain:.0f} s; {plain / ours:.1f} times; recall {recall:.3f}")


class Repeated:
    """A pool of any size, in which a few real images' features come again and again."""

    def __init__(self, pool: Split) -> None:
        self.pool, self.images = pool, list(pool.files)

    def _real(self, image: int) -> int:
        return image if image in self.pool.files else self.images[image % len(self.images)]

    def read(self, image: int) -> bytes:
        return self.pool.read(self._real(image))

    def digest(self, image: int) -> str | None:
        return self.pool.digest(self._real(image))


def large_pool(pool: Split, store: FeatureStore) -> None:
    store = FeatureStore(store.folder.parent, store.networks, Repeated(pool))
    start = LoopState(pool.classes, [], boxed(pool, BOXED), Settings(), round=1)
    for size in (10_000, 100_000):
        now = replace(start, images=range(size))
        seconds = timed(lambda now=now: select(now, fit(now, HeadLearner(store))))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"A round on {size:,} images: {seconds:.1f} s; peak memory so far {peak:.2f} GB")


BENCHMARKS = {"pool": large_pool, "cem": mining, "first-pass": first_pass}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    options = parser.parse_args()
    pool = part_of(options.dataset)
    store = FeatureStore(feature_folder(), Networks.of(Environment.load()), pool)
    for image in pool.files:
        store.get(image, FeatureConfig(proposer=True))
    for name in options.names or BENCHMARKS:
        BENCHMARKS[name](pool, store)


if __name__ == "__main__":
    main()
