"""Every answer about an image, merged into its boxes."""

from collections.abc import Sequence

from askbox.core.answers import Box, Provenance
from askbox.core.boxes import corners, iou
from askbox.core.labels import SAME_OBJECT_IOU, ImageLabels, ImageState, click_of
from askbox.datasets.source import PREDICTED, LabelledImage
from askbox.selectors.state import LoopState


def merged(loop_state: LoopState, image: int, click_boxes: Sequence[Box]) -> LabelledImage:
    """An image also counts as partly labelled when one of its objects lacks a class or a box."""
    known, state = loop_state.labels.get(image, ImageLabels()), loop_state.state_of(image)
    if known.drawn is not None:
        boxes, usual = known.drawn, Provenance.DRAWN
    else:
        boxes = tuple(click_boxes if known.is_complete else known.confirmed)
        # The class of a box made from a click without one is only the model's guess.
        unnamed = [click for click in known.clicks or () if click.label is None]
        boxes = tuple(b for b in boxes if b in known.confirmed or click_of(b, unnamed) is None)
        usual = Provenance.CLICK
    usable = [
        (box, Provenance.CONFIRMED if box in known.confirmed else usual)
        for box in boxes
        if box.label is not None
    ]
    if len(usable) < len(known.drawn if known.drawn is not None else known.clicks or ()):
        state = ImageState.PARTIAL
    return LabelledImage(image, state, usable)


def is_complete(image: LabelledImage) -> bool:
    return image.state in (ImageState.BOXED, ImageState.CLICKED, ImageState.EMPTY)


def is_drawn(image: LabelledImage) -> bool:
    """Whether it is completely labelled, and a person drew every box."""
    return is_complete(image) and all(origin is Provenance.DRAWN for _, origin in image.boxes)


def filled(image: LabelledImage, predicted: Sequence[Box], known: ImageLabels) -> LabelledImage:
    """With the model's boxes, except where a person has labelled or denied the object."""
    labelled = [box for box, _ in image.boxes]
    added = []
    is_open = not known.unknown or known.has_unnamed  # else only the added classes are missing
    for box in (each for each in predicted if is_open or each.label in known.unknown):
        settled = labelled + [each for each in known.denied if each.label in (box.label, None)]
        if (iou(corners([box]), corners(settled)) < SAME_OBJECT_IOU).all():
            added.append((box, Provenance.PREDICTED))
    return LabelledImage(image.id, PREDICTED, image.boxes + added)
