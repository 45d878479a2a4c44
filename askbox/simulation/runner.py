"""The product's loop, answered by the simulated annotator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from askbox.answers import Answer, Ask, Kind
from askbox.detector.features import FeatureStore
from askbox.detector.metrics import Accuracy, accuracy
from askbox.detector.model import Model
from askbox.loop import Outcome, run_round
from askbox.selectors.costs import PROFILES
from askbox.simulation.annotator import Annotator
from askbox.simulation.dataset import Split
from askbox.situation import Situation


def simulate(
    start: Situation, annotator: Annotator, store: FeatureStore, hours: float
) -> Iterator[tuple[Situation, Outcome]]:
    """Yields each round, until the work or the time runs out. The time is never overdrawn."""
    costs = PROFILES[start.settings.profile]
    situation = start
    queue: Sequence[Ask] = start.teaching_queue()
    while True:
        answers: list[Answer] = []
        spent, out_of_time = 0.0, False
        for ask in queue:
            answer = annotator.answer(ask)
            if out_of_time := situation.seconds + spent + costs.of(answer) > 3600 * hours:
                break
            answers.append(answer)
            spent += costs.of(answer)
            if not situation.is_teaching:
                if spent >= 60 * situation.settings.round_minutes:
                    break
            elif not replace(situation, answers=[*situation.answers, *answers]).is_teaching:
                break
        if not answers:
            return
        clicked = {image for image, each in situation.known.items() if each.clicks is not None}
        situation = replace(
            situation,
            answers=[*situation.answers, *answers],
            round=situation.round + 1,
            pending=[
                ask
                for ask in queue[len(answers) :]
                if ask.kind.is_question or (ask.kind is Kind.BOXES and ask.image in clicked)
            ],
        )
        if not situation.can_train and not out_of_time:
            queue = situation.teaching_queue()
            continue
        outcome = run_round(situation, store)
        yield situation, outcome
        if out_of_time:
            return
        queue = [*situation.pending, *outcome.asks]
        measured = (
            [] if outcome.evidence.map50 is None else [(situation.seconds, outcome.evidence.map50)]
        )
        settings = situation.settings.changed({"hard_switch": outcome.hard_switch})
        situation = replace(situation, curve=[*situation.curve, *measured], settings=settings)


def score(
    model: Model, store: FeatureStore, split: Split, images: Sequence[int]
) -> Accuracy | None:
    guesses = {image: model.detect(model.grid(store, image)).guesses() for image in images}
    return accuracy(
        guesses, *({i: boxes[i] for i in images} for boxes in (split.objects, split.ignored))
    )
