"""The input of a round: the labels, the open tasks and the human time so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from askbox.core.answers import Answer, Ask, Box, Kind, Purpose
from askbox.core.costs import PROFILES, Costs
from askbox.core.labels import ProjectLabels
from askbox.core.sampling import shuffled
from askbox.questions.pricing import measured_costs, price, time_spent

TEACHING_QUEUE = 100  # images
ROUND_SHARE = 0.3  # of the human time so far
SHORTEST_ROUND, LONGEST_ROUND = 120, 1200  # seconds


@dataclass(frozen=True, kw_only=True)
class LoopState(ProjectLabels):
    round: int = 0  # the one to compute; round 0 has no model
    pending: Sequence[Ask] = ()  # questions and follow-up box tasks that await an answer
    curve: Sequence[tuple[float, float]] = ()  # (human seconds, validation mAP) of earlier rounds
    overruled: Sequence[Answer] = ()  # by another annotator's; their time counts all the same
    warm_boxes: Mapping[int, tuple[Box, ...]] = field(default_factory=dict)  # another model's

    @cached_property
    def seconds(self) -> float:
        """Human time so far."""
        return self.seconds_at(PROFILES[self.settings.profile])

    def seconds_at(self, costs: Costs) -> float:
        """Human time so far, with these prices for the answers that were not timed."""
        return self._seconds_of((*self.answers, *self.overruled), costs)

    @cached_property
    def validation_seconds(self) -> float:
        """The whole time of the tasks that were asked for validation, though they also teach."""
        return self._seconds_of(self._validation_answers, PROFILES[self.settings.profile])

    @cached_property
    def random_sample(self) -> set[int]:
        """The boxed images that chance chose, and on which the model offered no box.

        They are those of the validation tasks, and the head of the teaching order as far as it
        was boxed without a gap.
        """
        led = {a.image for a in (*self.answers, *self.overruled) if a.predrawn or a.undrawn}
        blind = {i for i, each in self.labels.items() if each.drawn is not None} - led
        order = shuffled(set(self.images) - self.skipped_images, self.settings.seed)
        asked = {answer.image for answer in self._validation_answers}
        return (asked & blind) | set(takewhile(blind.__contains__, order))

    @property
    def _validation_answers(self) -> list[Answer]:
        return [a for a in (*self.answers, *self.overruled) if a.purpose is Purpose.VALIDATE]

    def _seconds_of(self, answers: Sequence[Answer], costs: Costs) -> float:
        count = time_spent if self.settings.measure_costs else price
        return sum(count(answer, costs) for answer in answers)

    @cached_property
    def costs(self) -> Costs:
        """The seconds that each action takes this team."""
        profile = PROFILES[self.settings.profile]
        if not self.settings.measure_costs:
            return profile
        return measured_costs([*self.overruled, *self.answers], profile)

    @property
    def round_seconds(self) -> float:
        """Human time until the next training. A young model improves fast, so it retrains often."""
        return self.round_seconds_at(self.seconds)

    def round_seconds_at(self, seconds: float) -> float:
        """The same, once this much human time has been spent."""
        if self.settings.round_minutes is not None:
            return 60 * self.settings.round_minutes
        return min(max(ROUND_SHARE * seconds, SHORTEST_ROUND), LONGEST_ROUND)

    @cached_property
    def sent_back(self) -> set[int]:
        """The images that came back for boxes, and whose box task waits or was skipped."""
        return {ask.image for ask in (*self.pending, *self.skipped) if ask.kind is Kind.BOXES}

    def taken_images(self, queued: Sequence[Ask]) -> set[int]:
        """The images that already have a whole-image task, pending or queued."""
        return {ask.image for ask in (*self.pending, *queued) if not ask.kind.is_question}

    @property
    def is_teaching(self) -> bool:
        """True until enough objects are boxed for a first model, or no image is left to box."""
        boxed = sum(len(each.drawn or ()) for each in self.labels.values())
        left = set(self.incomplete) - self.skipped_images
        return boxed < self.settings.teach_objects and bool(left)

    def teaching_queue(self, length: int = TEACHING_QUEUE) -> list[Ask]:
        """Box tasks on random images. While teaching, those with a warm start's boxes lead."""
        images = shuffled(set(self.incomplete) - self.skipped_images, self.settings.seed)
        warm = self.warm_boxes if self.is_teaching else {}
        images.sort(key=lambda image: image not in warm)
        return [Ask(Kind.BOXES, image, warm.get(image, ())) for image in images[:length]]
