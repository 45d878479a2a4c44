"""Each class's accuracy, against pycocotools and against trying every threshold."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from askbox.core.answers import Box
from askbox.core.boxes import match
from askbox.evaluation.by_class import ClassAccuracy, by_class

WIDTH, HEIGHT = 60, 35  # so few pixels that overlaps often tie, or are exactly 0.5
BOX, ELSEWHERE = (0, 0, 0.5, 0.5), (0.5, 0.5, 1, 1)


def random_case(seed, most=8):
    """Guesses, objects and crowd regions, by image. Some reach outside it, and scores tie."""
    random = np.random.default_rng(seed)

    def box(pixels, label):
        xyxy = tuple((pixels / (WIDTH, HEIGHT, WIDTH, HEIGHT)).tolist())
        return Box(xyxy, int(label), round(random.uniform(), 1))

    def anywhere(count, side):
        low = random.integers(-3, (WIDTH, HEIGHT), (count, 2))
        return np.hstack([low, low + random.integers(4, side, (count, 2))])

    guesses, truth, ignored = {}, {}, {}
    for image in random.permutation(8).tolist():
        objects = anywhere(most if image == 0 else random.integers(4) * (image > 1), 12)
        labels = random.choice(3, len(objects), p=(0.9, 0.07, 0.03))
        truth[image] = [box(*each) for each in zip(objects, labels, strict=True)]
        ignored[image] = [box(each, random.integers(2)) for each in anywhere(image % 3, 40)]
        guesses[image] = [box(each, random.integers(4)) for each in anywhere(6, 12)] + [
            box(each + random.integers(-1, 2, 4), label)
            for each, label in zip(objects, labels, strict=True)
            for _ in range(random.integers(4))
        ]
    return guesses, truth, ignored


def coco_ap(images, objects, detections, limit=100):
    """AP50 and AP by pycocotools, in points, for each category that has an object."""
    labels = sorted({each["category_id"] for each in objects if not each["iscrowd"]})
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": image} for image in images],
        "categories": [{"id": label} for label in labels],
        "annotations": [{"area": 1, **each, "id": i} for i, each in enumerate(objects, start=1)],
    }
    reference.createIndex()
    evaluation = COCOeval(reference, reference.loadRes(detections), "bbox")
    evaluation.params.maxDets, evaluation.params.areaRng = [limit], [[0, 1e10]]
    evaluation.evaluate()
    evaluation.accumulate()
    ap = 100 * evaluation.eval["precision"][..., 0, 0].mean(1)
    return {label: (ap[0, i], ap[:, i].mean()) for i, label in enumerate(labels)}


def records(boxes, iscrowd=0):
    return [
        {
            "image_id": image,
            "category_id": box.label,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "score": box.score,
            "iscrowd": iscrowd,
        }
        for image, each in boxes.items()
        for box in each
        for x0, y0, x1, y1 in [np.multiply(box.xyxy, (WIDTH, HEIGHT) * 2).round().tolist()]
    ]


def test_nothing_to_find_and_nothing_found():
    assert by_class({}, {}) == by_class({1: [Box(BOX, 0)]}, {1: [Box(BOX, None)]}) == {}
    for guesses in ({}, {1: [Box(ELSEWHERE, 2)], 7: [Box(BOX, 2)]}):
        assert by_class(guesses, {1: [Box(BOX, 2)]}) == {2: ClassAccuracy(1, 0, 0, None, 0, 0)}


@pytest.mark.parametrize(("seed", "most"), [*((seed, 8) for seed in range(20)), (0, 95), (1, 130)])
def test_average_precision_is_that_of_pycocotools(seed, most):
    guesses, truth, ignored = random_case(seed, most)
    objects = records(truth) + records(ignored, iscrowd=1)
    expected = coco_ap(truth, objects, records(guesses), max(100, most))
    measured = by_class(guesses, truth, ignored)
    assert list(measured) == list(expected)
    for label, each in measured.items():
        assert (each.ap50, each.ap) == pytest.approx(expected[label], abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_gives_a_better_f1(seed):
    guesses, truth, _ = random_case(seed)
    best = by_class(guesses, truth)[0]

    def precision_and_recall(threshold):
        right = []
        for image, boxes in guesses.items():
            shown = [box for box in boxes if box.label == 0 and box.score >= threshold]
            found = match(sorted(shown, key=lambda box: -box.score), truth[image], 0.5 - 1e-9)
            right += [each is not None for each in found]
        return sum(right) / max(len(right), 1), sum(right) / best.objects

    assert precision_and_recall(best.threshold) == pytest.approx((best.precision, best.recall))
    f1 = [2 * p * r / (p + r) for t in range(11) for p, r in [precision_and_recall(t / 10)] if r]
    assert 2 / (1 / best.precision + 1 / best.recall) == pytest.approx(max(f1))
