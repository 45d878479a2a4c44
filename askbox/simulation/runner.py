"""The product's loop, answered by the simulated annotator, one round at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from askbox.core.answers import Answer, Ask
from askbox.core.costs import PROFILES
from askbox.core.progress import Track, silently
from askbox.core.settings import MAX_ROUND_MINUTES, MIN_ROUND_MINUTES
from askbox.detector.learner import Learner
from askbox.loop import RoundResult, fit, select
from askbox.questions.pricing import price
from askbox.selectors.observation import FIRST_OBSERVED
from askbox.selectors.state import LoopState
from askbox.simulation.annotator import Annotator
from askbox.simulation.compute import MeteredStore

CHECKPOINT_MINUTES = (10, 30, 120)  # on the product's schedule, a model is also trained at these


@dataclass(frozen=True)
class Budget:
    hours: float  # never overdrawn
    rounds: int | None = None  # at most; None trains on the product's schedule


@dataclass(frozen=True)
class Stage:
    """All that the next round depends on."""

    state: Annotated[LoopState, Field(alias="situation")]  # its name in run.json
    queue: Sequence[Ask]  # empty once the run is over
    reached: float = 0  # human seconds, with the start of any answer that a checkpoint cut short


def advance(
    stage: Stage,
    annotator: Annotator,
    learner: Learner,
    budget: Budget,
    track: Track = silently,
    meter: MeteredStore | None = None,
) -> tuple[Stage, RoundResult | None]:
    """Answers a round's worth of the queue and trains. No result means that nothing was new.

    `meter` is the learner's store. With it, a round gets only the computing that it would get live.
    """
    before = stage.state
    answers, reached = _work(stage, annotator, budget)
    out_of_time = reached > 3600 * budget.hours
    unanswered = stage.queue[len(answers) :]
    complete = {image for image, each in before.labels.items() if each.is_complete}
    state = replace(
        before,
        answers=[*before.answers, *answers],
        pending=[ask for ask in unanswered if ask.kind.is_question or ask.image in complete],
    )
    if state.is_teaching and answers and not out_of_time:
        return Stage(state, state.teaching_queue(), reached), None
    if not answers or not state.can_train:
        return Stage(state, []), None

    state = replace(state, round=state.round + 1)
    fitted = fit(state, learner, track)
    if out_of_time or state.round == budget.rounds:
        return Stage(state, []), fitted
    changes: dict[str, object] = {"hard_switch": fitted.hard_switch}
    if budget.rounds:
        changes["round_minutes"] = _minutes(state, budget.hours, budget.rounds)
    estimate = fitted.stats.estimate
    state = replace(
        state,
        curve=[*state.curve, *([(state.seconds, estimate.map50)] if estimate else [])],
        settings=state.settings.changed(changes),
    )
    if meter is None:
        return Stage(state, [*state.pending, *select(state, fitted, track)], reached), fitted

    ready = sum(map(fitted.model.is_prepared, state.incomplete))
    observed = max(ready + meter.affordable_images(state.seconds), FIRST_OBSERVED)
    queue = [*state.pending, *select(state, fitted, track, observed)]
    meanwhile = _first(unanswered, meter.done_at - state.seconds, state, annotator)
    return Stage(state, _after(meanwhile, queue), reached), fitted


def _work(stage: Stage, annotator: Annotator, budget: Budget) -> tuple[list[Answer], float]:
    """The answers up to the next training, and the human time that the last one tried ends at."""
    state = stage.state
    costs = PROFILES[state.settings.profile]
    checkpoints = [] if budget.rounds else [60 * each for each in CHECKPOINT_MINUTES]
    answers: list[Answer] = []
    now = state.seconds
    for ask in stage.queue:
        answer = annotator.answer(ask)
        began, now = now, now + price(answer, costs)
        if now > 3600 * budget.hours:
            break
        if answers and any(max(began, stage.reached) <= each < now for each in checkpoints):
            break
        answers.append(answer)
        if not state.is_teaching:
            if now - state.seconds >= state.round_seconds_at(now):
                break
        elif not replace(state, answers=[*state.answers, *answers]).is_teaching:
            break
    return answers, now


def _first(
    queue: Sequence[Ask], seconds: float, state: LoopState, annotator: Annotator
) -> list[Ask]:
    """The tasks that the annotator starts within this time."""
    started = []
    for ask in queue:
        if seconds <= 0:
            break
        started.append(ask)
        seconds -= price(annotator.answer(ask), PROFILES[state.settings.profile])
    return started


def _after(first: Sequence[Ask], queue: Sequence[Ask]) -> list[Ask]:
    """`first`, and then the tasks of the queue that are still open after them."""
    finished = {ask.image for ask in first if not ask.kind.is_question}
    return [*first, *(ask for ask in queue if ask.image not in finished and ask not in first)]


def _minutes(state: LoopState, hours: float, rounds: int) -> float:
    """Each round multiplies the time spent by the same factor, since accuracy goes by its log."""
    spent = max(state.seconds, 1)
    factor = (3600 * hours / spent) ** (1 / (rounds - state.round))
    return min(max(spent * (factor - 1) / 60, MIN_ROUND_MINUTES), MAX_ROUND_MINUTES)
