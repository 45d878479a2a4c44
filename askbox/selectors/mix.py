"""Which kind of whole-image task a round asks for, and how many fit into it."""

from dataclasses import dataclass
from functools import cached_property

from askbox.answers import Kind
from askbox.selectors.costs import PROFILES, Costs
from askbox.selectors.evidence import Evidence
from askbox.selectors.gain import Tally, usefulness
from askbox.selectors.policies import POLICIES, Policy
from askbox.settings import Settings

MIN_QUEUED_IMAGES = 60
ROUNDS_QUEUED = 2  # so that work does not run out while the next model trains


@dataclass(frozen=True)
class Mix:
    settings: Settings
    evidence: Evidence
    tally: Tally
    seconds: float  # of human time in the round

    @property
    def policy(self) -> Policy:
        return POLICIES[self.settings.policy]

    @property
    def costs(self) -> Costs:
        return PROFILES[self.settings.profile]

    @cached_property
    def image_kind(self) -> Kind:
        if self.policy.clicks == "never" or (self.policy.hard_switch and self.settings.hard_switch):
            return Kind.BOXES
        if self.policy.clicks == "always":
            return Kind.CLICKS
        return max(Kind.BOXES, Kind.CLICKS, key=self.gain_per_second)

    @property
    def images_per_round(self) -> int:
        return int(self.seconds / self.image_seconds(self.image_kind)) + 1

    @property
    def queue_length(self) -> int:
        """In whole images."""
        return max(ROUNDS_QUEUED * self.images_per_round, MIN_QUEUED_IMAGES)

    def gain_per_second(self, kind: Kind) -> float:
        share = usefulness(self.evidence.click_iou) if kind is Kind.CLICKS else 1
        return share * self.tally.image_worth / self.image_seconds(kind)

    def image_seconds(self, kind: Kind) -> float:
        seen = self.evidence
        if kind is Kind.CLICKS:
            return self.costs.clicking(seen.objects_per_image, seen.classes_per_image)
        helped = (seen.predrawn, seen.accepted) if self.policy.predraw else ()
        return self.costs.boxing(seen.objects_per_image, *helped)
