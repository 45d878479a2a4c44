"""The Learner that joins freshly trained heads with the latest fine-tuned detector."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from askbox.core.boxes import Detections
from askbox.core.errors import UnreadableImage
from askbox.core.labels import ImageLabels
from askbox.core.progress import Track
from askbox.core.settings import Settings
from askbox.detector.finetuned.checkpoint import Checkpoint
from askbox.detector.finetuned.fusion import fused, fusion_weight
from askbox.detector.finetuned.schedule import MAX_HELD_OUT
from askbox.detector.head_learner import HeadLearner, TrainedHeads
from askbox.detector.model import MIN_RELIANCE

MATURE_STEPS = 300  # with fewer, its weight is lowered in proportion


@dataclass(frozen=True)
class TrainedFusion(TrainedHeads):
    held_out: Mapping[int, Detections]  # the fine-tuned detector's, on images it had not learned

    def detect_out_of_fold(self, image: int) -> Detections:
        quick = super().detect_out_of_fold(image)
        if image not in self.held_out:
            return quick
        return fused(quick, self.held_out[image], self.model.fusion_weights)


@dataclass(frozen=True)
class FusedLearner:
    """Without a checkpoint, it gives the heads alone."""

    heads: HeadLearner
    checkpoint: Checkpoint | None

    def fit(
        self,
        classes: list[str],
        labels: Mapping[int, ImageLabels],
        settings: Settings,
        track: Track,
        expect_clicks: bool,
    ) -> TrainedHeads:
        heads = self.heads.fit(classes, labels, settings, track, expect_clicks)
        return with_finetuned(heads, self.checkpoint, track)


def with_finetuned(
    heads: TrainedHeads, checkpoint: Checkpoint | None, track: Track
) -> TrainedHeads:
    """The two models as one, weighed by how well each did on images that it had not learned."""
    if checkpoint is None or not heads.model.needs_finetuning:
        return heads
    held_out = _held_out(heads, checkpoint, track)
    latest = list(held_out)[-MAX_HELD_OUT:]
    weight = fusion_weight(
        {image: TrainedHeads.detect_out_of_fold(heads, image) for image in latest},
        held_out,
        {image: heads.labels[image].drawn or () for image in latest},
        set(np.flatnonzero(heads.reliance >= MIN_RELIANCE).tolist()),
    )
    weight *= min(checkpoint.record.steps / MATURE_STEPS, 1)
    parts = replace(heads.parts, model=heads.model.with_finetuned(checkpoint.model, weight))
    return TrainedFusion(parts, heads.store, heads.labels, heads.unreadable, held_out)


def _held_out(heads: TrainedHeads, checkpoint: Checkpoint, track: Track) -> dict[int, Detections]:
    """Oldest first. An image with a relative among the labelled ones would flatter the detector."""
    unrelated = heads.folds.keys() - heads.parts.related
    images = [image for image in heads.labels if image in unrelated]
    found = {image: each for image in images if (each := checkpoint.first_sight(image)) is not None}
    unseen = [image for image in images if image not in checkpoint.record.seen]
    for image in track(unseen[-MAX_HELD_OUT:], "Testing the fine-tuned detector"):
        with suppress(UnreadableImage):
            found[image] = checkpoint.model.detect(heads.store, image)
    return found
