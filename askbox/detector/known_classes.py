"""The pretrained proposer's own detections, for the classes that it knows by name."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from PIL import Image
from torchvision.ops import box_convert

from askbox.core.answers import Box
from askbox.core.boxes import distinct
from askbox.core.class_matching import labels_by_name
from askbox.core.errors import UnreadableImage
from askbox.core.progress import Track
from askbox.detector.backbones.detr import SIDE
from askbox.detector.backbones.hub import pixels_of
from askbox.detector.backbones.networks import Proposer
from askbox.detector.tracing import scaled_size

FIRST_IMAGES = 20  # by then the project has a model of its own, which uses the proposer too
SURE = 0.8  # DETR gives the objects that it knows scores near 1


def known_class_boxes(
    proposer: Proposer,
    classes: Sequence[str],
    images: Sequence[int],
    picture: Callable[[int], Image.Image],
    track: Track,
) -> dict[int, tuple[Box, ...]]:
    """Its boxes on the first of these images. Empty if it knows no class, or finds nothing."""
    network: Any = proposer.network
    names = network.config.id2label
    matched = labels_by_name(names.values(), classes)
    labels = {number: matched[name] for number, name in names.items() if name in matched}
    found = {}
    for image in track(images[:FIRST_IMAGES] if labels else [], "Finding known classes"):
        with suppress(UnreadableImage):
            found[image] = _detect(network, picture(image), labels)
    return found if any(found.values()) else {}


@torch.no_grad()
def _detect(network: Any, picture: Image.Image, labels: dict[int, int]) -> tuple[Box, ...]:
    output = network(pixels_of(picture, scaled_size(picture.size, SIDE, least=32)))
    xyxy = box_convert(output.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1).tolist()
    scores, numbers = (each.tolist() for each in output.logits[0].softmax(-1)[:, :-1].max(-1))
    return distinct(
        [
            Box(tuple(corners), labels[number], score)
            for corners, score, number in zip(xyxy, scores, numbers, strict=True)
            if score >= SURE and number in labels
        ]
    )
