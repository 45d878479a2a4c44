"""The named policies. Each is composed of a ranker, task sources and switches."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from askbox.core.answers import Ask, Kind
from askbox.core.boxes import Floats
from askbox.core.progress import Track
from askbox.core.settings import PolicyName, Settings
from askbox.detector.learner import TrainedModel
from askbox.evaluation.stats import Predrawing, ValidationStats
from askbox.evaluation.stopping import NOISE
from askbox.selectors.allocation import KindRule, TaskAllocation
from askbox.selectors.context import Ranker, SelectionContext, TaskSource
from askbox.selectors.doubts import DoubtfulObjects
from askbox.selectors.finishing import Finishing
from askbox.selectors.follow_ups import Corrections, NewClasses, SoftSwitch
from askbox.selectors.gain import ClassCounts
from askbox.selectors.images import RandomImages, RankedImages
from askbox.selectors.kind_rules import Always, MostGain, SoonestFinished
from askbox.selectors.observation import (
    Observation,
    PoolSampler,
    question_sample,
    queue_sample,
    ranking_sample,
)
from askbox.selectors.predrawing import never_predraw, predraw_to_save_time, predraw_to_teach_most
from askbox.selectors.questions import (
    Cem,
    OnlyQuestions,
    PayingQuestions,
    QuestionPicker,
    RandomDetections,
    running_quota,
    stage_quota,
)
from askbox.selectors.rankers import ByCoverage, ByUncertainty, CopiesLast, RandomOrder
from askbox.selectors.repairs import AddedClasses, UnnamedObjects
from askbox.selectors.scenes import NewScenes
from askbox.selectors.second_looks import SecondLooks
from askbox.selectors.state import LoopState
from askbox.selectors.switches import HardSwitch
from askbox.selectors.uncertainty import entropy, least_confident, margin
from askbox.selectors.validation_images import ValidationImages

REPAIRS: tuple[TaskSource, ...] = UnnamedObjects(), AddedClasses()
BOXES, CLICKS = Always(Kind.BOXES), Always(Kind.CLICKS)
SWITCHED = Always(Kind.BOXES, "Boxes, because the hard switch has fired.")


@dataclass(frozen=True)
class Policy:
    ranker: Ranker
    sources: tuple[TaskSource, ...]  # the parts of the queue, in order
    kind_rule: KindRule = BOXES
    predraw: Callable[[TaskAllocation], Predrawing | None] = never_predraw
    sampler: PoolSampler = ranking_sample
    hard_switch: HardSwitch | None = None

    @property
    def may_ask_for_clicks(self) -> bool:
        return not isinstance(self.kind_rule, Always) or self.kind_rule.always is Kind.CLICKS

    def gains(self, state: LoopState, stats: ValidationStats) -> list[float]:
        """The rises in validation mAP that the hard switch compares; none without that switch."""
        return self.hard_switch.gains(state, stats) if self.hard_switch else []

    def allocate(
        self, state: LoopState, stats: ValidationStats, reliance: Floats
    ) -> TaskAllocation:
        allocation = TaskAllocation(
            state.settings,
            stats,
            ClassCounts.of(state.labels, state.answers, reliance),
            state.round_seconds,
            state.costs,
            SWITCHED if self.hard_switch and state.settings.hard_switch else self.kind_rule,
            predrawing=None,
        )
        return replace(allocation, predrawing=self.predraw(allocation))

    def context(
        self,
        state: LoopState,
        model: TrainedModel,
        stats: ValidationStats,
        compute_at_most: int,
        track: Track,
    ) -> SelectionContext:
        allocation = self.allocate(state, stats, model.reliance)
        order, size = self.sampler(state, allocation)
        observed = Observation(state, model, order, size, compute_at_most, track)
        return SelectionContext(state, model, allocation, observed, self.ranker, track)

    def select(self, context: SelectionContext) -> list[Ask]:
        queue: list[Ask] = []
        for source in (*REPAIRS, *self.sources):
            queue += source.select(context, queue)
        return queue


def _asking(picker: QuestionPicker) -> Policy:
    rule = Always(Kind.BOXES, "The {policy} policy asks only questions.")
    return Policy(RandomOrder(), (OnlyQuestions(picker),), rule, sampler=question_sample)


_ENTROPY = Policy(CopiesLast(ByUncertainty(entropy)), (RankedImages(),))
_AUTO = Policy(
    CopiesLast(ByCoverage(Cem(running_quota))),
    (
        ValidationImages(),
        Corrections((NewClasses(), SoftSwitch())),
        SecondLooks(),
        NewScenes(),
        DoubtfulObjects(),
        PayingQuestions(Cem(running_quota)),
        RankedImages(),
    ),
    MostGain(),
    predraw_to_teach_most,
    hard_switch=HardSwitch(standard_errors=NOISE),
)
POLICIES: dict[PolicyName, Policy] = {
    "auto": _AUTO,
    "boxes": Policy(RandomOrder(), (RandomImages(),), sampler=queue_sample),
    "correct": Policy(
        RandomOrder(), (RankedImages(),), predraw=predraw_to_save_time, sampler=queue_sample
    ),
    "ranked-correct": Policy(
        _AUTO.ranker, (NewScenes(), RankedImages()), predraw=predraw_to_save_time
    ),
    "entropy": _ENTROPY,
    "margin": replace(_ENTROPY, ranker=CopiesLast(ByUncertainty(margin))),
    "least-confident": replace(_ENTROPY, ranker=CopiesLast(ByUncertainty(least_confident))),
    "toa": _asking(Cem(stage_quota)),
    "random-questions": _asking(RandomDetections()),
    "hard-switch": replace(_ENTROPY, kind_rule=CLICKS, hard_switch=HardSwitch()),
    "soft-switch": replace(_ENTROPY, kind_rule=CLICKS, sources=(SoftSwitch(), RankedImages())),
}
# `auto` under the dataset goal. It has no soft switch, since checking each box is cheaper.
FINISHING = replace(
    _AUTO,
    ranker=_ENTROPY.ranker,
    sources=(Corrections((NewClasses(),)), SecondLooks(), Finishing(RankedImages())),
    kind_rule=SoonestFinished(),
    predraw=predraw_to_save_time,
)


def policy_for(settings: Settings) -> Policy:
    """The policies other than `auto` take every image to the end in their own way."""
    is_finishing = (settings.policy, settings.goal) == ("auto", "dataset")
    return FINISHING if is_finishing else POLICIES[settings.policy]
