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
from askbox.selectors.state import LoopState
from askbox.simulation.annotator import Annotator


@dataclass(frozen=True)
class Budget:
    hours: float  # never overdrawn
    rounds: int  # at most


@dataclass(frozen=True)
class Stage:
    """All that the next round depends on."""

    state: Annotated[LoopState, Field(alias="situation")]  # its name in run.json
    queue: Sequence[Ask]  # empty once the run is over


def advance(
    stage: Stage, annotator: Annotator, learner: Learner, budget: Budget, track: Track = silently
) -> tuple[Stage, RoundResult | None]:
    """Answers a round's worth of the queue and trains. No result means that nothing was new."""
    before = stage.state
    answers, out_of_time = _work(stage, annotator, budget)
    complete = {image for image, each in before.labels.items() if each.is_complete}
    state = replace(
        before,
        answers=[*before.answers, *answers],
        pending=[
            ask
            for ask in stage.queue[len(answers) :]
            if ask.kind.is_question or ask.image in complete
        ],
    )
    if state.is_teaching and answers and not out_of_time:
        return Stage(state, state.teaching_queue()), None
    if not answers or not state.can_train:
        return Stage(state, []), None

    state = replace(state, round=state.round + 1)
    fitted = fit(state, learner, track)
    if out_of_time or state.round >= budget.rounds:
        return Stage(state, []), fitted
    changes = {"hard_switch": fitted.hard_switch, "round_minutes": _minutes(state, budget)}
    map50 = fitted.stats.map50
    state = replace(
        state,
        curve=[*state.curve, *([] if map50 is None else [(state.seconds, map50)])],
        settings=state.settings.changed(changes),
    )
    return Stage(state, [*state.pending, *select(state, fitted, track)]), fitted


def _work(stage: Stage, annotator: Annotator, budget: Budget) -> tuple[list[Answer], bool]:
    """The answers up to the next training, and whether the budget ended them."""
    state = stage.state
    costs = PROFILES[state.settings.profile]
    answers: list[Answer] = []
    spent = 0.0
    for ask in stage.queue:
        answer = annotator.answer(ask)
        spent += price(answer, costs)
        if state.seconds + spent > 3600 * budget.hours:
            return answers, True
        answers.append(answer)
        if not state.is_teaching:
            if spent >= state.round_seconds:
                break
        elif not replace(state, answers=[*state.answers, *answers]).is_teaching:
            break
    return answers, False


def _minutes(state: LoopState, budget: Budget) -> float:
    """Each round multiplies the time spent by the same factor, since accuracy goes by its log."""
    spent = max(state.seconds, 1)
    factor = (3600 * budget.hours / spent) ** (1 / (budget.rounds - state.round))
    return min(max(spent * (factor - 1) / 60, MIN_ROUND_MINUTES), MAX_ROUND_MINUTES)
