"""Which kind of whole-image task a round asks for, and how many of them fit into it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from askbox.core.answers import Kind
from askbox.core.costs import Costs
from askbox.core.settings import Settings
from askbox.evaluation.stats import Predrawing, ValidationStats
from askbox.questions import boxes, clicks
from askbox.selectors.gain import ClassCounts, usefulness

MIN_QUEUED_IMAGES = 60
STUBBORN = 0.3  # the least share of refused boxes for which no better one is found
ROUNDS_QUEUED = 2  # so that work does not run out while the next model trains


class KindRule(Protocol):
    """Chooses between box tasks and click tasks."""

    def kind(self, allocation: TaskAllocation) -> Kind: ...

    def reason(self, allocation: TaskAllocation) -> str:
        """Why it chose that kind, as a sentence for an admin."""


@dataclass(frozen=True)
class TaskAllocation:
    settings: Settings
    stats: ValidationStats
    counts: ClassCounts
    seconds: float  # of human time in the round
    costs: Costs
    rule: KindRule
    predrawing: Predrawing | None  # None where box tasks start empty

    @cached_property
    def image_kind(self) -> Kind:
        return self.rule.kind(self)

    @property
    def reason(self) -> str:
        return self.rule.reason(self)

    @property
    def images_per_round(self) -> int:
        return int(self.seconds / self.image_seconds(self.image_kind)) + 1

    @property
    def queue_length(self) -> int:
        """How many whole images to put into the queue."""
        return max(ROUNDS_QUEUED * self.images_per_round, MIN_QUEUED_IMAGES)

    def gain_per_second(self, kind: Kind) -> float:
        """An object that the model finds by itself teaches little, unless it is drawn anew."""
        stats, counts = self.stats, self.counts
        found = stats.predrawing.accepted / stats.objects_per_image if stats.predrawing else 0
        shares = 1 - found * (1 - counts.accepted_worth)
        if kind is Kind.CLICKS:
            shares *= usefulness(stats.click_iou, counts.examples)
        else:
            shares[list(self.predrawing.left_out) if self.predrawing else slice(None)] = 1
        return counts.image_worth(shares) / self.image_seconds(kind)

    @property
    def checking_seconds(self) -> float:
        """The time to settle one click-made box: questions, and a drawing if they all fail."""
        wrong = 1 - self.stats.click_right
        stubborn = wrong * (STUBBORN + (1 - STUBBORN) * wrong)
        return self.costs.yes_no * (1 + wrong + stubborn) + stubborn * self.costs.draw

    def finishing_seconds(self, kind: Kind) -> float:
        """The time to take an untouched image to a complete, checked state."""
        checks = self.stats.objects_per_image * self.checking_seconds
        return self.image_seconds(kind) + (checks if kind is Kind.CLICKS else 0)

    def image_seconds(self, kind: Kind) -> float:
        """The time for one task of this kind on an average image."""
        objects, predrawing = self.stats.objects_per_image, self.predrawing
        if kind is Kind.CLICKS:
            return clicks.seconds(self.costs, objects, self.stats.classes_per_image)
        if predrawing is None:
            return boxes.seconds(self.costs, objects)
        return boxes.seconds(
            self.costs, objects, predrawing.shown, predrawing.accepted, predrawing.relabelled
        )
