"""Ranking whole images by how much of the pool their objects resemble and no label does yet.

This is greedy facility location, as in MaxHerding (Bae et al., 2024), over objects. With few
labels, a typical object of a kind that nobody has shown teaches most, and the model's own scores
cannot point to it.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from askbox.core.boxes import Detections, Floats
from askbox.selectors.gain import worth

MAX_COVERED = 2000  # candidates; they stand for the pool
MIN_CHANCE = 0.05
OBJECT_COST = 0.4  # in images: one with many objects costs more, yet each of them teaches too


def by_coverage(
    found: Mapping[int, Detections],
    criticalness: Floats,
    labelled: Floats,
    examples: Floats,
    objects_per_image: float,
    picks: int,
) -> Iterator[int]:
    """Yields `picks` images, each the one that newly covers most for its cost.

    `criticalness` is that of each detection, in order, and there must be one. `labelled` holds the
    labelled objects' embeddings, and `examples` their number in each class.
    """
    images = list(found)
    scores = np.concatenate([each.scores for each in found.values()])
    chance = object_chances(scores.sum(1), objects_per_image * len(images))
    kept = chance >= MIN_CHANCE
    slot = np.repeat(np.arange(len(images)), [len(each) for each in found.values()])[kept]
    chance, shares = chance[kept], scores[kept] / scores[kept].sum(1, keepdims=True)
    embeddings = np.concatenate([each.embeddings for each in found.values()])[kept]
    centre = np.average(embeddings, axis=0, weights=chance)
    embeddings, labelled = directions(embeddings - centre), directions(labelled - centre)

    objects = np.bincount(slot, chance, len(images))
    weights = chance / objects.clip(min=1)[slot] * criticalness[kept]  # a crowd is one scene
    targets = np.argsort(-weights * (shares @ worth(examples)), kind="stable")[:MAX_COVERED]
    covered = nearest_likeness(labelled, embeddings[targets])
    bounds = np.searchsorted(slot, np.arange(len(images) + 1))
    own = [slice(*bounds[place : place + 2]) for place in range(len(images))]
    offered = np.array(
        [
            (chance[s, None] * likeness(embeddings[s], embeddings[targets])).max(0, initial=0)
            for s in own
        ],
        dtype=np.float32,
    )

    examples, available = examples.astype(float), np.ones(len(images), dtype=bool)
    for _ in range(min(picks, len(images))):
        values = (weights[targets] * (shares[targets] @ worth(examples))).astype(np.float32)
        rates = (offered - covered).clip(min=0) @ values / (1 + OBJECT_COST * objects)
        best = int(np.where(available, rates, -1).argmax())
        available[best] = False
        covered = np.maximum(covered, offered[best])
        examples += chance[own[best]] @ shares[own[best]]
        yield images[best]


def object_chances(scores: Floats, expected: float) -> Floats:
    """Each detection's chance of being an object, scaled by how many objects are expected."""
    typical = np.sort(scores)[::-1][: max(round(expected), 1)].mean()
    return (scores / typical).clip(max=1) ** 2


def directions(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / lengths.clip(min=1e-6)).astype(np.float32)


def likeness(a: Floats, b: Floats) -> Floats:
    return (a @ b.T).clip(min=0) ** 2


def nearest_likeness(labelled: Floats, candidates: Floats) -> Floats:
    """(candidates,) each one's likeness to the labelled direction that is most like it."""
    parts = np.array_split(labelled, len(labelled) // MAX_COVERED + 1)
    return np.max([likeness(part, candidates).max(0, initial=0) for part in parts], axis=0)
