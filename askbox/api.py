"""The Python API: what the commands do, for a label-studio-sdk client. See docs/python.md."""

import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from label_studio_sdk import LabelStudio

from askbox.core.boxes import LIKELY
from askbox.core.environment import Environment
from askbox.core.progress import silently
from askbox.core.settings import Settings
from askbox.datasets.ground_truth import open_ground_truth
from askbox.datasets.reading import open_dataset
from askbox.datasets.source import Format
from askbox.datasets.writing import Choices, Exported, write_dataset
from askbox.ml_backend.service import adoption, project
from askbox.ml_backend.service.classes import settle_classes
from askbox.ml_backend.service.export import follow, source_of
from askbox.ml_backend.service.importing import Imported, import_dataset
from askbox.ml_backend.service.settings import change_settings
from askbox.ml_backend.service.status import Status, read_status
from askbox.ml_backend.service.testset.giving import give_test_set, remove_test_set
from askbox.ml_backend.service.testset.report import TestSetReport, read_report
from askbox.ml_backend.service.warm_start import WarmStart, end_warm_start, start_warm
from askbox.ml_backend.studio.client import Studio

StrPath = str | os.PathLike[str]


class Project:
    """One Label Studio project. What a user can put right raises AskboxError."""

    def __init__(self, client: LabelStudio, project_id: int) -> None:
        self._project = project.Project(Studio(client), project_id, Environment.load())
        self.id = self._project.id  # the user's project, also when given its work project

    def connect(self, *, backend_url: str | None = None, dry_run: bool = False) -> list[str]:
        """Adopts the project. Returns the changes in words; none if it was connected."""
        self._project.reload()
        if dry_run:
            return [
                each.summary for each in adoption.connection_changes(self._project, backend_url)
            ]
        return adoption.connect(self._project, backend_url)

    def disconnect(self) -> None:
        adoption.disconnect(self._project)

    def status(self) -> Status:
        self._project.reload()
        return read_status(self._project)

    def settings(self, **changes: object) -> Settings:
        """Applies all of the changes or none, and returns the settings in force."""
        self._project.reload()
        return change_settings(self._project, changes)

    def classes(self, fates: Mapping[str, str] | None = None) -> list[str]:
        """Says what became of classes: each old name's new one, or "". Returns the classes."""
        self._project.reload()
        settle_classes(self._project, fates or {})
        return self._project.interface.titles

    def set_test_set(
        self,
        dataset: StrPath,
        format: str | None = None,
        *,
        images: StrPath | None = None,
        split: str | None = None,
        skip_unreadable: bool = False,
    ) -> TestSetReport:
        """Gives the project labelled images to score every round on. See docs/testing.md."""
        path, folder = Path(dataset), Path(images) if images else None
        with open_ground_truth(path, format, folder, split, skip_unreadable) as truth:
            return give_test_set(self._project, truth, path, silently)

    def test_set(self) -> TestSetReport | None:
        return read_report(self._project)

    def remove_test_set(self) -> None:
        remove_test_set(self._project)

    def warm(
        self,
        source: StrPath,
        *,
        names: StrPath | None = None,
        min_score: float | None = None,
        limit: int | None = None,
    ) -> WarmStart:
        """Pre-draws the boxes of a model's folder or a COCO file, until its own model is better."""
        listed = Path(names) if names else None
        return start_warm(self._project, Path(source), silently, listed, min_score, limit)

    def remove_warm_start(self) -> None:
        end_warm_start(self._project)

    def train(self) -> Path:
        """Runs a round now, and returns its model's folder."""
        from askbox.detector.backbones.networks import Networks
        from askbox.ml_backend.service.rounds import train_now

        record = train_now(self._project, Networks.of(self._project.environment), silently)
        return self._project.model_folder(record.number)

    def model(self, out: StrPath, *, small: bool = False) -> Path:
        """Writes the model for shipping, after any training that it needs. Returns its folder."""
        from askbox.ml_backend.service.shipping import ship

        ship(self._project, folder := Path(out).expanduser(), silently, small)
        return folder

    def export(
        self,
        out: StrPath,
        format: str = "coco",
        *,
        partial: bool = False,
        fill: bool = False,
        min_score: float = LIKELY,
        val: float | None = None,
    ) -> Exported:
        choices = Choices(Format.named(format), partial, fill, min_score, val=val)
        return write_dataset(source_of(self._project, verify=True), Path(out), choices)

    def sync(
        self,
        out: StrPath,
        format: str = "coco",
        *,
        partial: bool = False,
        fill: bool = False,
        min_score: float = LIKELY,
        val: float | None = None,
    ) -> Exported:
        """As `export`, but it fetches no image that the folder already holds."""
        choices = Choices(Format.named(format), partial, fill, min_score, reread=False, val=val)
        return write_dataset(source_of(self._project), Path(out), choices)

    def watch(
        self,
        out: StrPath,
        format: str = "coco",
        *,
        partial: bool = False,
        fill: bool = False,
        min_score: float = LIKELY,
        val: float | None = None,
        stop: threading.Event | None = None,
    ) -> Iterator[Exported]:
        """Syncs now and after every change, until `stop` is set."""
        choices = Choices(Format.named(format), partial, fill, min_score, reread=False, val=val)
        return follow(self._project, Path(out), choices, silently, stop or threading.Event())

    def import_dataset(
        self, dataset: StrPath, format: str | None = None, *, images: StrPath | None = None
    ) -> Imported:
        with open_dataset(Path(dataset), format, Path(images) if images else None) as found:
            return import_dataset(self._project, found, silently)
