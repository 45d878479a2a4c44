"""The pre-drawn boxes that a simulated project starts with, as a live one would."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from askbox.core.answers import Box
from askbox.core.images import choose_display_range, decode
from askbox.core.progress import Track
from askbox.datasets.predictions import PoolImages, Predictions, read_predictions
from askbox.detector.backbones.networks import Networks
from askbox.detector.known_classes import known_class_boxes
from askbox.selectors.state import LoopState
from askbox.simulation.dataset import Split


def pool_predictions(source: Path, pool: Split, track: Track) -> Predictions:
    """The boxes of a model's folder or of a COCO file, on every image of the pool."""
    urls = {image: quote(file.as_posix()) for image, file in pool.files.items()}
    images = PoolImages(pool.classes, urls, list(urls), pool.read, pool.sizes_wh.__getitem__)
    return read_predictions(source, images, track, limit=len(urls))


def started_warm(
    state: LoopState,
    given: Mapping[int, tuple[Box, ...]],
    pool: Split,
    networks: Networks,
    track: Track,
) -> LoopState:
    """A new project's state, with the given boxes or else with those of the known classes."""
    if given or not state.settings.uses_known_classes:
        return replace(state, warm_boxes=given if state.settings.may_predraw else {})
    display_range = choose_display_range(pool.read, sorted(pool.files))

    def picture(image: int) -> Image.Image:
        return decode(pool.read(image), to_8_bits=display_range)

    images = [ask.image for ask in state.teaching_queue()]
    boxes = known_class_boxes(networks.proposer, pool.classes, images, picture, track)
    return replace(state, warm_boxes=boxes)
