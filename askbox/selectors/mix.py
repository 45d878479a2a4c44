"""Which kind of whole-image task a round asks for, and how many fit into it."""

from dataclasses import dataclass
from functools import cached_property

from askbox.answers import Kind
from askbox.selectors.costs import Costs
from askbox.selectors.evidence import Evidence
from askbox.selectors.gain import Tally, usefulness
from askbox.selectors.policies import POLICIES, Policy
from askbox.settings import Settings

MIN_QUEUED_IMAGES = 60
STUBBORN = 0.3  # the least share of refused boxes for which no better one is found
ROUNDS_QUEUED = 2  # so that work does not run out while the next model trains


@dataclass(frozen=True)
class Mix:
    settings: Settings
    evidence: Evidence
    tally: Tally
    seconds: float  # of human time in the round
    costs: Costs

    @property
    def policy(self) -> Policy:
        return POLICIES[self.settings.policy]

    @property
    def is_finishing(self) -> bool:
        """The other policies take every image to the end in their own way."""
        return self.settings.goal == "dataset" and self.settings.policy == "auto"

    @cached_property
    def image_kind(self) -> Kind:
        if self.policy.clicks == "never" or (self.policy.hard_switch and self.settings.hard_switch):
            return Kind.BOXES
        if self.policy.clicks == "always":
            return Kind.CLICKS
        if self.is_finishing:
            return min(Kind.BOXES, Kind.CLICKS, key=self.finishing_seconds)
        return max(Kind.BOXES, Kind.CLICKS, key=self.gain_per_second)

    @property
    def reason(self) -> str:
        """Why this kind of task, for an admin."""
        kind = self.image_kind
        if self.policy.only_questions:
            return f"The {self.settings.policy} policy asks only questions."
        if self.policy.hard_switch and self.settings.hard_switch:
            return "Boxes, because the hard switch has fired."
        if self.policy.clicks != "where they pay":
            return f"The {self.settings.policy} policy asks for {kind}."
        if not self.evidence.click_iou:
            return "Boxes, until there are enough of them to test the boxes made from clicks."
        seconds = self.finishing_seconds if self.is_finishing else self.image_seconds
        return (
            f"{kind.capitalize()}, because they "
            f"{'finish an image sooner' if self.is_finishing else 'teach more per second'}. "
            f"An image takes {seconds(Kind.CLICKS):.0f} s by clicks and "
            f"{seconds(Kind.BOXES):.0f} s by boxes, and boxes made from clicks overlap drawn ones "
            f"by a mean IoU of {self.evidence.click_iou:.2f}."
        )

    @property
    def images_per_round(self) -> int:
        return int(self.seconds / self.image_seconds(self.image_kind)) + 1

    @property
    def queue_length(self) -> int:
        """In whole images."""
        return max(ROUNDS_QUEUED * self.images_per_round, MIN_QUEUED_IMAGES)

    def gain_per_second(self, kind: Kind) -> float:
        is_made = kind is Kind.CLICKS
        shares = usefulness(self.evidence.click_iou, self.tally.examples) if is_made else 1
        return self.tally.image_worth(shares) / self.image_seconds(kind)

    @property
    def checking_seconds(self) -> float:
        """To take one click-made box to the end: questions, and a drawing if they all fail."""
        wrong = 1 - self.evidence.click_right
        stubborn = wrong * (STUBBORN + (1 - STUBBORN) * wrong)
        return self.costs.yes_no * (1 + wrong + stubborn) + stubborn * self.costs.draw

    def finishing_seconds(self, kind: Kind) -> float:
        """To take an untouched image to a complete, checked state."""
        checks = self.evidence.objects_per_image * self.checking_seconds
        return self.image_seconds(kind) + (checks if kind is Kind.CLICKS else 0)

    def image_seconds(self, kind: Kind) -> float:
        seen = self.evidence
        if kind is Kind.CLICKS:
            return self.costs.clicking(seen.objects_per_image, seen.classes_per_image)
        helped = (seen.predrawn, seen.accepted) if self.policy.predraw else ()
        return self.costs.boxing(seen.objects_per_image, *helped)
