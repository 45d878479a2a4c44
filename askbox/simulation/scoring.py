"""Measuring a round against the ground truth."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from askbox.answers import Box, Kind
from askbox.audit import Quality, audit
from askbox.boxes import corners, in_pixels, iou
from askbox.detector.calibration import calibration_error
from askbox.detector.features import FeatureStore
from askbox.detector.metrics import accuracy, log_average_miss_rate
from askbox.detector.model import Model
from askbox.detector.nop import OBJECT_IOU
from askbox.detector.training import Trained
from askbox.loop import Lesson
from askbox.progress import Track, silently
from askbox.selectors.costs import PROFILES
from askbox.simulation.dataset import Split
from askbox.situation import Situation

NOP_IMAGES = 150  # at most, spread over all that were asked about
GOOD_CLICK_IOU = 0.5
DETECTIONS_PER_IMAGE = 100  # as COCO counts, unless an image holds more objects


class Result(BaseModel):
    """One round of one run. Shares are from 0 to 1; accuracy and miss rate are in percent."""

    format: int = 1
    policy: str
    seed: int
    round: int
    hours: float
    eltr: float
    map50: float
    map: float
    detections: str
    ap50: dict[str, float]
    miss_rate: float | None
    calibration_error: float | None
    validation_map50: float | None
    validation_error: float
    hours_by_profile: dict[str, float]
    answers: dict[Kind, int]
    yes_share: float | None
    click_quality: float | None
    nop_precision: float | None
    nop_kept: float | None
    second_looks: int
    corrections: int
    dataset_precision: float | None  # of what an export would hold, against the whole pool
    dataset_recall: float | None
    audit_precision: float | None
    audit_recall: float | None


def detect_all(
    model: Model, store: FeatureStore, split: Split, track: Track = silently
) -> dict[int, list[Box]]:
    limit = max(DETECTIONS_PER_IMAGE, 2 * max(map(len, split.objects.values())))
    found = {}
    for image in track(list(split.files), "Scoring the test images"):
        guesses = model.detect(model.grid(store, image)).guesses()
        found[image] = list(model.calibrated(sorted(guesses, key=lambda box: -box.score)[:limit]))
    return found


def coco_results(found: Mapping[int, Sequence[Box]], split: Split) -> list[dict[str, Any]]:
    results = []
    for image, boxes in found.items():
        for box in boxes:
            x0, y0, x1, y1 = in_pixels(box.xyxy, split.sizes_wh[image])
            results.append(
                {
                    "image_id": image,
                    "category_id": split.category_ids[box.label or 0],
                    "bbox": [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)],
                    "score": box.score,
                }
            )
    return results


def accuracy_figures(found: Mapping[int, Sequence[Box]], test: Split) -> dict[str, Any]:
    measured = accuracy(found, test.objects, test.ignored)
    assert measured
    single = len(test.classes) == 1
    return {
        "map50": measured.map50,
        "map": measured.map,
        "ap50": {test.classes[label]: ap for label, ap in measured.ap50.items()},
        "miss_rate": log_average_miss_rate(found, test.objects, test.ignored) if single else None,
        "calibration_error": calibration_error(found, test.objects),
    }


def labelling_figures(
    situation: Situation, lesson: Lesson, store: FeatureStore, pool: Split
) -> dict[str, Any]:
    costs, answers = PROFILES[situation.settings.profile], situation.answers
    whole_pool = sum(costs.boxing(len(boxes)) for boxes in pool.objects.values())
    made = [
        _best_overlap(box, pool.objects[image]) >= GOOD_CLICK_IOU
        for image, boxes in lesson.trained.click_boxes.items()
        for box in boxes
    ]
    precision, kept = _nop_figures(lesson.trained, situation, store, pool)
    known, audited = situation.known, audit(answers)
    exported = {i: each.drawn or () for i, each in known.items()} | lesson.trained.click_boxes
    quality = Quality.of((exported.get(image, ()), boxes) for image, boxes in pool.objects.items())
    return {
        "round": situation.round,
        "hours": situation.seconds / 3600,
        "eltr": situation.seconds / whole_pool,
        "validation_map50": lesson.evidence.map50,
        "hours_by_profile": {name: each.total(answers) / 3600 for name, each in PROFILES.items()},
        "answers": Counter(answer.kind for answer in answers),
        "yes_share": _share([bool(a.boxes) for a in answers if a.kind is Kind.YES_NO]),
        "click_quality": _share(made),
        "nop_precision": precision,
        "nop_kept": kept,
        "validation_error": lesson.evidence.error,
        "second_looks": sum(len(each.reviewed) for each in known.values()),
        "corrections": sum(each.corrections for each in known.values()),
        "dataset_precision": quality.precision.value,
        "dataset_recall": quality.recall.value,
        "audit_precision": audited.precision.value,
        "audit_recall": audited.recall.value,
    }


def _best_overlap(box: Box, truth: Sequence[Box]) -> float:
    same = [each for each in truth if each.label == box.label]
    return float(iou(corners([box]), corners(same)).max(initial=0))


def _nop_figures(
    trained: Trained, situation: Situation, store: FeatureStore, pool: Split
) -> tuple[float | None, float | None]:
    """Over all proposals of partly labelled images: true among the kept, kept among the true."""
    if trained.nop is None:
        return None, None
    partial = [image for image, each in situation.known.items() if not each.is_complete]
    true_if_kept, kept_if_true = [], []
    for image in partial[:: -(-len(partial) // NOP_IMAGES) or 1]:
        grid = trained.nop.model.grid(store, image)
        scored = trained.nop.model.score(grid)
        kept = trained.nop.test(grid, scored)(scored.xyxy).cpu().numpy()
        overlaps = iou(scored.xyxy.cpu().numpy(), corners(pool.objects[image]))
        true = overlaps.max(1, initial=0) < OBJECT_IOU
        true_if_kept += true[kept].tolist()
        kept_if_true += kept[true].tolist()
    return _share(true_if_kept), _share(kept_if_true)


def _share(outcomes: Sequence[bool]) -> float | None:
    return sum(outcomes) / len(outcomes) if outcomes else None
