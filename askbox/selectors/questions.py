"""The task sources that ask about single detections."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from askbox.core.answers import Ask, Kind
from askbox.core.boxes import Ints
from askbox.questions.pricing import question_price, within
from askbox.selectors.allocation import ROUNDS_QUEUED
from askbox.selectors.cem import Miner
from askbox.selectors.context import SelectionContext
from askbox.selectors.duplicates import copies_ahead
from askbox.selectors.gain import paying_questions

QUESTION_SHARE = 0.4  # of a round's time at most, where whole images are asked for too
MAX_CONSIDERED = 5  # questions looked at for each one that would fit into the round


class QuestionPicker(Protocol):
    def pick(self, context: SelectionContext, images: list[int], seconds: float) -> Iterator[Ask]:
        """Questions about the ranked `images`, best first, for a stage of so many seconds."""


def stage_quota(picks: float, labelled: Ints) -> float:
    """The paper's Q / classes, which balances the classes within one stage."""
    return picks / len(labelled)


def running_quota(picks: float, labelled: Ints) -> float:
    """A quota that grows with the labels, so that the balance lasts over the whole project."""
    return (picks + int(labelled.sum())) / len(labelled)


@dataclass(frozen=True)
class Cem:
    quota: Callable[[float, Ints], float]

    def miner(self, context: SelectionContext, picks: float) -> Miner | None:
        """None where there is no candidate."""
        observed = context.observed
        if not any(observed.candidates.values()):
            return None
        quota = self.quota(picks, observed.labelled.per_class)
        return Miner(observed.candidates, observed.labelled, quota, context.state.settings)

    def pick(self, context: SelectionContext, images: list[int], seconds: float) -> Iterator[Ask]:
        miner = self.miner(context, seconds / context.allocation.costs.yes_no)
        copies = copies_ahead(images, context.observed)
        return miner.questions({i for i in images if not copies[i]}) if miner else iter(())


class RandomDetections:
    def pick(self, context: SelectionContext, images: list[int], seconds: float) -> Iterator[Ask]:
        eligible, state = set(images), context.state
        found = {i: each for i, each in context.observed.candidates.items() if i in eligible}
        picks = [(image, i) for image, each in found.items() for i in range(len(each))]
        random.Random(f"{state.settings.seed} {state.round}").shuffle(picks)
        return (Ask(Kind.YES_NO, image, (found[image].box(i),)) for image, i in picks)


@dataclass(frozen=True)
class OnlyQuestions:
    """Fills the whole queue with questions, in the picker's order."""

    picker: QuestionPicker

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        allocation = context.allocation
        budget = ROUNDS_QUEUED * allocation.seconds - pending_seconds(context)
        if budget <= 0:
            return []
        asks = self.picker.pick(context, context.ranking, allocation.seconds)
        return within(asks, budget, allocation.costs)


@dataclass(frozen=True)
class PayingQuestions:
    """The questions that are expected to teach more per second than a whole image does."""

    picker: QuestionPicker

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        allocation, costs = context.allocation, context.allocation.costs
        stage = QUESTION_SHARE * allocation.seconds
        if (budget := stage - pending_seconds(context)) <= 0:
            return []
        # A question is wasted on an image that is about to be labelled whole.
        images, taken = context.ranking[allocation.images_per_round :], {a.image for a in queued}
        asks = self.picker.pick(context, [image for image in images if image not in taken], stage)
        asks = islice(asks, int(MAX_CONSIDERED * budget / costs.yes_no) + 1)
        to_beat = allocation.gain_per_second(allocation.image_kind)
        asks = paying_questions(asks, allocation.counts, allocation.stats.click_iou, costs, to_beat)
        return sorted(within(asks, budget, costs), key=run_of)


def run_of(ask: Ask) -> tuple[bool, int | None]:
    """A sort key that puts alike questions together, since they are quicker in a row."""
    return ask.kind is Kind.CLASS, ask.boxes[0].label


def pending_seconds(context: SelectionContext) -> float:
    pending = (ask for ask in context.state.pending if ask.kind.is_question)
    return sum(question_price(ask, context.allocation.costs) for ask in pending)
