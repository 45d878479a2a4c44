"""Measuring a round against the ground truth."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from askbox.core.answers import Box, Kind
from askbox.core.boxes import corners, in_pixels, iou
from askbox.core.costs import PROFILES
from askbox.core.progress import Track, silently
from askbox.detector.calibration import calibration_error
from askbox.detector.learner import TrainedModel
from askbox.detector.weak.nop import OBJECT_IOU
from askbox.evaluation.audit import Quality, audit
from askbox.evaluation.metrics import accuracy, log_average_miss_rate
from askbox.loop import RoundResult
from askbox.questions import boxes as box_question
from askbox.questions.pricing import price
from askbox.selectors.state import LoopState
from askbox.simulation.dataset import Split

NOP_IMAGES = 150  # at most, spread over all that were asked about
GOOD_CLICK_IOU = 0.5
DETECTIONS_PER_IMAGE = 100  # as COCO counts, unless an image holds more objects


class Result(BaseModel):
    """One round of one run. Shares are from 0 to 1; accuracy and miss rate are in percent."""

    format: int = 2  # format 1 has no interval, and its validation mAP is plain cross-validation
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
    validation_map50: float | None  # what askbox would have said `map50` is
    validation_low: float | None = None  # these two are its 90% interval
    validation_high: float | None = None
    validation_error: float
    validation_share: float = 0  # of `hours`: the whole time of the validation tasks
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
    core_seconds: float | None = None  # of computing, so far; None under `--rounds` and for `full`


def detect_all(
    model: TrainedModel, split: Split, ids: Mapping[int, int], track: Track = silently
) -> dict[int, list[Box]]:
    """`ids` maps the split's images to the ids that the model knows them by."""
    limit = max(DETECTIONS_PER_IMAGE, 2 * max(map(len, split.objects.values())))
    found = {}
    for image in track(list(split.files), "Scoring the test images"):
        guesses = model.detect(ids[image]).guesses()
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
                    "bbox": [x0, y0, x1 - x0, y1 - y0],  # rounding could change a match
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


def labelling_figures(state: LoopState, fitted: RoundResult, pool: Split) -> dict[str, Any]:
    costs, answers = PROFILES[state.settings.profile], state.answers
    whole_pool = sum(box_question.seconds(costs, len(boxes)) for boxes in pool.objects.values())
    made = [
        _best_overlap(box, pool.objects[image]) >= GOOD_CLICK_IOU
        for image, boxes in fitted.model.click_boxes.items()
        for box in boxes
    ]
    precision, kept = _nop_figures(fitted.model, state, pool)
    known, audited = state.labels, audit(answers)
    exported = {i: each.drawn or () for i, each in known.items()} | {**fitted.model.click_boxes}
    quality = Quality.of((exported.get(image, ()), boxes) for image, boxes in pool.objects.items())
    estimate = fitted.stats.estimate
    return {
        "round": state.round,
        "hours": state.seconds / 3600,
        "eltr": state.seconds / whole_pool,
        "validation_map50": estimate.map50 if estimate else None,
        "validation_low": estimate.low if estimate else None,
        "validation_high": estimate.high if estimate else None,
        "validation_error": estimate.error if estimate else 0,
        "validation_share": state.validation_seconds / state.seconds,
        "hours_by_profile": {
            name: sum(price(answer, each) for answer in answers) / 3600
            for name, each in PROFILES.items()
        },
        "answers": Counter(answer.kind for answer in answers),
        "yes_share": _share([bool(a.boxes) for a in answers if a.kind is Kind.YES_NO]),
        "click_quality": _share(made),
        "nop_precision": precision,
        "nop_kept": kept,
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
    model: TrainedModel, state: LoopState, pool: Split
) -> tuple[float | None, float | None]:
    """Over all proposals of partly labelled images: true among the kept, kept among the true."""
    partial = [image for image, each in state.labels.items() if not each.is_complete]
    true_if_kept, kept_if_true = [], []
    for image in partial[:: -(-len(partial) // NOP_IMAGES) or 1]:
        if (negatives := model.negatives(image)) is None:
            break
        xyxy, kept = negatives
        overlaps = iou(xyxy, corners(pool.objects[image]))
        true = overlaps.max(1, initial=0) < OBJECT_IOU
        true_if_kept += true[kept].tolist()
        kept_if_true += kept[true].tolist()
    return _share(true_if_kept), _share(kept_if_true)


def _share(outcomes: Sequence[bool]) -> float | None:
    return sum(outcomes) / len(outcomes) if outcomes else None
