"""Scoring a saved model on a labelled dataset. It needs none of the packages that train."""

import os
from dataclasses import replace
from pathlib import Path

from askbox.core.answers import Box
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.progress import Track, silently
from askbox.datasets.ground_truth import TruthImage, open_ground_truth
from askbox.detector.standalone import Detector
from askbox.evaluation.scorecard import Scorecard, class_notices, score, shared_labels

StrPath = str | os.PathLike[str]


def evaluate(
    model: Detector | StrPath,
    dataset: StrPath,
    format: str | None = None,
    *,
    images: StrPath | None = None,
    split: str | None = None,
    skip_unreadable: bool = False,
    track: Track = silently,
) -> Scorecard:
    """Scores a model, or a model's folder, on a COCO, YOLO, VOC or labelme dataset.

    Of a dataset with splits, it takes test, or else val. See docs/testing.md.
    """
    detector = Detector.load(model) if isinstance(model, str | os.PathLike) else model
    path, folder = Path(dataset).expanduser(), Path(images).expanduser() if images else None
    with open_ground_truth(path, format, folder, split, skip_unreadable, track) as truth:
        shared = shared_labels(detector.classes, truth.classes)
        guesses = [_guesses(detector, each, shared) for each in track(truth.images, "Detecting")]
    card = score(
        dict(enumerate(guesses)),
        dict(enumerate(image.objects for image in truth.images)),
        dict(enumerate(image.ignored for image in truth.images)),
        truth.classes,
        {name: shared.get(name) for name in detector.classes},
    )
    notices = truth.notices + class_notices(card.only_in_model, card.only_in_dataset)
    return replace(card, split=truth.split, skipped=truth.skipped, notices=notices)


def _guesses(detector: Detector, image: TruthImage, labels: dict[str, int]) -> list[Box]:
    """Every detection, however faint, since average precision ranks them all."""
    try:
        picture = detector.picture(image.file)
    except UnreadableImage as error:
        raise AskboxError(f"{image.file} can no longer be read: {error}.") from error
    width, height = picture.size
    return [
        Box((x0 / width, y0 / height, x1 / width, y1 / height), labels[each.label], each.score)
        for each in detector.detect(picture, min_score=0.0)
        if each.label in labels
        for x0, y0, x1, y1 in [each.xyxy]
    ]
