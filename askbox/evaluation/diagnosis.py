"""Where a round's model is wrong, and what it finds in new images.

Mistakes come only from boxed images, each seen by a model that was not trained on it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain, islice, zip_longest

from pydantic import BaseModel

from askbox.core.answers import Ask, Box
from askbox.core.boxes import Detections
from askbox.core.labels import ProjectLabels
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.detector.learner import TrainedModel
from askbox.evaluation.mistakes import Comparison, Verdict, compare, kept_detections

DIAGNOSIS_FORMAT = 1
MAX_CHECKED = 100  # boxed images; the latest ones
MAX_CASES, MAX_IN_CELL = 96, 24  # kept of one verdict, and of one cell of the confusion matrix
SAMPLES = 6  # unlabelled images
MAX_EXAMPLES, EXAMPLES_IN_CLASS = 240, 12  # labelled objects
QUEUE_HEAD = 40  # queued images whose classes are predicted, where no pre-drawn box tells them


class Case(BaseModel, frozen=True):
    """One mistake."""

    image: int
    comparison: Comparison


class Diagnosis(BaseModel, frozen=True):
    """Labels are indices into `classes`, which are the project's class keys in that round."""

    format: int = DIAGNOSIS_FORMAT
    round: int = 0
    classes: list[str] = []
    thresholds: dict[int, float] = {}  # by label; a class that is absent uses LIKELY
    checked: int = 0  # images
    is_apart: bool = True  # False if their models had learned from their groups or near-copies
    accepted: int = 0  # of their boxes: those that a model drew and a person left as they were
    confusion: list[tuple[int | None, int | None, int]] = []  # true label, detected label, count
    cases: list[Case] = []  # a selection, in the order in which to show them
    samples: dict[int, list[Box]] = {}  # the detections on some unlabelled images
    examples: list[tuple[int, Box]] = []  # labelled objects, with their images
    queued: dict[int, list[int]] = {}  # the labels that are detected in the first queued images
    refusals: list[tuple[int, int, Box]] = []  # the latest "no" answers: work task, image and box
    digests: dict[int, str] = {}  # of the files that all these boxes refer to

    @property
    def pictured(self) -> set[int]:
        """The images that a page may show."""
        return {
            *(case.image for case in self.cases),
            *self.samples,
            *(image for image, _ in self.examples),
            *(image for _, image, _ in self.refusals),
        }


def diagnose(
    project: ProjectLabels,
    model: TrainedModel,
    thresholds: Mapping[int, float],
    asks: Sequence[Ask],
    track: Track,
) -> Diagnosis:
    """`model` is calibrated, and `asks` is the queue that it chose."""
    held_out = [image for image in model.labels if image in model.folds]
    truth = {image: model.labels[image].drawn or () for image in held_out[-MAX_CHECKED:]}
    cases = []
    checked = model.map_images(model.detect_out_of_fold, shuffled(truth), track, "Finding mistakes")
    for image, found in checked.items():
        unknown = model.labels[image].unknown
        boxes = [box for box in model.calibrated(found.confident(0)) if box.label not in unknown]
        cases += [Case(image=image, comparison=c) for c in compare(boxes, truth[image], thresholds)]

    def detections(
        images: Iterable[int], count: int, detect: Callable[[int], Detections]
    ) -> dict[int, list[Box]]:
        ready = list(islice(filter(model.is_prepared, images), count))
        return {
            image: kept_detections(model.calibrated(found.confident(0)), thresholds)
            for image, found in model.map_images(detect, ready, track, "Detecting").items()
        }

    unseen = shuffled(set(project.incomplete) - project.labels.keys(), project.settings.seed, 1)
    if len(list(islice(filter(model.is_prepared, unseen), SAMPLES))) < SAMPLES:
        model.prepare(unseen[:SAMPLES], track)  # a policy may have looked at no unlabelled image
    bare = (ask.image for ask in asks if not ask.boxes)
    queued = detections(bare, QUEUE_HEAD, lambda image: model.observe(image)[0])
    counts = Counter(case.comparison.cell for case in cases)
    return Diagnosis(
        classes=project.classes,
        thresholds=dict(thresholds),
        checked=len(truth),
        is_apart=model.folds_are_apart or not truth,
        accepted=sum(len(boxes) - len(model.labels[i].by_hand) for i, boxes in truth.items()),
        confusion=[(*cell, count) for cell, count in counts.items()],
        cases=shown_cases(cases),
        samples=detections(unseen, SAMPLES, model.detect),
        examples=_examples(model),
        queued={i: sorted({box.label or 0 for box in boxes}) for i, boxes in queued.items()},
    )


def shown_cases(cases: Sequence[Case]) -> list[Case]:
    """A bounded selection of the mistakes, in which a frequent one cannot hide the others.

    The cells of the confusion matrix take turns, and in each the most confident error comes first.
    """

    def confidence(case: Case) -> float:
        found = case.comparison.found
        score = found.score if found else 0.0
        return -score if case.comparison.verdict is Verdict.MISS else score

    ranked = sorted(cases, key=confidence, reverse=True)
    shown = []
    for verdict in (Verdict.MISS, Verdict.FALSE_ALARM, Verdict.CONFUSED):
        own = [case for case in ranked if case.comparison.verdict is verdict]
        shown += in_turns(own, lambda case: case.comparison.cell, MAX_IN_CELL)[:MAX_CASES]
    return shown


def in_turns[T](items: Iterable[T], group_of: Callable[[T], Hashable], turns: int) -> list[T]:
    """The first item of each group, then the second of each, and so on. Large groups go first."""
    groups = defaultdict(list)
    for item in items:
        groups[group_of(item)].append(item)
    rows = islice(zip_longest(*sorted(groups.values(), key=len, reverse=True)), turns)
    return [item for item in chain.from_iterable(rows) if item is not None]


def _examples(model: TrainedModel) -> list[tuple[int, Box]]:
    """Some objects of each class, from as many different images as possible."""
    objects = [
        (image, box)
        for image, known in model.labels.items()
        for box in known.drawn or model.click_boxes.get(image) or known.confirmed
        if box.label is not None
    ]
    spread = in_turns(objects, lambda each: (each[0], each[1].label), EXAMPLES_IN_CLASS)
    return in_turns(spread, lambda each: each[1].label, EXAMPLES_IN_CLASS)[:MAX_EXAMPLES]
