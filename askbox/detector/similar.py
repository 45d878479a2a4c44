"""Finding the detections that look like given examples of a class."""

import numpy as np

from askbox.core.answers import Box
from askbox.core.boxes import Detections, Floats, distinct

CLASS_WEIGHT = 0.25  # the class score's exponent. It is low, so that a missed object can rank well.
MIN_LIKENESS = 0.2  # under this, hardly any box shows the class
CONSIDERED, PER_IMAGE = 8, 3  # boxes


def similar_boxes(found: Detections, examples: Floats, label: int) -> tuple[Box, ...]:
    """An image's likeliest boxes, best first. `examples` are embeddings, (N, D) with N > 0.

    A box's score is its cosine similarity to the nearest example, weighted by the class's score.
    """
    similarity = (found.embeddings @ examples.T).max(1).clip(min=0)
    likeness = similarity * found.scores[:, label] ** CLASS_WEIGHT
    best = [i for i in np.argsort(-likeness)[:CONSIDERED] if likeness[i] >= MIN_LIKENESS]
    boxes = [Box(tuple(found.xyxy[i].tolist()), label, float(likeness[i])) for i in best]
    return distinct(boxes)[:PER_IMAGE]
