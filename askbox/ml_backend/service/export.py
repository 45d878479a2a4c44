"""A live project as the source of a dataset."""

import logging
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from askbox.core.progress import Track, silently
from askbox.datasets.source import Category, Source
from askbox.datasets.writing import Choices, Exported, NothingToExport, write_dataset
from askbox.label_config.classes import checked_categories
from askbox.ml_backend.service.classes import class_questions
from askbox.ml_backend.service.click_boxes import stored_click_boxes
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.schedule import fingerprint
from askbox.ml_backend.studio.client import StudioError

RECHECK_SECONDS = 600  # for images that could not be read, and for files that were deleted

log = logging.getLogger(__name__)


def source_of(project: Project, verify: bool = False, track: Track = silently) -> Source:
    """With `verify`, every labelled image is fetched first, to see whether its file has changed."""
    project.reload()
    if verify:
        project.verify(track)
    else:
        project.sync(thorough=project.revision is None)
    tasks, loop_state = project.tasks, project.loop_state()
    # Only the editor is sure to state the real size. Other tools may put anything there.
    seen = {answer.image for answer in tasks.answers if answer.seconds}
    notices = class_questions(project)
    if project.is_connected and project.connection_problem:
        notices.append(f"{project.connection_problem} Its answers come from this machine's copy.")
    return Source(
        f"project {project.id}, created {project.fields['created_at'][:19]}",
        loop_state,
        [Category(*each) for each in checked_categories(project.classes)],
        tasks.urls,
        tasks.problems,
        project.images,
        {image: size for image, size in tasks.sizes_wh.items() if image in seen},
        model=project.latest_model_folder(),
        digests={i: digest for i, digest in tasks.pool.digests.items() if i in loop_state.labels},
        notices=notices,
        click_boxes=stored_click_boxes(project.ledger, loop_state),
        display_range=project.display_range,
        splits=project.folder / "splits",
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
            revision = (
                fingerprint(source.loop_state),
                source.urls,
                source.digests,
                source.loop_state.groups,
                source.click_boxes,
                time.monotonic() // RECHECK_SECONDS,
            )
            if (state := (revision, source.categories, source.model)) != written:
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
