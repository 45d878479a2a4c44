"""The interface between the loop and a way of learning. It needs no PyTorch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from askbox.core.answers import Box
from askbox.core.boxes import Detections, Floats
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track
from askbox.core.settings import Settings

FEW_IMAGES = 24  # complete ones. With fewer, a model that misses a fold is far weaker.
NEAR_COPY = 0.93  # the cosine between two images' signatures from which they are near-copies


class TrainedModel(Protocol):
    """A model together with the project's images, which it takes by their ids."""

    @property
    def labels(self) -> Mapping[int, ImageLabels]:
        """What it was trained on."""

    @property
    def click_boxes(self) -> Mapping[int, tuple[Box, ...]]:
        """The boxes that it made from clicks, by image."""

    @property
    def click_spread(self) -> float:
        """How far the project's clicks stray from a centre: a standard deviation, in box sides."""

    @property
    def folds(self) -> Mapping[int, int]:
        """The fold of each boxed image; empty while they are too few to cross-validate."""

    @property
    def folds_are_apart(self) -> bool:
        """Whether each group and its near-copies lie in one fold. Not so if all are related."""

    @property
    def reliance(self) -> Floats:
        """(classes,) from 0, where a pretrained proposer finds every box, to 1, where none."""

    @property
    def finetuned_weight(self) -> float:
        """The fine-tuned detector's share in `detect`; 0 without one."""

    @property
    def unreadable(self) -> Mapping[int, str]:
        """Why each image that it had to skip so far could not be read."""

    def is_prepared(self, image: int) -> bool:
        """Whether the image's features are cached, so that using it is quick."""

    def prepare(self, images: Iterable[int], track: Track) -> list[int]:
        """Computes the images' features, and returns the images that could be read."""

    def map_images[T](
        self, work: Callable[[int], T], images: Sequence[int], track: Track, description: str
    ) -> dict[int, T]:
        """Does `work` with this model on each of the prepared images, several at a time."""

    def detect(self, image: int) -> Detections:
        """The best detections, with raw scores (see `calibrated`) and maybe no embeddings."""

    def observe(self, image: int) -> tuple[Detections, Floats]:
        """Quick detections, and a unit vector that is nearly the same for a near-copy."""

    def scene(self, image: int) -> Floats:
        """A unit vector of what a prepared image shows, whatever the project's labels are."""

    def embed(self, image: int, boxes: Sequence[Box]) -> Floats:
        """(boxes, D) in the space of the detections' embeddings."""

    def negatives(self, image: int) -> tuple[Floats, NDArray[np.bool_]] | None:
        """All proposals (N, 4), and which of them NOP calls background; None without NOP."""

    def detect_out_of_fold(self, image: int) -> Detections:
        """For an image in `folds`, by a model that never saw it."""

    def click_overlaps_out_of_fold(self, image: int) -> Floats:
        """For an image in `folds`: the IoU of its drawn boxes with boxes made from clicks."""

    def classes_out_of_fold(self, objects: Mapping[int, Sequence[Box]], track: Track) -> Floats:
        """(boxes, classes) each box's chances, by a classifier that never saw its image."""

    def calibrated(self, boxes: Iterable[Box]) -> tuple[Box, ...]:
        """The same boxes, each score now the chance that the box is right."""

    def with_scaling(self, scaling: tuple[float, float]) -> Self:
        """A copy that calibrates by this slope and offset."""

    def files(self, categories: Sequence[tuple[int, str]]) -> dict[str, bytes]:
        """The content of the saved model's folder, by file name."""


class Learner(Protocol):
    """Turns labels into a model that detects."""

    def fit(
        self,
        classes: list[str],
        labels: Mapping[int, ImageLabels],
        settings: Settings,
        track: Track,
        expect_clicks: bool,
    ) -> TrainedModel:
        """Raises AskboxError unless some image with a drawn box can be read.

        With `expect_clicks`, the model gets ready to box clicks even before there are any.
        """
