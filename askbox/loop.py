"""One round: answers -> model -> next tasks. The live backend and the simulator both run this."""

from dataclasses import dataclass, replace
from statistics import mean

from askbox.core.answers import Ask
from askbox.core.progress import Track, silently
from askbox.core.sampling import training_sample
from askbox.detector.learner import Learner, TrainedModel
from askbox.evaluation.stats import ValidationStats
from askbox.evaluation.summary import RoundSummary
from askbox.evaluation.validation import validate
from askbox.selectors.context import SelectionContext
from askbox.selectors.finishing import DatasetFinisher
from askbox.selectors.observation import MAX_OBSERVED
from askbox.selectors.policies import FINISHING, policy_for
from askbox.selectors.state import LoopState
from askbox.selectors.switches import gain_ratio, hard_switch
from askbox.selectors.warm_start import predrawn, with_warm_start


@dataclass(frozen=True)
class RoundResult:
    model: TrainedModel  # calibrated
    stats: ValidationStats
    gains: list[float]  # in validation mAP, as the hard switch saw them
    hard_switch: bool  # whether it has fired, now or earlier


def fit(state: LoopState, learner: Learner, track: Track = silently) -> RoundResult:
    """The first half of a round: trains a model and measures it."""
    settings, policy = state.settings, policy_for(state.settings)
    labels = training_sample(state.labels, state.round)
    model = learner.fit(state.classes, labels, settings, track, policy.may_ask_for_clicks)
    return measure(state, model, track)


def measure(state: LoopState, model: TrainedModel, track: Track = silently) -> RoundResult:
    """Validates and calibrates a model that was trained on the state's labels."""
    settings, policy = state.settings, policy_for(state.settings)
    stats = validate(model, state.costs, track, state.random_sample, len(state.images))
    gains = policy.gains(state, stats)
    has_fired = settings.hard_switch or hard_switch(gains, settings.gamma)
    return RoundResult(model.with_scaling(stats.scaling), stats, gains, has_fired)


def select(
    state: LoopState,
    fitted: RoundResult,
    track: Track = silently,
    compute_at_most: int = MAX_OBSERVED,
) -> list[Ask]:
    """The second half of a round: the tasks that follow the pending ones, in order."""
    if state.is_teaching:
        return state.teaching_queue()
    context = _context(state, fitted, compute_at_most, track)
    return predrawn(context, policy_for(state.settings).select(context))


def summarise(state: LoopState, fitted: RoundResult) -> RoundSummary:
    context = _context(state, fitted, 0, silently)
    allocation, click_boxes = context.allocation, context.click_boxes()
    finisher = DatasetFinisher(state, allocation, click_boxes)
    return RoundSummary(
        reason=None if state.is_teaching else allocation.reason,
        ap50={state.classes[label]: ap for label, ap in fitted.stats.ap50.items()},
        gain_ratio=gain_ratio(fitted.gains),
        click_confidences=[mean(b.score for b in boxes) for boxes in click_boxes.values() if boxes],
        finetuned_weight=fitted.model.finetuned_weight,
        hours_left=finisher.hours_left if policy_for(state.settings) is FINISHING else None,
        predraw_from=allocation.predrawing.min_score if allocation.predrawing else None,
    )


def _context(
    state: LoopState, fitted: RoundResult, compute_at_most: int, track: Track
) -> SelectionContext:
    state = replace(state, settings=state.settings.changed({"hard_switch": fitted.hard_switch}))
    policy = policy_for(state.settings)
    return with_warm_start(
        policy.context(state, fitted.model, fitted.stats, compute_at_most, track)
    )
