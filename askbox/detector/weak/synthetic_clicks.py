"""Synthetic clicks on drawn boxes, to measure the ways of boxing a click at no human cost."""

from collections.abc import Sequence

import numpy as np

from askbox.core.answers import Box, Click
from askbox.core.boxes import click_near_centre, corners, iou
from askbox.core.sampling import Drawn

PRIOR_SPREAD = 0.1  # a click's standard deviation, in box sides, until it has been measured


def synthetic_clicks(
    image: int, boxes: Sequence[Box], spread: float = PRIOR_SPREAD
) -> tuple[Click, ...]:
    """A click on each box. They repeat in every round, so the segmenter's masks stay cached."""
    random = np.random.default_rng(abs(image))
    return tuple(click_near_centre(box, spread, random) for box in boxes)


def overlaps_by_size(drawn: Drawn, spread: float = PRIOR_SPREAD) -> list[float | None]:
    """Each object's IoU with a box of its classmates' median size, around a click on it.

    This needs no second image to test on. The only object of its class gets None.
    """
    boxes = [box for each in drawn.values() for box in each]
    clicks = [
        click for image, each in drawn.items() for click in synthetic_clicks(image, each, spread)
    ]
    xyxy, labels = corners(boxes), np.array([box.label for box in boxes])
    overlaps: list[float | None] = []
    for index, click in enumerate(clicks):
        others = xyxy[(labels == click.label) & (np.arange(len(boxes)) != index)]
        if len(others):
            half = np.median(others[:, 2:] - others[:, :2], axis=0) / 2
            guess = np.r_[click.xy - half, click.xy + half].clip(0, 1)
            overlaps.append(float(iou(guess[None], xyxy[index, None])[0, 0]))
        else:
            overlaps.append(None)
    return overlaps
