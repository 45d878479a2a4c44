"""The product's loop, answered by the simulated annotator, one round at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from askbox.answers import Answer, Ask
from askbox.detector.features import FeatureStore
from askbox.loop import Lesson, choose, study
from askbox.progress import Track, silently
from askbox.selectors.costs import PROFILES
from askbox.settings import MAX_ROUND_MINUTES, MIN_ROUND_MINUTES
from askbox.simulation.annotator import Annotator
from askbox.situation import Situation


@dataclass(frozen=True)
class Budget:
    hours: float  # never overdrawn
    rounds: int  # at most


@dataclass(frozen=True)
class Stage:
    """All that the next round depends on."""

    situation: Situation
    queue: Sequence[Ask]  # empty once the run is over


def advance(
    stage: Stage, annotator: Annotator, store: FeatureStore, budget: Budget, track: Track = silently
) -> tuple[Stage, Lesson | None]:
    """Answers a round's worth of the queue and trains. No lesson means nothing new to train on."""
    before = stage.situation
    answers, out_of_time = _work(stage, annotator, budget)
    complete = {image for image, each in before.known.items() if each.is_complete}
    situation = replace(
        before,
        answers=[*before.answers, *answers],
        pending=[
            ask
            for ask in stage.queue[len(answers) :]
            if ask.kind.is_question or ask.image in complete
        ],
    )
    if situation.is_teaching and answers and not out_of_time:
        return Stage(situation, situation.teaching_queue()), None
    if not answers or not situation.can_train:
        return Stage(situation, []), None

    situation = replace(situation, round=situation.round + 1)
    lesson = study(situation, store, track)
    if out_of_time or situation.round >= budget.rounds:
        return Stage(situation, []), lesson
    changes = {"hard_switch": lesson.hard_switch, "round_minutes": _minutes(situation, budget)}
    map50 = lesson.evidence.map50
    situation = replace(
        situation,
        curve=[*situation.curve, *([] if map50 is None else [(situation.seconds, map50)])],
        settings=situation.settings.changed(changes),
    )
    return Stage(situation, [*situation.pending, *choose(situation, lesson, store, track)]), lesson


def _work(stage: Stage, annotator: Annotator, budget: Budget) -> tuple[list[Answer], bool]:
    """The answers up to the next training, and whether the budget ended them."""
    situation = stage.situation
    costs = PROFILES[situation.settings.profile]
    answers: list[Answer] = []
    spent = 0.0
    for ask in stage.queue:
        answer = annotator.answer(ask)
        spent += costs.of(answer)
        if situation.seconds + spent > 3600 * budget.hours:
            return answers, True
        answers.append(answer)
        if not situation.is_teaching:
            if spent >= situation.round_seconds:
                break
        elif not replace(situation, answers=[*situation.answers, *answers]).is_teaching:
            break
    return answers, False


def _minutes(situation: Situation, budget: Budget) -> float:
    """Each round multiplies the time spent by the same factor, since accuracy goes by its log."""
    spent = max(situation.seconds, 1)
    factor = (3600 * budget.hours / spent) ** (1 / (budget.rounds - situation.round))
    return min(max(spent * (factor - 1) / 60, MIN_ROUND_MINUTES), MAX_ROUND_MINUTES)
