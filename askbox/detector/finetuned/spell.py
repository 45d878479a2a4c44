"""A spell of fine-tuning: gathering the images, and then training on them for some steps."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from statistics import mean
from typing import Self

import numpy as np
import torch
from PIL import Image

from askbox.core.answers import Box
from askbox.core.boxes import Detections, corners
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.labels import ImageLabels, ProjectLabels
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.checkpoint import Checkpoint, Record
from askbox.detector.finetuned.crops import CropSampler, TrainingImage
from askbox.detector.finetuned.model import FinetunedModel
from askbox.detector.finetuned.pyramid import Pyramid
from askbox.detector.finetuned.schedule import count_objects, labels_digest, steps_due
from askbox.detector.finetuned.targets import Targets, all_objects, corrected, typical_score_of
from askbox.detector.finetuned.training import Trainer
from askbox.detector.model import Model

MAX_PIXELS = 160e6  # of all the pictures that a spell holds, at four bytes each
TAUGHT_SHARE = 0.4  # of those pixels, at least, is left for images that the teacher labels
MAX_COMPLETE, MAX_PARTIAL, MAX_UNLABELLED = 1000, 200, 100  # images
SIZED_IMAGES = 40  # whose objects set the pyramid
MAX_FIRST_SIGHTS, FIRST_SIGHT_BOXES = 200, 100  # images, and boxes on each


@dataclass(frozen=True)
class Material:
    """What a spell learns from."""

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


class Spell:
    """Its work comes in small pieces, so that the caller can pause or drop it at any time."""

    def __init__(self, material: Material, start: Checkpoint | None, steps: int) -> None:
        self.material, self.start, self.steps = material, start, steps
        self.done = 0  # steps
        self._trained: tuple[Trainer, Record] | None = None

    @classmethod
    def due(
        cls,
        project: ProjectLabels,
        click_boxes: Mapping[int, Sequence[Box]],
        model: Model,
        store: FeatureStore,
        start: Checkpoint | None,
        is_last: bool,
    ) -> Self | None:
        """The spell to start now, if any. With a pretrained proposer, the heads are far better."""
        steps = steps_due(start.record if start else None, project.labels, is_last)
        if not (steps and model.feature_config.fine):
            return None
        return cls(Material.of(project, click_boxes, model, store), start, steps)

    def work(self) -> Iterator[str]:
        """Does one piece for each item, and says what kind. Raises AskboxError."""
        pyramid = self._pyramid()
        record = yield from self._record(pyramid)
        samplers = yield from self._samplers(pyramid, record.steps)
        trainer = Trainer(self._first_model(pyramid).network, record.steps)
        self._trained = trainer, record
        while self.done < self.steps:
            trainer.step(samplers, self.material.seed)
            self.done += 1
            yield f"Fine-tuning (step {self.done} of {self.steps})"

    def run(self, track: Track, has_time: Callable[[], bool] = lambda: True) -> None:
        """Works to the end, or as long as there is time."""
        work = self.work()
        for step in track(range(self.steps), "Fine-tuning"):
            while self.done <= step:
                if not has_time():
                    return
                next(work)

    def finish(self, track: Track) -> Checkpoint:
        self.run(track)
        checkpoint = self.checkpoint()
        assert checkpoint
        return checkpoint

    def checkpoint(self) -> Checkpoint | None:
        """The state so far; None before the first step."""
        if self._trained is None or not self.done:
            return None
        (trainer, record), labels = self._trained, self.material.labels
        changes: dict[str, object] = {"steps": trainer.steps}
        if self.done == self.steps:
            changes |= {"learned": labels_digest(labels), "objects": count_objects(labels)}
        model = FinetunedModel(len(record.classes), record.pyramid)
        model.network = deepcopy(trainer.average)
        return Checkpoint(model, record.model_copy(update=changes))

    def _pyramid(self) -> Pyramid:
        drawn = {image: each.drawn for image, each in self.material.labels.items() if each.drawn}
        sizes = []
        for image, picture in self._pictures(shuffled(drawn)[:SIZED_IMAGES]):
            xyxy = corners(drawn[image])
            sizes.append((xyxy[:, 2:] - xyxy[:, :2]) * picture.size / max(picture.size))
        if not sizes:
            raise AskboxError("Fine-tuning needs a boxed image that can be read.")
        return Pyramid.for_objects(np.concatenate(sizes))

    def _record(self, pyramid: Pyramid) -> Generator[str, None, Record]:
        """Notes what the detector finds on newly boxed images, before it learns them."""
        material, start = self.material, self.start
        boxed = [image for image, each in material.labels.items() if each.drawn is not None]
        if start is None:
            return Record(
                classes=material.classes,
                display_range=material.store.display_range,
                pyramid=pyramid,
                seen=frozenset(material.labels),
            )
        sights = dict(start.record.first_sight)
        for image in [each for each in boxed if each not in start.record.seen][-MAX_FIRST_SIGHTS:]:
            with suppress(UnreadableImage):
                found = start.model.detect(material.store, image)
                sights[image] = found.confident(0)[:FIRST_SIGHT_BOXES]
            yield "Testing the fine-tuned detector"
        changes = {
            "pyramid": pyramid,
            "seen": start.record.seen.union(material.labels),
            "first_sight": dict(list(sights.items())[-MAX_FIRST_SIGHTS:]),
        }
        return start.record.model_copy(update=changes)

    def _samplers(self, pyramid: Pyramid, turn: int) -> Generator[str, None, list[CropSampler]]:
        """One for people's answers and, if there are other images, one for the teacher's."""
        material, labels = self.material, self.material.labels
        objects = {i: all_objects(labels[i], material.click_boxes.get(i, ())) for i in labels}
        complete = {image: each for image, each in objects.items() if each is not None}
        answered: list[TrainingImage] = []
        room = MAX_PIXELS
        for image, picture in self._pictures(shuffled(complete, turn)[:MAX_COMPLETE], pyramid):
            targets = Targets.answered(
                complete[image], labels[image].by_hand, len(material.classes)
            )
            answered.append(TrainingImage(picture, targets, is_complete=True))
            yield "Reading images for fine-tuning"
            if (room := room - picture.width * picture.height) < TAUGHT_SHARE * MAX_PIXELS:
                break

        pictures, found = {}, {}
        partial = shuffled(labels.keys() - complete.keys(), turn)[:MAX_PARTIAL]
        for image, picture in self._pictures([*partial, *material.unlabelled], pyramid):
            with suppress(UnreadableImage):
                found[image], pictures[image] = material.teacher(image), picture
            yield "Labelling images for fine-tuning"
            if (room := room - picture.width * picture.height) < 0:
                break
        typical = typical_score_of(found, mean([len(each) for each in complete.values()] or [1]))
        taught = [
            TrainingImage(
                pictures[image],
                corrected(
                    each,
                    typical,
                    labels.get(image, ImageLabels()),
                    material.click_boxes.get(image, ()),
                ),
                is_complete=False,
            )
            for image, each in found.items()
        ]
        samplers = [CropSampler(answered + taught, pyramid, only_answered=True)]
        return (
            [*samplers, CropSampler(taught, pyramid, only_answered=False)] if taught else samplers
        )

    def _first_model(self, pyramid: Pyramid) -> FinetunedModel:
        if self.start:
            return deepcopy(self.start.model)
        with torch.random.fork_rng([]):
            torch.manual_seed(self.material.seed)
            model = FinetunedModel(len(self.material.classes), pyramid)
        model.network.start_from(self.material.store.networks.fine_encoder.network)
        return model

    def _pictures(
        self, images: Sequence[int], pyramid: Pyramid | None = None
    ) -> Iterator[tuple[int, Image.Image]]:
        """Those that can be read, no larger than the pyramid's first level."""
        for image in images:
            try:
                picture = self.material.store.picture(image)
            except UnreadableImage:
                continue
            if pyramid:
                picture.thumbnail((pyramid.long_side, pyramid.long_side))
            yield image, picture
