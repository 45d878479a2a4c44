"""Scoring each round's model on the test set, in this process and a few seconds at a time."""

import time
from contextlib import suppress
from dataclasses import replace
from math import inf

from filelock import Timeout

from askbox.core.answers import Box
from askbox.core.environment import feature_folder
from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureStore
from askbox.detector.model import Model
from askbox.detector.storage import usable_model
from askbox.evaluation.by_class import MAX_DETECTIONS
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.testset.figures import describe, has_objects, score_detections
from askbox.ml_backend.service.testset.overlap import COMPARED_AT_ONCE, Overlap
from askbox.ml_backend.service.testset.report import FILE, RoundScore, TestSetReport, read_report
from askbox.ml_backend.service.testset.storage import (
    FOLDER,
    RoundDetections,
    StoredTestSet,
    read_record,
    write_record,
)
from askbox.ml_backend.studio.client import StudioError

STEP_SECONDS = 2  # the backend looks at the answers between two steps


class Scorer:
    """Keeps the report of a project's test set up to date, as of the project's last sync."""

    def __init__(self, project: Project, networks: Networks) -> None:
        self.project, self.networks = project, networks
        self._done_for: object = None
        # The test set's id, the round, and what its model has found so far.
        self._started: tuple[str, int, RoundDetections] | None = None

    def step(self, track: Track) -> bool:
        """Works for a few seconds, unless a command is at it. Returns whether work is left."""
        if not (self.project.folder / FOLDER).exists() or self._done_for == self._circumstances():
            return False
        with suppress(Timeout), self.project.lock(FOLDER).acquire(blocking=False):
            circumstances = self._circumstances()
            is_busy = self._work(track, STEP_SECONDS)
            self._done_for = None if is_busy else circumstances
            return is_busy
        return False

    def catch_up(self, track: Track) -> None:
        """Scores the latest round, however long that takes."""
        if (self.project.folder / FOLDER).exists():
            with self.project.lock(FOLDER):
                self._work(track, inf)

    def _circumstances(self) -> object:
        project, written = self.project, None
        with suppress(FileNotFoundError):
            written = (project.folder / FOLDER / "set.json").stat().st_mtime_ns
        return written, project.revision, project.latest_model_folder()

    def _work(self, track: Track, seconds: float) -> bool:
        """A fault of the test set goes into its report, and does not stop the project."""
        if (before := read_report(self.project)) is None:
            return False
        folder = self.project.folder / FOLDER
        try:
            report, is_busy = self._updated(before, StoredTestSet(folder), track, seconds)
        except StudioError:
            raise
        except AskboxError as error:
            report, is_busy = TestSetReport(source=before.source, notices=[str(error)]), False
        if report != before:
            write_record(report, folder / FILE)
            for name in sorted(report.in_pool.keys() - before.in_pool.keys()):
                task = report.in_pool[name]
                self.project.log.warning("task %d shows the test image %s", task, name)
        return is_busy

    def _updated(
        self, before: TestSetReport, test_set: StoredTestSet, track: Track, seconds: float
    ) -> tuple[TestSetReport, bool]:
        """The new report, and whether work is left. No figure comes before a check for copies."""
        project, overlap = self.project, Overlap(self.project, test_set)
        records, deadline = project.ledger.rounds()[::-1], time.monotonic() + seconds
        overlap.compare(overlap.waiting[: overlap.waiting_labelled], track, deadline)
        wanted = [each.number for each in records if each.number >= overlap.findings.first_round]
        is_checked = not overlap.waiting_labelled
        is_done = is_checked and self._detect(
            test_set, wanted[:1] if seconds == inf else wanted, track, deadline
        )
        if is_done and overlap.waiting:
            overlap.compare(overlap.waiting[:COMPARED_AT_ONCE], track, deadline)

        report, left_out = describe(project, test_set, overlap), overlap.left_out()
        known = {each.round: each for each in before.rounds if before.basis == report.basis}
        deadline = time.monotonic() + seconds
        for record in records if is_checked and has_objects(test_set, left_out) else ():
            if record.number not in known and test_set.detections_file(record.number).exists():
                found = read_record(RoundDetections, test_set.detections_file(record.number))
                card = score_detections(project, test_set, found, left_out)
                hours = record.human_seconds / 3600
                known[record.number] = RoundScore(round=record.number, hours=hours, score=card)
                if time.monotonic() > deadline:
                    is_done = False
                    break
        report.rounds = [known[number] for number in sorted(known)]
        return report, bool(overlap.waiting) or not is_done

    def _detect(
        self, test_set: StoredTestSet, rounds: list[int], track: Track, deadline: float
    ) -> bool:
        """Saves what these rounds' models find, and returns whether the time was enough.

        A round that was begun comes first, or quick rounds would keep all from being finished.
        """
        project, contents = self.project, test_set.contents
        store = FeatureStore(feature_folder(), self.networks, test_set, project.display_range)
        begun = [self._started[1]] if self._started and self._started[0] == contents.id else []
        limit = max(MAX_DETECTIONS, 2 * max(len(image.objects) for image in contents.images))
        latest = self._model(rounds[0]) if rounds else None
        for number in [*(each for each in begun if each in rounds), *rounds]:
            if test_set.detections_file(number).exists() or not (model := self._model(number)):
                continue
            if not latest or model.feature_config != latest.feature_config:
                continue  # an old round is not worth features of its own
            if not self._started or self._started[:2] != (contents.id, number):
                self._started = contents.id, number, RoundDetections(classes=model.classes)
            found = self._started[2]
            todo = range(len(found.boxes), len(contents.images))
            for image in track(todo, f"Scoring round {number} on the test set"):
                guesses = model.detect_fused(store, image).guesses()
                best = sorted(guesses, key=lambda box: -box.score)[:limit]
                found.boxes[image] = list(map(_rounded, model.calibrated(best)))
                if time.monotonic() > deadline:
                    return False
            write_record(found, test_set.detections_file(number))
            self._started = None
        return True

    def _model(self, number: int) -> Model | None:
        project = self.project
        return usable_model(
            project.model_folder(number), project.classes.keys, self.networks, project.display_range
        )


def _rounded(box: Box) -> Box:
    """The same box, in half the room as JSON."""
    x0, y0, x1, y1 = (round(value, 5) for value in box.xyxy)
    return replace(box, xyxy=(x0, y0, x1, y1))
