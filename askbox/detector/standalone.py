"""A model's folder, run without Label Studio. A shipped one needs no PyTorch either."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from askbox.core.answers import Xyxy
from askbox.core.arrays import image_of
from askbox.core.boxes import Floats, Ints
from askbox.core.depth import high_byte
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import decode, read_image_file
from askbox.core.videos import frames, is_video
from askbox.detector.shipping.card import CARD, GRAPH, ShippedCard, is_shipped, read_card
from askbox.detector.shipping.runtime import Graph

StrPath = str | os.PathLike[str]
ImageLike = StrPath | bytes | Image.Image | NDArray[Any]
Runner = Callable[[Image.Image], tuple[Floats, Floats, Ints]]  # boxes in pixels, scores and labels


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    xyxy: Xyxy  # pixels of the upright image


class Detector:
    """Without a `min_score`, its methods keep the detections that reach their class's threshold."""

    def __init__(self, run: Runner, card: ShippedCard) -> None:
        self.classes, self.thresholds = card.classes, card.thresholds
        self.categories = list(zip(card.category_ids, card.classes, strict=True))
        self._run, self._card = run, card

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """From the folder that `askbox model` wrote, or from a trained model's."""
        folder = Path(path).expanduser()
        if folder.name in (CARD, GRAPH) and folder.is_file():
            folder = folder.parent
        if not (folder / CARD).is_file():
            raise AskboxError(f"{folder} holds no {CARD}. `askbox model` writes a model's folder.")
        if is_shipped(folder) or (folder / GRAPH).exists():
            card = read_card(folder)
            return cls(Graph(folder / GRAPH), card)
        try:
            from askbox.detector.saved import SavedModel
        except ModuleNotFoundError as error:
            raise AskboxError(
                f"{folder} holds a trained model, which needs the full install. Or convert it "
                "with `askbox model` on a machine that has the full install."
            ) from error
        saved = SavedModel.load(folder)
        return cls(saved.detect, saved.shipped_card)

    def picture(self, image: ImageLike) -> Image.Image:
        """The image as the model sees it: upright, in 8-bit RGB. Raises UnreadableImage."""
        to_8_bits = high_byte if self._card.high_byte else self._card.display_range
        if isinstance(image, np.ndarray):
            image = image_of(image, to_8_bits)
        elif isinstance(image, str | os.PathLike):
            if is_video(Path(image)):
                raise UnreadableImage("it is a video, so use `detect_video`")
            image = read_image_file(Path(image))
        elif not isinstance(image, bytes | Image.Image):
            raise UnreadableImage(
                f"a {type(image).__name__} is not an image; for several, use `detect_batch`"
            )
        picture = decode(image, to_8_bits=to_8_bits)
        if not min(picture.size):
            raise UnreadableImage("it has no pixels")
        picture.info.pop("exif", None)  # or `detect` would turn this picture once more
        return picture

    def detect(self, image: ImageLike, min_score: float | None = None) -> list[Detection]:
        """The objects in one image, the most confident first. Raises UnreadableImage.

        By default a box comes once, as the likeliest class that reaches its threshold. With a
        `min_score` it comes once for each class that reaches that, as average precision expects.
        """
        boxes, scores, labels = (each.tolist() for each in self._run(self.picture(image)))
        found = [
            Detection(self.classes[label], score, tuple(xyxy))
            for xyxy, score, label in zip(boxes, scores, labels, strict=True)
            if score >= (self.thresholds[label] if min_score is None else min_score)
        ]
        found.sort(key=lambda each: -each.score)
        if min_score is not None:
            return found
        likeliest = {each.xyxy: each for each in reversed(found)}
        return [each for each in found if likeliest[each.xyxy] is each]

    def detect_batch(
        self, images: Iterable[ImageLike], min_score: float | None = None
    ) -> list[list[Detection]]:
        """What `detect` finds in each image. They may differ in size and in type."""
        is_one_array = isinstance(images, np.ndarray) and (
            images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
        )
        if is_one_array or isinstance(images, str | bytes | os.PathLike | Image.Image):
            raise AskboxError("`detect_batch` takes a list of images. For one, use `detect`.")
        found = []
        for place, image in enumerate(images):
            try:
                found.append(self.detect(image, min_score))
            except UnreadableImage as error:
                raise UnreadableImage(f"image {place} of the batch: {error}") from error
        return found

    def detect_video(
        self, path: StrPath, per_second: float | None = None, min_score: float | None = None
    ) -> Iterator[tuple[float, list[Detection]]]:
        """Each frame's seconds from the start, and its objects. Raises UnreadableVideo."""
        for seconds, frame in frames(Path(path), per_second):
            yield seconds, self.detect(frame, min_score)
