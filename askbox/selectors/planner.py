"""Composing one round's queue: questions, then images that come back for boxes, then new images."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from askbox.answers import Ask, Box, Kind
from askbox.boxes import Detections, Floats
from askbox.selectors.cem import Labelled, Miner
from askbox.selectors.costs import PROFILES, Costs
from askbox.selectors.duplicates import copies_ahead
from askbox.selectors.evidence import Evidence
from askbox.selectors.policies import POLICIES, Policy
from askbox.selectors.switches import soft_switch
from askbox.selectors.teaching import shuffled
from askbox.selectors.uncertainty import SAMPLERS
from askbox.settings import Settings

MIN_QUEUED_IMAGES = 100
ROUNDS_QUEUED = 2  # so that work does not run out while the next model trains
EXPLORE_EVERY = 4  # CEM cannot rank what the model misses, so every fourth image is random
FOLLOW_UP_SHARE = 0.5  # of a round's time at most, unless the soft switch is the whole policy


@dataclass(frozen=True)
class Planner:
    settings: Settings
    round: int
    evidence: Evidence
    found: Mapping[int, Detections]  # on images that are not complete yet
    candidates: Mapping[int, Detections]  # the same, less the boxes already asked about
    signatures: Mapping[int, Floats]
    labelled: Labelled
    click_boxes: Mapping[int, Sequence[Box]]  # of the images that the soft switch may send back
    pending: Sequence[Ask]
    unavailable: set[int]  # images whose own task can take no more work

    @property
    def policy(self) -> Policy:
        return POLICIES[self.settings.policy]

    @property
    def costs(self) -> Costs:
        return PROFILES[self.settings.profile]

    @property
    def seconds(self) -> float:
        return 60 * self.settings.round_minutes

    def plan(self) -> list[Ask]:
        """New tasks only. They follow the pending ones."""
        return [*self.questions(), *self.follow_ups(), *self.images()]

    @cached_property
    def image_kind(self) -> Kind:
        if self.policy.clicks == "never" or (self.policy.hard_switch and self.settings.hard_switch):
            return Kind.BOXES
        click_yield = self.evidence.click_quality / self._image_seconds(Kind.CLICKS)
        pays = click_yield > 1 / self._image_seconds(Kind.BOXES)
        return Kind.CLICKS if pays or self.policy.clicks == "always" else Kind.BOXES

    @cached_property
    def images_per_round(self) -> int:
        return (
            int(
                self.seconds
                * (1 - self.policy.question_share)
                / self._image_seconds(self.image_kind)
            )
            + 1
        )

    @cached_property
    def ranking(self) -> list[int]:
        """The observed images, most wanted first, with near-copies moved to the back."""
        ranking = shuffled(self.found, self.settings.seed)
        if self.policy.ranking == "random":
            return ranking
        if self.policy.ranking in SAMPLERS:
            ranking.sort(key=lambda image: -SAMPLERS[self.policy.ranking](self.found[image].scores))
        elif miner := self._miner(self.images_per_round * self.evidence.objects_per_image):
            ranking = _with_exploration(miner.whole_images(self.evidence.sure), ranking)
        return sorted(ranking, key=copies_ahead(ranking, self.signatures).__getitem__)

    def images(self) -> list[Ask]:
        if self.policy.question_share == 1:
            return []
        count = max(ROUNDS_QUEUED * self.images_per_round, MIN_QUEUED_IMAGES)
        head = [image for image in self.ranking if image not in self.unavailable][:count]
        if self.image_kind is Kind.CLICKS:
            return [Ask(Kind.CLICKS, image) for image in head]
        return [
            self._box_task(image, self.found[image].confident(self.evidence.sure)) for image in head
        ]

    def follow_ups(self) -> list[Ask]:
        if not self.policy.soft_switch:
            return []
        confidences = {
            image: [box.score for box in boxes] for image, boxes in self.click_boxes.items()
        }
        rejected = [
            image for image, each in confidences.items() if soft_switch(each, self.settings.delta)
        ]
        rejected.sort(key=lambda image: sum(confidences[image]) / len(confidences[image]))
        asks = [self._box_task(image, self.click_boxes[image]) for image in rejected]
        if self.policy.clicks == "always":
            return asks
        each = self._image_seconds(Kind.BOXES)
        waiting = sum(ask.kind is Kind.BOXES for ask in self.pending)
        return _within(asks, FOLLOW_UP_SHARE * self.seconds - waiting * each, lambda _: each)

    def questions(self) -> list[Ask]:
        stage = self.policy.question_share * self.seconds
        only_questions = self.policy.question_share == 1
        budget = stage * (ROUNDS_QUEUED if only_questions else 1)
        budget -= sum(self.costs.question(ask.kind) for ask in self.pending if ask.kind.is_question)
        if budget <= 0:
            return []
        if self.policy.questions == "random":
            return _within(
                self._random_questions(), budget, lambda ask: self.costs.question(ask.kind)
            )
        miner = self._miner(stage / self.costs.yes_no)
        # A question is wasted on an image that is about to be labelled whole.
        later = self.ranking if only_questions else self.ranking[self.images_per_round :]
        distinct = {
            image for image, copies in copies_ahead(later, self.signatures).items() if not copies
        }
        asks = _within(
            miner.questions(distinct) if miner else (),
            budget,
            lambda ask: self.costs.question(ask.kind),
        )
        # Alike questions are quicker in a row; with nothing else queued, CEM's order matters more.
        return asks if only_questions else sorted(asks, key=_run)

    def _random_questions(self) -> Iterator[Ask]:
        picks = [(image, i) for image, each in self.candidates.items() for i in range(len(each))]
        random.Random(f"{self.settings.seed} {self.round}").shuffle(picks)
        return (Ask(Kind.YES_NO, image, (self.candidates[image].box(i),)) for image, i in picks)

    def _miner(self, picks: float) -> Miner | None:
        if not any(self.candidates.values()):
            return None
        counted = self.labelled.per_class
        quota = (picks + self.policy.running_quota * int(counted.sum())) / len(counted)
        return Miner(self.candidates, self.labelled, quota, self.settings)

    def _box_task(self, image: int, boxes: Sequence[Box]) -> Ask:
        return Ask(
            Kind.BOXES,
            image,
            tuple(boxes) if self.policy.predraw and self.evidence.predrawn else (),
        )

    def _image_seconds(self, kind: Kind) -> float:
        seen = self.evidence
        if kind is Kind.CLICKS:
            return self.costs.clicking(seen.objects_per_image, seen.classes_per_image)
        helped = (seen.predrawn, seen.accepted) if self.policy.predraw else ()
        return self.costs.boxing(seen.objects_per_image, *helped)


def _with_exploration(ranked: Iterator[int], at_random: list[int]) -> list[int]:
    merged: dict[int, None] = {}
    for explored in at_random:
        merged.update(dict.fromkeys([*islice(ranked, EXPLORE_EVERY - 1), explored]))
    return list(merged)


def _within(asks: Iterable[Ask], seconds: float, cost: Callable[[Ask], float]) -> list[Ask]:
    """The first asks, up to and including the one that uses up the time."""
    taken = []
    for ask in asks:
        if seconds <= 0:
            break
        taken.append(ask)
        seconds -= cost(ask)
    return taken


def _run(ask: Ask) -> tuple[bool, int | None]:
    return ask.kind is Kind.CLASS, ask.boxes[0].label
