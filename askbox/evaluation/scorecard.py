"""A model's figures on a test set, with the classes of the two matched by name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from askbox.core.class_matching import match_classes
from askbox.core.errors import AskboxError
from askbox.evaluation.by_class import BoxesByImage, ClassAccuracy, rankings
from askbox.evaluation.metrics import map50_estimate

SCORECARD_FORMAT = 1


@dataclass(frozen=True)
class Scorecard:
    """mAP is in points, over every class that has an object in the test set."""

    map50: float
    map: float  # over IoU 0.5 to 0.95
    map50_low: float  # the ends of its 90% interval
    map50_high: float
    images: int
    classes: dict[str, ClassAccuracy]  # as the model spells them, where it has them
    only_in_model: list[str]  # not scored, since the test set has no object of them
    only_in_dataset: list[str]  # they count with an AP of 0
    split: str | None = None  # None: the whole dataset
    skipped: dict[str, str] = field(default_factory=dict)  # unreadable images, and why
    notices: list[str] = field(default_factory=list)
    format: int = SCORECARD_FORMAT


def shared_labels(model_classes: Sequence[str], test_classes: Sequence[str]) -> dict[str, int]:
    """The test set's label for each class of the model that it has. There must be one."""
    if not (pairs := match_classes(model_classes, test_classes)):
        raise AskboxError(
            f"No class has the same name on both sides: the model has {quoted(model_classes)}, "
            f"and the dataset has {quoted(test_classes)}. Rename the dataset's classes."
        )
    return {ours: test_classes.index(theirs) for ours, theirs in pairs.items()}


def score(
    guesses: BoxesByImage,
    truth: BoxesByImage,
    ignored: BoxesByImage,
    test_classes: Sequence[str],
    labels: Mapping[str, int | None],
) -> Scorecard:
    """All boxes have the test set's labels. `labels` gives that of each class of the model."""
    ranked = rankings(guesses, truth, ignored)
    known = {label: name for name, label in labels.items()}
    classes = {known.get(i, test_classes[i]): each.accuracy() for i, each in ranked.items()}
    estimate = map50_estimate(list(ranked.values()))
    return Scorecard(
        map50=estimate.map50,
        map=fmean(each.ap for each in classes.values()),
        map50_low=estimate.low,
        map50_high=estimate.high,
        images=len(truth),
        classes=dict(sorted(classes.items())),
        only_in_model=[name for name, label in labels.items() if label not in ranked],
        only_in_dataset=sorted(test_classes[label] for label in ranked if label not in known),
    )


def class_notices(only_in_model: Sequence[str], only_in_dataset: Sequence[str]) -> list[str]:
    """Sentences about the classes that only one side has."""
    cases = {
        "Counted with an AP of 0, since the model has no such class": only_in_dataset,
        "Not scored, since the test images hold no such object": only_in_model,
    }
    return [f"{what}: {quoted(names)}." for what, names in cases.items() if names]


def quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
