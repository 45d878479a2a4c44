"""A live project as the source of a dataset."""

import logging
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from askbox.core.progress import Track
from askbox.datasets.source import Category, Source
from askbox.datasets.writing import Choices, Exported, NothingToExport, write_dataset
from askbox.label_config.templates import categories
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import StudioError

RECHECK_SECONDS = 600  # for images that could not be read, and for files that were deleted

log = logging.getLogger(__name__)


def source_of(project: Project) -> Source:
    project.reload()
    listed = [Category(*each) for each in categories(project.fields["label_config"])]
    project.sync()
    return Source(
        f"project {project.id}, created {project.fields['created_at'][:19]}",
        project.loop_state(),
        listed,
        project.work.urls,
        project.work.problems,
        project.images,
        model=project.latest_model_folder(),
    )


def follow(
    project: Project, out: Path, choices: Choices, track: Track, stop: threading.Event
) -> Iterator[Exported]:
    """Writes the dataset now and after every change. It waits for labels, and through outages."""
    written: object = None
    outage = lack = None
    while not stop.is_set():
        try:
            source = source_of(project)
            revision = project.revision, time.monotonic() // RECHECK_SECONDS
            if (state := (revision, project.interface, source.model)) != written:
                try:
                    yield write_dataset(source, out, choices, track)
                    lack = None
                except NothingToExport as error:
                    if lack != str(error):
                        log.warning("%s Waiting for labels.", lack := str(error))
            written, outage = state, None
        except StudioError as error:
            if written is None or not error.may_pass:
                raise
            if outage != str(error):
                log.warning("%s Waiting for it.", outage := str(error))
        stop.wait(project.environment.askbox_poll_seconds)
