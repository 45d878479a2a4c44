"""Every answer about an image, merged into its boxes."""

from collections.abc import Sequence

from askbox.core.answers import Box, Provenance
from askbox.core.boxes import corners, iou
from askbox.core.labels import SAME_OBJECT_IOU, ImageLabels, ImageState
from askbox.datasets.source import PREDICTED, LabelledImage
from askbox.selectors.state import LoopState


def merged(loop_state: LoopState, image: int, click_boxes: Sequence[Box]) -> LabelledImage:
    """An image also counts as partly labelled when one of its objects lacks a class or a box."""
    known, state = loop_state.labels.get(image, ImageLabels()), loop_state.state_of(image)
    if known.drawn is not None:
        boxes, usual = known.drawn, Provenance.DRAWN
    else:
        boxes = tuple(click_boxes if known.is_complete else known.confirmed)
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


def filled(image: LabelledImage, predicted: Sequence[Box], denied: Sequence[Box]) -> LabelledImage:
    """With the model's boxes, except where a person has labelled or denied the object."""
    labelled = [box for box, _ in image.boxes]
    added = []
    for box in predicted:
        settled = labelled + [each for each in denied if each.label in (box.label, None)]
        if (iou(corners([box]), corners(settled)) < SAME_OBJECT_IOU).all():
            added.append((box, Provenance.PREDICTED))
    return LabelledImage(image.id, PREDICTED, image.boxes + added)
