"""Making the work tasks for asks that have none yet."""

from collections.abc import Mapping
from functools import lru_cache

from PIL import Image

from askbox.core.answers import Ask
from askbox.core.errors import UnreadableImage
from askbox.core.progress import Track
from askbox.label_config.marker import Marker, Notes
from askbox.label_config.work_config import page_data
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.renditions import shown_data
from askbox.ml_backend.service.work_project import task_body
from askbox.questions.results import Json


def new_tasks(
    project: Project, asks: Mapping[int, tuple[Ask, bool]], track: Track
) -> dict[int, Json]:
    """The tasks to import, by rank, from each ask and whether it is a first pass.

    An ask gets no task if its image cannot be read, or has changed since the model saw it.
    """
    tasks, policy = project.tasks, project.connected_state().settings.strategy
    images = sorted({part.image for ask, _ in asks.values() for part in ask.parts})
    seen = {image: project.images.digest(image) for image in images}  # by the model
    digests = project.reread(images, track, "Reading images")
    changed = {image for image, digest in digests.items() if seen[image] not in (None, digest)}

    @lru_cache(maxsize=1)
    def picture(image: int) -> Image.Image:
        return project.picture(image)

    bodies = {}
    by_image = sorted(asks.items(), key=lambda item: item[1][0].image)
    for rank, (ask, is_first_pass) in track(by_image, "Preparing questions"):
        shown = {part.image for part in ask.parts}
        if shown - digests.keys() or (shown & changed and any(p.boxes for p in ask.parts)):
            continue
        try:
            data = page_data(ask, shown_data(project, ask), picture, tasks.reader.work)
        except UnreadableImage as error:
            project.report_unreadable({ask.image: str(error)})
            continue
        marker = Marker.of(ask, project.classes.keys, tasks.urls, digests)
        stored = marker.stored(policy=policy, is_first_pass=is_first_pass)
        bodies[rank] = task_body(
            data, stored, Notes(display_range=project.display_range), project.classes
        )
    return dict(sorted(bodies.items()))
