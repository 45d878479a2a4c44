"""What each kind of task is expected to teach per second. The `auto` policy chooses by this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from askbox.answers import Answer, Ask, Kind, Purpose
from askbox.boxes import Floats, Ints
from askbox.knowledge import Knowledge
from askbox.selectors.costs import Costs

IMAGINED_EXAMPLES = 3  # keep the first example of a class from being worth all the others
USELESS_IOU, GOOD_IOU = 0.58, 0.76  # means, of click-made boxes
CONFIRMED_WORTH = 0.25  # the model had found that object already, and learns no background
RECENT_ANSWERS = 20  # of one class, for its yes rate


def worth(examples: Ints | Floats) -> Floats:
    """What one more example of each class is worth: the slope of an error that falls as 1/sqrt."""
    return (examples + IMAGINED_EXAMPLES) ** -1.5


def usefulness(click_iou: float) -> float:
    """A box that the model made, against a drawn one. Bad boxes only teach it its own mistakes."""
    share = (click_iou - USELESS_IOU) / (GOOD_IOU - USELESS_IOU)
    return min(max(share, 0.0), 1.0) ** 2


@dataclass(frozen=True)
class Tally:
    """Counts from the answers so far; each array has one entry for each class."""

    drawn: Ints
    examples: Floats  # drawn, clicked, and confirmed at a discount
    per_image: Floats  # objects in a completely labelled image
    yes_rate: Floats

    @classmethod
    def of(cls, known: Mapping[int, Knowledge], answers: Sequence[Answer], classes: int) -> "Tally":
        def count(labels: Iterable[int | None]) -> Ints:
            return np.bincount([each for each in labels if each is not None], minlength=classes)

        complete = [each for each in known.values() if each.is_complete]
        drawn = count(box.label for each in complete for box in each.drawn or ())
        whole = drawn + count(click.label for each in complete for click in each.clicks or ())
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
            whole + CONFIRMED_WORTH * confirmed,
            (whole + 0.5) / (len(complete) + 1),
            np.array([(sum(each) + 1) / (len(each) + 2) for each in recent]),
        )

    @property
    def image_worth(self) -> float:
        return float(self.per_image @ worth(self.examples))


def paying_questions(
    questions: Iterable[Ask], tally: Tally, click_iou: float, costs: Costs, to_beat: float
) -> Iterator[Ask]:
    """Those that gain more per second than `to_beat`. Each one lowers the worth of its class."""
    examples = tally.examples.astype(float)
    value = CONFIRMED_WORTH * usefulness(click_iou)
    for ask in questions:
        if value * worth(examples).max() / costs.yes_no <= to_beat:
            return
        (box,) = ask.boxes
        assert box.label is not None
        # The score knows this box, and the yes rate knows how far such scores can be believed.
        chance = float(np.sqrt(box.score * tally.yes_rate[box.label]))
        if chance * value * worth(examples)[box.label] / costs.question(ask.kind) > to_beat:
            examples[box.label] += chance * CONFIRMED_WORTH
            yield ask
