"""The parts of a round's queue: images that come back for boxes, questions, and new images."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from askbox.answers import Ask, Box, Kind
from askbox.boxes import Detections, Floats
from askbox.selectors import follow_ups
from askbox.selectors.cem import Labelled, Miner
from askbox.selectors.coverage import by_coverage
from askbox.selectors.duplicates import copies_ahead
from askbox.selectors.gain import paying_questions
from askbox.selectors.mix import ROUNDS_QUEUED, Mix
from askbox.selectors.teaching import shuffled
from askbox.selectors.uncertainty import SAMPLERS

EXPLORE_EVERY = 4  # CEM cannot rank what the model misses, so every fourth image is random
PLAIN_EXAMPLE = 1.0  # the criticalness that any object has, since it is one more example
FOLLOW_UP_SHARE = 0.5  # of a round's time at most, unless the soft switch is the whole policy
QUESTION_SHARE = 0.4  # likewise
MAX_CONSIDERED = 5  # questions looked at for each one that would fit into the round


@dataclass(frozen=True)
class Planner:
    mix: Mix
    round: int
    found: Mapping[int, Detections]  # on images that are not complete yet
    candidates: Mapping[int, Detections]  # the same, less the boxes already asked about
    signatures: Mapping[int, Floats]
    labelled: Labelled
    click_boxes: Mapping[int, Sequence[Box]]  # of the images that may be sent back
    reliance: Floats  # (classes,) how far each one's boxes must be learned from drawn ones
    pending: Sequence[Ask]
    unavailable: set[int]  # images whose own task can take no more work

    @cached_property
    def ranking(self) -> list[int]:
        """The observed images, most wanted first, with near-copies moved to the back."""
        mix = self.mix
        by = "entropy" if mix.is_finishing else mix.policy.ranking
        ranking = shuffled(self.found, mix.settings.seed)
        if by == "random":
            return ranking
        if by in SAMPLERS:
            ranking.sort(key=lambda image: -SAMPLERS[by](self.found[image].scores))
        elif miner := self._miner(mix.images_per_round * mix.evidence.objects_per_image):
            covering = by_coverage(
                self.candidates,
                PLAIN_EXAMPLE + miner.criticalness(),
                self.labelled.embeddings,
                mix.tally.examples,
                mix.evidence.objects_per_image,
                picks=mix.queue_length,
            )
            ranking = _with_exploration(covering, ranking)
        return sorted(ranking, key=copies_ahead(ranking, self.signatures).__getitem__)

    def images(self) -> list[Ask]:
        if self.mix.policy.only_questions:
            return []
        head = [image for image in self.ranking if image not in self.unavailable][
            : self.mix.queue_length
        ]
        if self.mix.image_kind is Kind.CLICKS:
            return [Ask(Kind.CLICKS, image) for image in head]
        sure = self.mix.evidence.sure
        return [self._box_task(image, self.found[image].confident(sure)) for image in head]

    def follow_ups(self) -> list[Ask]:
        mix = self.mix
        if not mix.policy.soft_switch:
            return []
        delta = 0 if mix.is_finishing else mix.settings.delta  # checking each box is cheaper
        images = follow_ups.rejected(self.click_boxes, delta)
        if mix.policy.clicks == "always":
            return [self._box_task(image, self.click_boxes[image]) for image in images]
        wanted = (follow_ups.BOXES_PER_CLASS * self.reliance - mix.tally.drawn).clip(min=0)
        images = follow_ups.showing_new_classes(self.click_boxes, wanted) + images
        asks = [Ask(Kind.BOXES, i, tuple(self.click_boxes[i])) for i in dict.fromkeys(images)]
        each = mix.image_seconds(Kind.BOXES)
        waiting = sum(ask.kind is Kind.BOXES for ask in self.pending)
        return asks[: max(math.ceil(FOLLOW_UP_SHARE * mix.seconds / each) - waiting, 0)]

    def questions(self) -> list[Ask]:
        mix, costs, only_questions = self.mix, self.mix.costs, self.mix.policy.only_questions
        stage = mix.seconds * (1 if only_questions else QUESTION_SHARE)
        budget = stage * (ROUNDS_QUEUED if only_questions else 1)
        budget -= sum(costs.question(ask.kind) for ask in self.pending if ask.kind.is_question)
        if budget <= 0 or mix.policy.questions == "none":
            return []
        asks = self._random_questions() if mix.policy.questions == "random" else self._mined(stage)
        if not only_questions:
            considered = islice(asks, int(MAX_CONSIDERED * budget / costs.yes_no) + 1)
            to_beat = mix.gain_per_second(mix.image_kind)
            asks = paying_questions(considered, mix.tally, mix.evidence.click_iou, costs, to_beat)
        taken = costs.within(asks, budget)
        # With nothing else queued, CEM's order matters more than runs of alike questions.
        return taken if only_questions else sorted(taken, key=run_of)

    def _mined(self, seconds: float) -> Iterator[Ask]:
        miner = self._miner(seconds / self.mix.costs.yes_no)
        # A question is wasted on an image that is about to be labelled whole.
        later = self.ranking[0 if self.mix.policy.only_questions else self.mix.images_per_round :]
        distinct = {i for i, copies in copies_ahead(later, self.signatures).items() if not copies}
        return miner.questions(distinct) if miner else iter(())

    def _random_questions(self) -> Iterator[Ask]:
        picks = [(image, i) for image, each in self.candidates.items() for i in range(len(each))]
        random.Random(f"{self.mix.settings.seed} {self.round}").shuffle(picks)
        return (Ask(Kind.YES_NO, image, (self.candidates[image].box(i),)) for image, i in picks)

    def _miner(self, picks: float) -> Miner | None:
        if not any(self.candidates.values()):
            return None
        counted = self.labelled.per_class
        quota = (picks + self.mix.policy.running_quota * int(counted.sum())) / len(counted)
        return Miner(self.candidates, self.labelled, quota, self.mix.settings)

    def _box_task(self, image: int, boxes: Sequence[Box]) -> Ask:
        helps = self.mix.policy.predraw and self.mix.evidence.predrawn
        return Ask(Kind.BOXES, image, tuple(boxes) if helps else ())


def _with_exploration(ranked: Iterator[int], at_random: list[int]) -> list[int]:
    merged: dict[int, None] = {}
    for explored in at_random:
        merged.update(dict.fromkeys([*islice(ranked, EXPLORE_EVERY - 1), explored]))
    return list(merged)


def run_of(ask: Ask) -> tuple[bool, int | None]:
    """Sorts alike questions together, since they are quicker in a row."""
    return ask.kind is Kind.CLASS, ask.boxes[0].label
