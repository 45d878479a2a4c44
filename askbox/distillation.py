"""Teaching a small, fast model with the best model's boxes on the pool."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from askbox.core.answers import Box
from askbox.core.boxes import LIKELY, distinct
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.labels import ProjectLabels
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.detector.backbones.hub import on_cpu
from askbox.detector.calibration import UNCHANGED, fit_scaling
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.checkpoint import Checkpoint
from askbox.detector.finetuned.material import Material
from askbox.detector.finetuned.model import FinetunedModel
from askbox.detector.finetuned.spell import Spell
from askbox.detector.model import Model
from askbox.detector.shipping.card import ShippedCard
from askbox.detector.shipping.export import write_shipped
from askbox.detector.shipping.whole import SmallModel
from askbox.evaluation.by_class import rankings
from askbox.evaluation.metrics import accuracy
from askbox.evaluation.validation import thresholds

TAUGHT_IMAGES = 600  # at most, and fewer where they are large
COMPARED_IMAGES, COMPARED_SHARE = 60, 0.2  # of the unlabelled ones, at most
STEPS, MIN_STEPS = 3000, 1000  # in all, and beyond those of the project's fine-tuned detector


@dataclass(frozen=True)
class Student:
    model: FinetunedModel
    scaling: tuple[float, float]
    thresholds: Mapping[int, float]  # by label: where it agrees best with its teacher
    agreement: float | None  # its mAP50 against its teacher's boxes; None without unlabelled images


def distil(
    project: ProjectLabels,
    click_boxes: Mapping[int, Sequence[Box]],
    teacher: Model,
    store: FeatureStore,
    start: Checkpoint | None,
    track: Track,
) -> Student:
    """It learns from every answer too, so no labelled image is left to measure it on."""
    steps = max(STEPS - (start.record.steps if start else 0), MIN_STEPS)
    if not (steps := min(steps, Environment.load().askbox_finetune_steps)):
        raise AskboxError("A small model has to be trained, but ASKBOX_FINETUNE_STEPS is 0.")
    unlabelled = shuffled(set(project.images) - project.labels.keys())
    compared = min(COMPARED_IMAGES, int(COMPARED_SHARE * len(unlabelled)))
    material = replace(
        Material.of(project, click_boxes, teacher, store),
        unlabelled=unlabelled[compared:][:TAUGHT_IMAGES],
        teacher=partial(teacher.detect_fused, store),
    )
    model = Spell(material, start, steps).finish(track).model

    guesses, truth = {}, {}
    for image in track(unlabelled[:compared], "Comparing it with its teacher"):
        with suppress(UnreadableImage):
            guesses[image] = model.detect(store, image).guesses()
            truth[image] = distinct(teacher.likely(teacher.detect_fused(store, image), LIKELY))
    if (measured := accuracy(guesses, truth)) is None:
        return Student(model, UNCHANGED, {}, None)
    scaling = fit_scaling(guesses, truth)
    return Student(model, scaling, thresholds(rankings(guesses, truth), scaling), measured.map50)


def write_small(student: Student, teacher: ShippedCard, out: Path) -> ShippedCard:
    card = teacher.model_copy(
        update={
            "thresholds": [student.thresholds.get(i, LIKELY) for i in range(len(teacher.classes))],
            "accuracy": None,
            "agreement": student.agreement,
            "tiles": "None are needed: give it the whole image. The graph resizes it to "
            f"{student.model.pyramid.long_side} pixels on its long side, as in training.",
        }
    )
    with on_cpu():
        write_shipped(SmallModel(student.model.cpu(), student.scaling), card, out)
    return card
