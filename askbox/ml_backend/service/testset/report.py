"""What the status, the dashboard and the commands show of a project's test set."""

from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, Field

from askbox.core.errors import AskboxError
from askbox.evaluation.scorecard import Scorecard
from askbox.evaluation.stats import Estimate
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.testset.storage import FOLDER, Record, read_record

FILE = "report.json"


class RoundScore(BaseModel):
    round: int
    hours: float  # of human time
    score: Scorecard

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.score.map50, self.score.map50_low, self.score.map50_high)


class TestSetReport(Record):
    """A test set, and the rounds that have been scored on it."""

    source: str = ""  # where the dataset was when it was given
    split: str | None = None
    images: int = 0  # that are scored
    in_pool: dict[str, int] = Field(default_factory=dict)  # left out, with the task of each
    notices: list[str] = Field(default_factory=list)
    rounds: list[RoundScore] = Field(default_factory=list)  # oldest first, on the same images
    basis: str = ""  # a digest of the images and class names that `rounds` were scored with

    @property
    def summary(self) -> str:
        split = f" (its {self.split} split)" if self.split else ""
        return f"{self.images} images from {self.source}{split}" if self.source else "no images"

    @property
    def accuracy(self) -> str:
        """The latest figure in words."""
        if not self.rounds:
            return f"no round has been scored yet on {self.summary}"
        last, card = self.rounds[-1], self.rounds[-1].score
        interval = f"90% interval {card.map50_low:.1f} to {card.map50_high:.1f}"
        return f"{card.map50:.1f} ({interval}) in round {last.round}, on {self.summary}"

    @property
    def curve(self) -> list[tuple[float, Estimate]]:
        """Human hours and the accuracy after them."""
        return [(each.hours, each.estimate) for each in self.rounds]


@dataclass(frozen=True)
class TestStatus:
    """The part of a project's status that comes from its test set."""

    accuracy: str  # in words
    round: int | None  # the latest that has been scored
    estimate: Estimate | None
    images: int
    in_pool: dict[str, int]
    notices: list[str]

    @classmethod
    def of(cls, report: TestSetReport) -> Self:
        last = report.rounds[-1] if report.rounds else None
        number, estimate = (last.round, last.estimate) if last else (None, None)
        return cls(report.accuracy, number, estimate, report.images, report.in_pool, report.notices)


def read_report(project: Project) -> TestSetReport | None:
    """None if the project has no test set. One that cannot be read has only a notice."""
    if not (project.folder / FOLDER).exists():
        return None
    try:
        return read_record(TestSetReport, project.folder / FOLDER / FILE)
    except AskboxError as error:
        return TestSetReport(notices=[str(error)])
