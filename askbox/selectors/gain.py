"""What each kind of task is expected to teach per second. The `auto` policy chooses by this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from askbox.core.answers import Answer, Ask, Kind, Purpose
from askbox.core.boxes import Floats, Ints
from askbox.core.costs import Costs
from askbox.core.labels import ImageLabels
from askbox.questions.pricing import question_price

PRIOR_EXAMPLES = 3  # keep the first example of a class from being worth all the others
# The mean IoU at which click-made boxes teach nothing: to a class with no examples, and with many.
USELESS_AT_FIRST, USELESS_AT_LAST = 0.42, 0.70
HALFWAY = 15  # examples
USEFUL_MARGIN = 0.18  # of IoU above that, for such boxes to teach all that they can
AS_DRAWN_IOU = 0.85
ACCEPTED_WORTH = 0.1  # of a drawn box, where edges must be learned: it has the model's own
CONFIRMED_WORTH = 0.25  # of an accepted box, since a yes teaches no background
FOUND_EXAMPLES = 20  # it is no news to the model, so it counts as in a class with this many
RECENT_ANSWERS = 20  # of one class, for its yes rate


def worth(examples: Ints | Floats) -> Floats:
    """What one more example of each class is worth: the slope of an error that falls as 1/sqrt."""
    return (examples + PRIOR_EXAMPLES) ** -1.5


def usefulness(click_iou: float, examples: Floats | float) -> Floats:
    """What a click-made box teaches, as a share of a drawn one, with this many examples so far.

    A rough box shows what a new class looks like. Later it only teaches the model its own mistakes.
    """
    useless = np.interp(
        examples / (examples + HALFWAY), (0, 1), (USELESS_AT_FIRST, USELESS_AT_LAST)
    )
    share = np.clip((click_iou - useless) / USEFUL_MARGIN, 0, 1)
    return np.asarray((share * min(click_iou / AS_DRAWN_IOU, 1)) ** 2)


@dataclass(frozen=True)
class ClassCounts:
    """Counts from the answers so far; each array has one entry for each class."""

    drawn: Ints
    examples: Floats  # drawn, clicked, and accepted or confirmed at a discount
    per_image: Floats  # objects in a completely labelled image
    yes_rate: Floats
    accepted_worth: Floats  # what one of the model's own boxes teaches, as a share of a drawn one

    @classmethod
    def of(
        cls, known: Mapping[int, ImageLabels], answers: Sequence[Answer], reliance: Floats
    ) -> ClassCounts:
        """`reliance` is how far each class's boxes must be learned, from 0 to 1."""
        classes, accepted_worth = len(reliance), 1 - reliance * (1 - ACCEPTED_WORTH)

        def count(labels: Iterable[int | None]) -> Ints:
            return np.bincount([each for each in labels if each is not None], minlength=classes)

        complete = [each for each in known.values() if each.is_complete]
        drawn = count(box.label for each in complete for box in each.drawn or ())
        by_hand = count(box.label for each in complete for box in each.by_hand)
        clicked = count(click.label for each in complete for click in each.clicks or ())
        partial = [each for each in known.values() if not each.is_complete]
        confirmed = count(box.label for each in partial for box in each.confirmed)

        verdicts: list[list[bool]] = [[] for _ in range(classes)]
        for answer in answers:
            counts = answer.kind is Kind.YES_NO and answer.purpose is Purpose.LEARN
            for box in (*answer.boxes, *answer.denied) if counts else ():
                if box.label is not None:
                    verdicts[box.label].append(bool(answer.boxes))
        recent = [each[-RECENT_ANSWERS:] for each in verdicts]
        return cls(
            drawn,
            by_hand + clicked + accepted_worth * (drawn - by_hand + CONFIRMED_WORTH * confirmed),
            (drawn + clicked + 0.5) / (len(complete) + 1),
            np.array([(sum(each) + 1) / (len(each) + 2) for each in recent]),
            accepted_worth,
        )

    def image_worth(self, shares: Floats) -> float:
        """`shares` is how much of a drawn box each class's objects count for."""
        return float(self.per_image @ (shares * worth(self.examples)))


def paying_questions(
    questions: Iterable[Ask],
    counts: ClassCounts,
    click_iou: float,
    costs: Costs,
    to_beat: float,
) -> Iterator[Ask]:
    """The questions that gain more per second than `to_beat`. Each lowers its class's worth."""
    examples, yes_worth = counts.examples.astype(float), CONFIRMED_WORTH * counts.accepted_worth
    for ask in questions:
        values = yes_worth * usefulness(click_iou, FOUND_EXAMPLES) * worth(examples)
        if values.max() / costs.yes_no <= to_beat:
            return
        (box,) = ask.boxes
        assert box.label is not None
        # The score knows this box, and the yes rate knows how far such scores can be believed.
        chance = float(np.sqrt(box.score * counts.yes_rate[box.label]))
        if chance * values[box.label] / question_price(ask, costs) > to_beat:
            examples[box.label] += chance * yes_worth[box.label]
            yield ask
