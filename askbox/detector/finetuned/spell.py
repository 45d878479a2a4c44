"""A spell of fine-tuning: a stretch of training, on the labels as they were at its start."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from math import ceil
from typing import Self

import torch

from askbox.core.answers import Box
from askbox.core.errors import UnreadableImage
from askbox.core.labels import ProjectLabels
from askbox.core.progress import Track
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.checkpoint import Checkpoint, Record
from askbox.detector.finetuned.material import Material
from askbox.detector.finetuned.model import FinetunedModel
from askbox.detector.finetuned.pyramid import Pyramid
from askbox.detector.finetuned.schedule import (
    MIN_SPELL_SHARE,
    count_objects,
    held_back,
    labels_digest,
    steps_due,
)
from askbox.detector.finetuned.training import Trainer
from askbox.detector.model import Model

MAX_FIRST_SIGHTS, FIRST_SIGHT_BOXES = 200, 100  # images, and boxes on each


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
        """The spell to start now, if any."""
        steps = steps_due(start.record if start else None, project.labels, is_last)
        if not (steps and model.needs_finetuning):
            return None
        material = Material.of(project, click_boxes, model, store)
        if start is None and (later := held_back(project.labels)):
            labels = {image: each for image, each in project.labels.items() if image not in later}
            return cls(replace(material, labels=labels), None, ceil(steps * (1 - MIN_SPELL_SHARE)))
        return cls(material, start, steps)

    def work(self) -> Iterator[str]:
        """Does one piece for each item, and says what kind. Raises AskboxError."""
        pyramid = self.material.pyramid()
        record = yield from self._record(pyramid)
        samplers = yield from self.material.samplers(pyramid, record.steps)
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

    def _first_model(self, pyramid: Pyramid) -> FinetunedModel:
        if self.start:
            return deepcopy(self.start.model)
        with torch.random.fork_rng([]):
            torch.manual_seed(self.material.seed)
            model = FinetunedModel(len(self.material.classes), pyramid)
        model.network.start_from(self.material.store.networks.fine_encoder.network)
        return model
