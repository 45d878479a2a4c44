"""What the parts of a policy get, and the two interfaces that they implement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from askbox.core.answers import Ask, Box, Kind
from askbox.core.progress import Track
from askbox.detector.learner import TrainedModel
from askbox.selectors.allocation import TaskAllocation
from askbox.selectors.observation import Observation
from askbox.selectors.state import LoopState


class Ranker(Protocol):
    def rank(self, context: SelectionContext) -> list[int]:
        """The observed images, the most wanted first."""


class TaskSource(Protocol):
    """One part of the queue."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        """The tasks that follow `queued`, which the policy's earlier sources chose."""


@dataclass(frozen=True)
class SelectionContext:
    state: LoopState
    model: TrainedModel
    allocation: TaskAllocation
    observed: Observation
    ranker: Ranker
    track: Track

    @cached_property
    def ranking(self) -> list[int]:
        return self.ranker.rank(self)

    def click_boxes(self, queued: Sequence[Ask] = ()) -> Mapping[int, Sequence[Box]]:
        """The boxes made from clicks, by image, leaving out images that come back to be drawn."""
        gone = self.state.sent_back | {ask.image for ask in queued if ask.kind is Kind.BOXES}
        return {i: boxes for i, boxes in self.model.click_boxes.items() if i not in gone}
