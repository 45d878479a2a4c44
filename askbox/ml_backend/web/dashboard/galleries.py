"""The captioned pictures of a diagnosis and of a search."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from askbox.core.answers import Box, Xyxy
from askbox.core.boxes import LIKELY
from askbox.evaluation.diagnosis import Case, Diagnosis
from askbox.evaluation.mistakes import MATCH_IOU, Comparison, Verdict
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.searches import Reply, Search
from askbox.ml_backend.service.thumbnails import Thumbnail
from askbox.ml_backend.web.dashboard.confusion import Cell, Confusion

HEADINGS = {
    Verdict.MISS: ("Misses", "Objects that a person boxed and the model did not find."),
    Verdict.FALSE_ALARM: (
        "False alarms",
        "Detections that fit no labelled object. Some may be objects that a person overlooked.",
    ),
    Verdict.CONFUSED: ("Confused classes", "Objects that were found, but given another class."),
}
REPLIES = {Reply.WAITING: "Waiting", Reply.YES: "Yes", Reply.NO: "No"}


@dataclass(frozen=True)
class Tile:
    thumbnail: Thumbnail
    task: int  # that its link opens
    title: str
    note: str = ""
    key: str | None = None  # the class that "find more like this" looks for; None for no button
    box: Xyxy | None = None  # and the box that it starts from
    tone: str = ""  # its title's class in the stylesheet


@dataclass(frozen=True)
class Sample:
    thumbnail: Thumbnail
    boxes: list[tuple[Box, str]]  # with their classes' titles
    counts: list[tuple[int, str, int]]  # each detected label, its title and its number of boxes


@dataclass(frozen=True)
class Gallery:
    name: str
    heading: str
    explanation: str
    total: int  # of which `tiles` may be a selection
    tiles: list[Tile]


def class_titles(project: Project) -> dict[str, str]:
    """By key."""
    return {each.keys[0]: each.title for each in project.classes.current}


def found_tiles(project: Project, search: Search) -> list[Tile]:
    return [
        Tile(
            Thumbnail(each.image, each.digest, found=each.xyxy),
            each.image,
            REPLIES[each.reply],
            tone=each.reply,
        )
        for each in search.asked
        if each.reply in REPLIES and each.image in project.tasks.urls
    ]


def example_tiles(project: Project, search: Search) -> list[Tile]:
    """The search's first example, unless its image is gone."""
    return [
        Tile(Thumbnail(each.image, each.digest, truth=each.xyxy), each.image, "Example")
        for each in search.examples[:1]
        if each.image in project.tasks.urls
    ]


@dataclass(frozen=True)
class Findings:
    """A diagnosis in the terms of today's project, whose classes and images may have changed."""

    project: Project
    diagnosis: Diagnosis

    @cached_property
    def titles(self) -> list[str]:
        """By the diagnosis's labels."""
        current = class_titles(self.project)
        return [current.get(key, key) for key in self.diagnosis.classes]

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion.of(self.diagnosis)

    def samples(self) -> list[Sample]:
        samples = []
        for image, boxes in self.diagnosis.samples.items():
            named = [(box, self.titles[box.label or 0]) for box in boxes]
            labels = Counter(box.label or 0 for box in boxes)
            counts = [(label, self.titles[label], n) for label, n in labels.most_common()]
            samples += [
                Sample(thumbnail, named, counts) for thumbnail in self._thumbnail(image, None, None)
            ]
        return samples

    def mistakes(self, label: int | None = None, cell: Cell | None = None) -> list[Gallery]:
        """All of them, those that involve a label, or those in one cell of the matrix."""

        def is_wanted(place: Cell) -> bool:
            return place == cell if cell else label is None or label in place

        galleries = []
        for verdict, (heading, explanation) in HEADINGS.items():
            counts = self.confusion.cells_of(verdict)
            total = sum(count for place, count in counts.items() if is_wanted(place))
            tiles = [
                tile
                for case in self.diagnosis.cases
                if case.comparison.verdict is verdict and is_wanted(case.comparison.cell)
                for tile in self._case_tile(case)
            ]
            if total or not cell:
                galleries.append(Gallery(verdict.value, heading, explanation, total, tiles))
        return galleries

    def refusals(self, label: int | None = None) -> Gallery:
        tiles = [
            self._tile(thumbnail, task, box, "A person said that it is not one, or does not fit")
            for task, image, box in self.diagnosis.refusals
            if label in (None, box.label) and task in self.project.tasks.work
            for thumbnail in self._thumbnail(image, None, box)
        ]
        explanation = (
            "The latest boxes that people said no to. Earlier models proposed them, and askbox "
            "often asks where it is unsure, so they count in no figure on this page."
        )
        return Gallery("refused", "Refused in questions", explanation, len(tiles), tiles)

    def examples(self, label: int) -> Gallery:
        tiles = [
            self._tile(thumbnail, image, box)
            for image, box in self.diagnosis.examples
            if box.label == label
            for thumbnail in self._thumbnail(image, box, None)
        ]
        explanation = "Some of the labelled objects that the model learned this class from."
        return Gallery("examples", "Examples", explanation, len(tiles), tiles)

    def _case_tile(self, case: Case) -> Iterator[Tile]:
        each = case.comparison
        subject = each.found if each.verdict is Verdict.FALSE_ALARM else each.truth
        assert subject
        for thumbnail in self._thumbnail(case.image, each.truth, each.found):
            yield self._tile(thumbnail, case.image, subject, self._cause(each))

    def _cause(self, each: Comparison) -> str:
        truth, found = each.truth, each.found
        if found is None:
            return "Nothing was detected here"
        score = f"{found.score:.2f}"
        if truth is None:
            return f"Nothing is labelled here; score {score}"
        if each.verdict is Verdict.CONFUSED:
            return f"Taken for {self._title(found)}; score {score}"
        if each.overlap < MATCH_IOU:
            other = f" on {self._title(truth)}" if truth.label != found.label else ""
            return f"Badly placed{other}: IoU {int(100 * each.overlap) / 100:.2f}; score {score}"
        if each.verdict is Verdict.FALSE_ALARM:
            return f"A second box on one {self._title(truth)}; score {score}"
        other = f" as {self._title(found)}" if truth.label != found.label else ""
        threshold = self.diagnosis.thresholds.get(found.label or 0, LIKELY)
        if found.score < threshold:
            return f"Seen{other}, but score {score} is under {threshold:.2f}"
        return f"Seen{other}, but dropped for a box that overlaps it"

    def _title(self, box: Box) -> str:
        return self.titles[box.label or 0]

    def _tile(self, thumbnail: Thumbnail, task: int, subject: Box, note: str = "") -> Tile:
        key = self.diagnosis.classes[subject.label or 0]
        current = key if key in self._current_keys else None
        return Tile(thumbnail, task, self._title(subject), note, current, subject.xyxy)

    @cached_property
    def _current_keys(self) -> set[str]:
        return set(self.project.classes.keys)

    def _thumbnail(self, image: int, truth: Box | None, found: Box | None) -> Iterator[Thumbnail]:
        """Yields none for an image that has been deleted since."""
        if image in self.project.tasks.urls and image in self.diagnosis.digests:
            yield Thumbnail.of(image, self.diagnosis.digests[image], truth, found)
