"""The task source that has people teach each new scene, such as another camera or product.

The model finds little in a scene that nobody has shown it, so neither the ranking nor a question
can lead there. The picks cover the pool as in ProbCover (Yehuda et al., 2022).
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from askbox.core.answers import Ask, Kind
from askbox.core.boxes import Floats
from askbox.core.sampling import shuffled
from askbox.selectors.context import SelectionContext

SAME_SCENE = 0.6  # the cosine between two images' scene vectors
MIN_SHARE, MIN_IMAGES = 0.05, 4  # of the observed images, for a scene to be worth teaching
ENOUGH_IMAGES = 4  # to teach a scene, however few objects they hold
ROUNDING = 1e-6
RECENT_IMAGES = 600  # labelled ones that are looked at
MIN_RELIANCE = 0.5  # below it, the proposer finds the objects in any scene


class NewScenes:
    """Box tasks on typical images of each scene, until it has `teach_objects` objects."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        state, model = context.state, context.model
        if model.reliance.mean() < MIN_RELIANCE:
            return []
        closed = state.skipped_images | state.taken_images(queued)
        images = shuffled(context.observed.found.keys() - closed, state.settings.seed)
        if len(images) < MIN_IMAGES:
            return []
        scenes = model.map_images(model.scene, images, context.track, "Comparing scenes")
        picks = untaught(np.stack(list(scenes.values())), _lessons(context))
        return [Ask(Kind.BOXES, images[place]) for place in picks]


def untaught(scenes: Floats, lessons: Iterator[tuple[Floats, float]]) -> list[int]:
    """The places of the images to box, taking turns between the scenes that need teaching.

    A lesson is a labelled image's scene vector, and its share of the teaching that a scene needs.
    """
    alike = (scenes @ scenes.T >= SAME_SCENE).astype(np.float32)
    needed, is_open = np.ones(len(scenes), np.float32), np.ones(len(scenes), dtype=bool)

    def is_wanted() -> NDArray[np.bool_]:
        is_new = needed > ROUNDING
        return is_open & is_new & (alike @ is_new >= max(MIN_SHARE * len(scenes), MIN_IMAGES))

    for scene, share in lessons:
        needed -= share * (scenes @ scene >= SAME_SCENE)
        if not is_wanted().any():
            return []  # without reading the other labelled images
    picks = []
    while (wanted := is_wanted()).any():
        picks.append(best := int(np.where(wanted, alike @ needed.clip(min=0), -1).argmax()))
        needed -= alike[best] / ENOUGH_IMAGES
        is_open[best] = False
    return picks


def _lessons(context: SelectionContext) -> Iterator[tuple[Floats, float]]:
    model, enough = context.model, context.state.settings.teach_objects
    complete = [image for image, each in model.labels.items() if each.is_complete]
    for image in islice(filter(model.is_prepared, reversed(complete)), RECENT_IMAGES):
        objects = len(model.labels[image].drawn or model.labels[image].clicks or ())
        yield model.scene(image), max(objects / enough, 1 / ENOUGH_IMAGES)
