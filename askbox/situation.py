"""All that a round is computed from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from askbox.answers import Answer, Ask, Kind
from askbox.knowledge import Knowledge, gather
from askbox.selectors import teaching
from askbox.selectors.costs import PROFILES, Costs
from askbox.selectors.pace import measured_costs
from askbox.settings import Settings

TEACHING_QUEUE = 100  # images
ROUND_SHARE = 0.3  # of the human time so far
SHORTEST_ROUND, LONGEST_ROUND = 120, 1200  # seconds


class ImageState(StrEnum):
    BOXED = "boxed"
    CLICKED = "clicked"
    EMPTY = "empty"  # someone confirmed that it holds no object
    PARTIAL = "partial"
    SKIPPED = "skipped"
    UNTOUCHED = "untouched"


@dataclass(frozen=True)
class Situation:
    classes: list[str]
    images: Sequence[int]
    answers: Sequence[Answer]  # oldest first
    settings: Settings
    round: int = 0  # the one to compute; round 0 has no model
    pending: Sequence[Ask] = ()  # questions and follow-up box tasks that await an answer
    skipped: Sequence[Ask] = ()  # never asked again
    curve: Sequence[tuple[float, float]] = ()  # (human seconds, validation mAP) of earlier rounds
    overruled: Sequence[Answer] = ()  # by another annotator's; their time counts all the same

    @cached_property
    def known(self) -> dict[int, Knowledge]:
        return gather(self.answers)

    @cached_property
    def seconds(self) -> float:
        """Human time so far."""
        profile = PROFILES[self.settings.profile]
        count = profile.spent if self.settings.measure_costs else profile.of
        return sum(map(count, [*self.answers, *self.overruled]))

    @cached_property
    def costs(self) -> Costs:
        profile = PROFILES[self.settings.profile]
        if not self.settings.measure_costs:
            return profile
        return measured_costs([*self.overruled, *self.answers], profile)

    @property
    def round_seconds(self) -> float:
        """Human time until the next training. A young model improves fast, so it retrains often."""
        if self.settings.round_minutes is not None:
            return 60 * self.settings.round_minutes
        return min(max(ROUND_SHARE * self.seconds, SHORTEST_ROUND), LONGEST_ROUND)

    @cached_property
    def incomplete(self) -> list[int]:
        return [i for i in self.images if i not in self.known or not self.known[i].is_complete]

    @cached_property
    def skipped_images(self) -> set[int]:
        return {ask.image for ask in self.skipped if not ask.kind.is_question}

    @cached_property
    def sent_back(self) -> set[int]:
        """Images with a box task that waits or was skipped."""
        return {ask.image for ask in (*self.pending, *self.skipped) if ask.kind is Kind.BOXES}

    @property
    def can_train(self) -> bool:
        return any(each.drawn for each in self.known.values())

    @property
    def is_teaching(self) -> bool:
        """Until enough objects are boxed, or no image is left to box."""
        enough = teaching.is_taught(self.known, self.settings.teach_objects)
        return not enough and bool(set(self.incomplete) - self.skipped_images)

    def state_of(self, image: int) -> ImageState:
        known = self.known.get(image)
        if known is None:
            return ImageState.SKIPPED if image in self.skipped_images else ImageState.UNTOUCHED
        if not known.is_complete:
            return ImageState.PARTIAL
        return (
            ImageState.BOXED
            if known.drawn
            else ImageState.CLICKED
            if known.clicks
            else ImageState.EMPTY
        )

    def teaching_queue(self, length: int = TEACHING_QUEUE) -> list[Ask]:
        images = teaching.shuffled(set(self.incomplete) - self.skipped_images, self.settings.seed)
        return [Ask(Kind.BOXES, image) for image in images[:length]]
