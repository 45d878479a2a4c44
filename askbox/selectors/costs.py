"""Counting human time. docs/method.md gives the profiles' sources."""

from collections.abc import Iterable
from dataclasses import dataclass

from askbox.answers import Answer, Ask, Kind

LONGEST, PAUSE = 4, 20  # a task counts for this many times its price, plus these seconds, at most


@dataclass(frozen=True)
class Costs:
    """Seconds per action."""

    draw: float
    check: float = 1.6  # a pre-drawn box
    yes_no: float = 1.6  # a question, or one tile of a grid
    pick: float = 2.4
    click: float = 3.0
    scan: float = 2.6

    def boxing(self, objects: float, predrawn: float = 0, accepted: float = 0) -> float:
        """Each pre-drawn box is checked, and each object left without a right box is drawn."""
        return self.scan + predrawn * self.check + (objects - accepted) * self.draw

    def clicking(self, objects: float, classes: float) -> float:
        return self.scan + objects * self.click + max(classes - 1, 0) * self.pick

    def question(self, kind: Kind) -> float:
        return self.yes_no if kind is Kind.YES_NO else self.pick

    def of(self, answer: Answer) -> float:
        if answer.kind is Kind.BOXES:
            return self.boxing(len(answer.boxes), answer.predrawn, answer.accepted)
        if answer.kind is Kind.CLICKS:
            return self.clicking(len(answer.clicks), len({click.label for click in answer.clicks}))
        return self.question(answer.kind)

    def spent(self, answer: Answer) -> float:
        """The time that it took where that is known, less any break; otherwise its price."""
        price = self.of(answer)
        return price if answer.seconds is None else min(answer.seconds, LONGEST * price + PAUSE)

    def total(self, answers: Iterable[Answer]) -> float:
        return sum(map(self.of, answers))

    def within(self, questions: Iterable[Ask], seconds: float) -> list[Ask]:
        """The first questions, up to and including the one that uses up the time."""
        taken = []
        for ask in questions:
            if seconds <= 0:
                break
            taken.append(ask)
            seconds -= self.question(ask.kind)
        return taken


PROFILES = {
    "hq": Costs(draw=42),
    "mq": Costs(draw=26, scan=0),
    "imagenet": Costs(draw=34.5),
    "fast": Costs(draw=7),
}
