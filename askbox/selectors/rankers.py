"""The orders in which a policy can ask for whole images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from askbox.core.boxes import Floats
from askbox.core.sampling import shuffled
from askbox.selectors.context import Ranker, SelectionContext
from askbox.selectors.coverage import by_coverage
from askbox.selectors.duplicates import copies_ahead
from askbox.selectors.questions import Cem

EXPLORE_EVERY = 4  # nothing can rank what the model misses, so every fourth image is random
PLAIN_EXAMPLE = 1.0  # the criticalness that any object has, since it is one more example


class RandomOrder:
    def rank(self, context: SelectionContext) -> list[int]:
        return shuffled(context.observed.found, context.state.settings.seed)


@dataclass(frozen=True)
class ByUncertainty:
    uncertainty: Callable[[Floats], float]  # of an image, from its class scores

    def rank(self, context: SelectionContext) -> list[int]:
        found = context.observed.found
        return sorted(RandomOrder().rank(context), key=lambda i: -self.uncertainty(found[i].scores))


@dataclass(frozen=True)
class ByCoverage:
    """Images whose objects resemble much of the pool and no label yet, weighted by CEM."""

    cem: Cem

    def rank(self, context: SelectionContext) -> list[int]:
        allocation, at_random = context.allocation, RandomOrder().rank(context)
        objects = allocation.stats.objects_per_image
        if (miner := self.cem.miner(context, allocation.images_per_round * objects)) is None:
            return at_random
        covering = by_coverage(
            context.observed.candidates,
            PLAIN_EXAMPLE + miner.criticalness(),
            context.observed.labelled.embeddings,
            allocation.counts.examples,
            objects,
            picks=allocation.queue_length,
        )
        return _with_exploration(covering, at_random)


@dataclass(frozen=True)
class CopiesLast:
    """Another ranker's order, with the near-copies of an image moved to the back."""

    ranker: Ranker

    def rank(self, context: SelectionContext) -> list[int]:
        ranking = self.ranker.rank(context)
        return sorted(ranking, key=copies_ahead(ranking, context.observed).__getitem__)


def _with_exploration(ranked: Iterator[int], at_random: list[int]) -> list[int]:
    merged: dict[int, None] = {}
    for explored in at_random:
        merged.update(dict.fromkeys([*islice(ranked, EXPLORE_EVERY - 1), explored]))
    return list(merged)
