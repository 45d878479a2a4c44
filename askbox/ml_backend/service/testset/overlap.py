"""Finding the test images that are also in a project's pool, where a model may learn them."""

import time

from pydantic import Field

from askbox.core.errors import UnreadableImage
from askbox.core.images import decode
from askbox.core.progress import Track
from askbox.evaluation.copies import CopyFinder
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.testset.storage import (
    Record,
    StoredTestSet,
    read_record,
    write_record,
)

FILE = "overlap.json"
COMPARED_AT_ONCE = 2000  # unlabelled images; the backend goes on where a command has stopped


class Findings(Record):
    """What is known of the pool's files, which go by their digests."""

    compared: set[str] = Field(default_factory=set)
    copies: dict[str, list[int]] = Field(default_factory=dict)  # the test images that it shows
    tasks: dict[str, int] = Field(default_factory=dict)  # where each of those files was found
    labelled: set[str] = Field(default_factory=set)  # at any time; a model may know them
    lost: set[str] = Field(default_factory=set)  # labelled ones that left before a comparison
    first_round: int = 0  # earlier models may have learned those, and are not scored


class Overlap:
    """The comparison of a test set with the pool, as of the project's last sync."""

    def __init__(self, project: Project, test_set: StoredTestSet, is_new: bool = False) -> None:
        self.project, self.test_set = project, test_set
        self.findings = Findings() if is_new else read_record(Findings, test_set.folder / FILE)
        source, urls = project.images, project.tasks.urls
        self._digests = {image: source.digest(image) for image in urls}
        self._labelled = project.tasks.labels.keys() & urls.keys()
        self._finder = CopyFinder(
            [image.thumbnail for image in test_set.contents.images],
            lambda place: decode(test_set.read(place), to_8_bits=project.display_range),
        )

    @property
    def waiting(self) -> list[int]:
        """The readable pool images that have not been compared, the labelled ones first."""
        images = self._uncompared() - self.project.unreadable().keys()
        return sorted(images, key=lambda image: (image not in self._labelled, image))

    @property
    def waiting_labelled(self) -> int:
        return len(self._labelled.intersection(self.waiting))

    @property
    def unreadable(self) -> list[int]:
        """The labelled images that cannot be compared. Cached features may still teach a model."""
        return sorted(self._uncompared() & self._labelled & self.project.unreadable().keys())

    def left_out(self) -> dict[int, int]:
        """The test images that must not be scored, each with the task that shows it."""
        findings = self.findings
        counted = {*self._digests.values(), *findings.labelled}
        return {
            place: findings.tasks[digest]
            for digest, places in findings.copies.items()
            if digest in counted
            for place in places
        }

    def compare(self, images: list[int], track: Track, deadline: float = float("inf")) -> None:
        """Compares pool images until the deadline, which is monotonic, and saves the findings."""
        source, findings, unreadable = self.project.images, self.findings, {}
        for image in track(images, "Looking for test images in the pool"):
            try:
                picture = decode(source.read(image), to_8_bits=self.project.display_range)
            except UnreadableImage as error:
                unreadable[image] = str(error)
            else:
                digest = self._digests[image] = source.digest(image) or ""
                self._note(digest, image, self._finder.copies_of(picture))
                findings.compared.add(digest)
            if time.monotonic() > deadline:
                break
        self.project.report_unreadable(unreadable)
        in_pool = {digest: image for image, digest in self._digests.items() if digest}
        for place, each in enumerate(self.test_set.contents.images):
            if each.digest in in_pool:  # the same file, which need not be fetched to tell
                self._note(each.digest, in_pool[each.digest], [place])
        findings.labelled |= {*self.project.ledger.stamps().values()}
        findings.labelled |= {*filter(None, map(self._digests.get, self._labelled))}
        if lost := findings.labelled - in_pool.keys() - findings.compared - findings.lost:
            findings.lost |= lost
            findings.first_round = 1 + max([0, *(r.number for r in self.project.ledger.rounds())])
        write_record(findings, self.test_set.folder / FILE)

    def _uncompared(self) -> set[int]:
        return {i for i, digest in self._digests.items() if digest not in self.findings.compared}

    def _note(self, digest: str, image: int, places: list[int]) -> None:
        if places:
            self.findings.copies[digest] = sorted({*self.findings.copies.get(digest, ()), *places})
            self.findings.tasks[digest] = image
