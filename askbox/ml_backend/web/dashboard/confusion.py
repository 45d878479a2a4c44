"""The confusion matrix, and each class's precision and recall as it gives them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from askbox.evaluation.diagnosis import Diagnosis
from askbox.evaluation.mistakes import Verdict

MAX_SHOWN = 50  # classes; those with the most mistakes
SHADES = 4

Cell = tuple[int | None, int | None]  # the true label and the detected one; None for nothing


def verdict_of(cell: Cell) -> Verdict:
    truth, found = cell
    if truth is None or found is None:
        return Verdict.FALSE_ALARM if truth is None else Verdict.MISS
    return Verdict.RIGHT if truth == found else Verdict.CONFUSED


@dataclass(frozen=True)
class Confusion:
    counts: Counter[Cell]
    pictured: set[Cell]  # the cells that have a case to show

    @classmethod
    def of(cls, diagnosis: Diagnosis) -> Confusion:
        counts = Counter({(truth, found): count for truth, found, count in diagnosis.confusion})
        return cls(counts, {case.comparison.cell for case in diagnosis.cases})

    @cached_property
    def objects(self) -> Counter[int | None]:
        """By true label."""
        return self._sums(0)

    @cached_property
    def detections(self) -> Counter[int | None]:
        """By detected label."""
        return self._sums(1)

    @cached_property
    def labels(self) -> list[int]:
        """Those that have an object or a detection."""
        return sorted({label for cell in self.counts for label in cell if label is not None})

    @cached_property
    def shown(self) -> list[int]:
        def mistakes(label: int) -> int:
            return self.objects[label] + self.detections[label] - 2 * self.counts[label, label]

        return sorted(sorted(self.labels, key=mistakes, reverse=True)[:MAX_SHOWN])

    def cells_of(self, verdict: str) -> dict[Cell, int]:
        return {cell: count for cell, count in self.counts.items() if verdict_of(cell) == verdict}

    def commonest_mistakes(self, count: int) -> list[tuple[Cell, int]]:
        ranked = self.counts.most_common()
        return [each for each in ranked if verdict_of(each[0]) is not Verdict.RIGHT][:count]

    def total(self, verdict: str) -> int:
        return sum(self.cells_of(verdict).values())

    def precision(self, label: int) -> float | None:
        """In percent; None without a detection."""
        shown = self.detections[label]
        return 100 * self.counts[label, label] / shown if shown else None

    def recall(self, label: int) -> float | None:
        """In percent; None without an object."""
        objects = self.objects[label]
        return 100 * self.counts[label, label] / objects if objects else None

    def shade(self, truth: int | None, found: int | None) -> int:
        """From 1 to SHADES, by the cell's share of its row; for a false alarm, of its column."""
        whole = self.detections[found] if truth is None else self.objects[truth]
        return -(-SHADES * self.counts[truth, found] // whole)

    def _sums(self, side: int) -> Counter[int | None]:
        sums = Counter[int | None]()
        for cell, count in self.counts.items():
            sums[cell[side]] += count
        return sums
