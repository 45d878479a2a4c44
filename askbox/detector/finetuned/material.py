"""What a spell of fine-tuning learns from: the answers, a teacher, and the pictures."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import mean, median
from typing import Self

import numpy as np
from PIL import Image

from askbox.core.answers import Box
from askbox.core.boxes import Detections, corners
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.labels import ImageLabels, ProjectLabels
from askbox.core.sampling import shuffled
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.crops import CropSampler, TrainingImage
from askbox.detector.finetuned.pyramid import Pyramid
from askbox.detector.finetuned.targets import Targets, all_objects, corrected, typical_score_of
from askbox.detector.model import Model

MAX_PIXELS = 160e6  # of all the pictures that a spell holds, at four bytes each
TAUGHT_SHARE = 0.4  # of those pixels, at least, is left for images that the teacher labels
MAX_COMPLETE, MAX_PARTIAL, MAX_UNLABELLED = 1000, 200, 100  # images
SIZED_IMAGES = 40  # whose objects set the pyramid
BATCH = 8  # crops


@dataclass(frozen=True)
class Material:
    classes: list[str]
    labels: Mapping[int, ImageLabels]
    click_boxes: Mapping[int, Sequence[Box]]
    unlabelled: Sequence[int]  # the images for the teacher to label, the most wanted first
    teacher: Callable[[int], Detections]
    store: FeatureStore
    seed: int

    @classmethod
    def of(
        cls,
        project: ProjectLabels,
        click_boxes: Mapping[int, Sequence[Box]],
        model: Model,
        store: FeatureStore,
    ) -> Self:
        """The model's heads teach, on a sample of the images whose features are ready."""
        order = shuffled(set(project.images) - project.labels.keys(), len(project.answers))
        ready = (image for image in order if store.has(image, model.feature_config))
        return cls(
            project.classes,
            project.labels,
            click_boxes,
            list(islice(ready, MAX_UNLABELLED)),
            lambda image: model.detect(model.feature_map(store, image)),
            store,
            project.settings.seed,
        )

    def pyramid(self) -> Pyramid:
        drawn = {image: each.drawn for image, each in self.labels.items() if each.drawn}
        sizes, long_sides = [], []
        for image, picture in self._pictures(shuffled(drawn)[:SIZED_IMAGES]):
            xyxy = corners(drawn[image])
            sizes.append((xyxy[:, 2:] - xyxy[:, :2]) * picture.size / max(picture.size))
            long_sides.append(max(picture.size))
        if not sizes:
            raise AskboxError("Fine-tuning needs a boxed image that can be read.")
        return Pyramid.for_objects(np.concatenate(sizes), median(long_sides))

    def samplers(self, pyramid: Pyramid, turn: int) -> Generator[str, None, list[CropSampler]]:
        """One for each crop of a batch. The teacher's images get their share, up to a half.

        It yields after each image. Where not all fit into memory, each `turn` takes other ones.
        """
        labels = self.labels
        objects = {i: all_objects(labels[i], self.click_boxes.get(i, ())) for i in labels}
        complete = {image: each for image, each in objects.items() if each is not None}
        answered: list[TrainingImage] = []
        room = MAX_PIXELS
        for image, picture in self._pictures(shuffled(complete, turn)[:MAX_COMPLETE], pyramid):
            targets = Targets.answered(complete[image], labels[image].by_hand, len(self.classes))
            answered.append(TrainingImage(picture, targets, is_complete=True))
            yield "Reading images for fine-tuning"
            if (room := room - picture.width * picture.height) < TAUGHT_SHARE * MAX_PIXELS:
                break

        pictures, found = {}, {}
        partial = shuffled(labels.keys() - complete.keys(), turn)[:MAX_PARTIAL]
        for image, picture in self._pictures([*partial, *self.unlabelled], pyramid):
            with suppress(UnreadableImage):
                found[image], pictures[image] = self.teacher(image), picture
            yield "Labelling images for fine-tuning"
            if (room := room - picture.width * picture.height) < 0:
                break
        typical = typical_score_of(found, mean([len(each) for each in complete.values()] or [1]))
        taught = []
        for image, each in found.items():
            answers = labels.get(image, ImageLabels()), self.click_boxes.get(image, ())
            targets = corrected(each, typical, *answers)
            taught.append(TrainingImage(pictures[image], targets, is_complete=False))

        samplers = [CropSampler(answered + taught, pyramid, only_answered=True)] * BATCH
        if crops := min(round(BATCH * len(taught) / len(answered + taught)), BATCH // 2):
            samplers[:crops] = [CropSampler(taught, pyramid, only_answered=False)] * crops
        return samplers

    def _pictures(
        self, images: Sequence[int], pyramid: Pyramid | None = None
    ) -> Iterator[tuple[int, Image.Image]]:
        """Those that can be read, no larger than the pyramid's first level."""
        for image in images:
            try:
                picture = self.store.picture(image)
            except UnreadableImage:
                continue
            if pyramid:
                picture.thumbnail((pyramid.long_side, pyramid.long_side))
            yield image, picture
