"""Critical example mining (Wu, Huang, Li and Kuo, 2017). docs/method.md gives our readings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from askbox.core.answers import Ask, Kind
from askbox.core.boxes import Detections, Floats, Ints
from askbox.core.settings import Settings
from askbox.selectors.graph import geodesic_distances, mark_labelled, neighbour_graph

FRONT_RUNNERS = 2000  # candidates


@dataclass(frozen=True)
class Labelled:
    """What has been answered, or asked and is still awaited."""

    embeddings: Floats  # (N, D)
    per_class: Ints  # (classes,) positives
    per_image: Mapping[int, int]  # positives


@dataclass(frozen=True)
class Weights:
    """The progress weights of the three terms, for each candidate."""

    balance: Floats
    representativeness: Floats
    hardness: float


def progress(x: Floats | Ints | float, mu: float, var: float) -> Floats:
    """1 until x reaches mu, then a Gaussian fall."""
    return np.exp(-(np.maximum(np.subtract(x, mu), 0.0) ** 2) / (2 * var))


def progress_weights(
    in_image: Ints,
    in_class: Ints,
    ldist: Floats,
    quota: float,
    s: Settings,
    mean_ldist: float | None = None,
) -> Weights:
    """The counts are positives already labelled; `quota` is the paper's Q / classes."""
    mean_ldist = float(ldist.mean()) if mean_ldist is None else mean_ldist
    return Weights(
        _looked_up(in_image, s.cem_image_mu, s.cem_image_var)
        * _looked_up(in_class, quota, s.cem_class_var),
        1 - progress(ldist, s.cem_rep_mu, s.cem_rep_var),
        float(progress(mean_ldist, s.cem_hard_mu, s.cem_hard_var)),
    )


def _looked_up(counts: Ints, mu: float, var: float) -> Floats:
    """`progress` for many small whole numbers, which every pick needs anew."""
    return progress(np.arange(counts.max() + 1), mu, var).take(counts)


def criticalness(top: Floats, total: Floats, weights: Weights, s: Settings) -> Floats:
    """BAL + REP + HARD, from each candidate's max(dt) and sum(dt)."""
    return (
        s.cem_bal_weight * top * weights.balance
        + s.cem_rep_weight * weights.representativeness
        + s.cem_hard_weight * (total - top) * weights.hardness
    )


def question_kind(weights: Weights, candidate: int, classes: int) -> Kind:
    others = max(weights.balance[candidate], weights.representativeness[candidate])
    return Kind.CLASS if classes > 1 and weights.hardness > others else Kind.YES_NO


class Miner:
    """Picks greedily from at least one candidate. Each pick counts as labelled for the next."""

    def __init__(
        self, found: Mapping[int, Detections], labelled: Labelled, quota: float, settings: Settings
    ) -> None:
        self.found, self.quota, self.settings = found, quota, settings
        self.images = list(found)
        counts = [len(each) for each in found.values()]
        self.slot = np.repeat(np.arange(len(found)), counts)  # each candidate's place in `images`
        self.first = np.cumsum([0, *counts])
        dt = np.concatenate([each.scores for each in found.values()])
        self.top, self.total, self.label = dt.max(1), dt.sum(1), dt.argmax(1)

        nodes = np.concatenate([*(each.embeddings for each in found.values()), labelled.embeddings])
        self.graph = neighbour_graph(nodes, settings.cem_neighbours)
        self.ldist = geodesic_distances(self.graph, np.arange(len(dt), len(nodes)))
        self.in_class = labelled.per_class.copy()
        self.in_image = np.array([labelled.per_image.get(image, 0) for image in found])

    def questions(self, eligible: set[int]) -> Iterator[Ask]:
        """Questions on the eligible images, the most critical first."""
        available = np.array([image in eligible for image in self.images])[self.slot]
        for best, kind in self._picks(available):
            image = self.images[self.slot[best]]
            found, index = self.found[image], int(best - self.first[self.slot[best]])
            likely = found.shortlist(index) if kind is Kind.CLASS else ()
            yield Ask(kind, image, (found.box(index),), shortlist=likely)

    def criticalness(self) -> Floats:
        """Of every candidate, with what has been picked so far."""
        return criticalness(self.top, self.total, self._weights(), self.settings)

    def _picks(self, available: NDArray[np.bool_]) -> Iterator[tuple[int, Kind]]:
        """Only the front runners are scored for each pick, while no other can overtake them.

        A label can raise nothing but HARD's weight, which bounds what the others may have gained.
        """
        s = self.settings
        most_hard = s.cem_hard_weight * (self.total - self.top).max()
        while available.any():
            before = self._weights()
            scores = np.where(available, criticalness(self.top, self.total, before, s), -1)
            order = np.argsort(-scores, kind="stable")
            front, rest = order[:FRONT_RUNNERS], scores[order[FRONT_RUNNERS:]].max(initial=0)
            while True:
                now = self._weights(front)
                scores = criticalness(self.top[front], self.total[front], now, s)
                place = int(np.where(available[front], scores, -1).argmax())
                bound = rest + most_hard * (now.hardness - before.hardness)
                if not available[best := int(front[place])] or scores[place] < bound - 1e-9:
                    break
                available[best] = False
                self._label(best)
                yield best, question_kind(now, place, len(self.in_class))

    def _weights(self, of: Ints | slice = slice(None)) -> Weights:
        ldist = self.ldist[: len(self.top)]
        counts = self.in_image[self.slot[of]], self.in_class[self.label[of]]
        return progress_weights(*counts, ldist[of], self.quota, self.settings, float(ldist.mean()))

    def _label(self, candidate: int) -> None:
        mark_labelled(self.graph, self.ldist, candidate)
        self.in_class[self.label[candidate]] += 1
        self.in_image[self.slot[candidate]] += 1
