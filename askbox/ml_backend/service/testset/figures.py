"""Making a test set's report from its labels and the detections that were saved for it."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from askbox.core.answers import Box
from askbox.core.class_matching import match_classes
from askbox.core.images import content_digest
from askbox.core.names import some
from askbox.evaluation.scorecard import Scorecard, class_notices, score
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.testset.overlap import Overlap
from askbox.ml_backend.service.testset.report import TestSetReport
from askbox.ml_backend.service.testset.storage import (
    RoundDetections,
    StoredTestSet,
)


def has_objects(test_set: StoredTestSet, left_out: Collection[int]) -> bool:
    images = enumerate(test_set.contents.images)
    return any(image.objects for place, image in images if place not in left_out)


def labels_in_test_set(project: Project, test_classes: list[str]) -> dict[str, int | None]:
    """The test set's label for each class of the project, by title. A former name counts too."""
    current = project.classes.current
    pairs = match_classes([each.title for each in current], test_classes)
    for each in current:
        free = [name for name in test_classes if name not in pairs.values()]
        for former in each.names:
            if each.title not in pairs and (found := match_classes([former], free)):
                pairs[each.title] = found[former]
    return {
        each.title: test_classes.index(pairs[each.title]) if each.title in pairs else None
        for each in current
    }


def describe(project: Project, test_set: StoredTestSet, overlap: Overlap) -> TestSetReport:
    """A report without any round."""
    contents, left_out = test_set.contents, overlap.left_out()
    labels = labels_in_test_set(project, contents.classes)
    scored = [image for place, image in enumerate(contents.images) if place not in left_out]
    present = {box.label or 0 for image in scored for box in image.objects}
    in_pool = {contents.images[place].name: task for place, task in sorted(left_out.items())}
    notices = contents.notices + class_notices(
        [title for title, label in labels.items() if label not in present],
        [contents.classes[label] for label in sorted(present - {*labels.values()})],
    )
    if in_pool:
        named = some([f"{name} (task {task})" for name, task in in_pool.items()])
        notices.append(f"Left out, since the project has them too: {named}.")
    if waiting := len(overlap.waiting):
        notices.append(f"Images of the project that are still to be compared with it: {waiting}.")
    if unreadable := some(list(map(str, overlap.unreadable))):
        notices.append(f"Labelled tasks that cannot be read to be compared with it: {unreadable}.")
    latest = max([0, *(record.number for record in project.ledger.rounds())])
    if 0 < latest < overlap.findings.first_round:
        notices.append(
            "Scoring starts with the next round: earlier models learned from images that have "
            "left the project, and those may have been test images."
        )
    return TestSetReport(
        source=contents.source,
        split=contents.split,
        images=len(scored),
        in_pool=in_pool,
        notices=notices,
        basis=content_digest(repr((contents.id, sorted(left_out), labels)).encode()),
    )


def score_detections(
    project: Project, test_set: StoredTestSet, found: RoundDetections, left_out: Collection[int]
) -> Scorecard:
    contents = test_set.contents
    labels = labels_in_test_set(project, contents.classes)
    by_key = {key: labels[each.title] for each in project.classes.current for key in each.keys}
    images = {i: image for i, image in enumerate(contents.images) if i not in left_out}
    guesses: Mapping[int, list[Box]] = {
        i: [replace(box, label=by_key.get(found.classes[box.label or 0])) for box in found.boxes[i]]
        for i in images
    }
    return score(
        guesses,
        {i: image.objects for i, image in images.items()},
        {i: image.ignored for i, image in images.items()},
        contents.classes,
        labels,
    )
