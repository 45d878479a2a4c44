"""A dataset's boxes in the user's project: drawn ones as annotations, a model's as predictions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from askbox.core.answers import Ask, Box, Kind
from askbox.core.errors import UnreadableImage
from askbox.core.progress import Track
from askbox.datasets.pictures import check_shape
from askbox.label_config.classes import FOREVER
from askbox.label_config.copies import import_id, is_untouched_import
from askbox.label_config.import_note import ImportNote, read_import_note
from askbox.label_config.marker import imported_digest
from askbox.label_config.reading import AnnotationReader
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.suggestions import prediction
from askbox.ml_backend.service.warm_boxes import predicted_boxes
from askbox.questions.boxes import rectangle
from askbox.questions.interface import Interface
from askbox.questions.results import Json

IMPORTED_VERSION = "askbox-imported"  # the model version of imported predictions


class Refused(Exception):
    """An image keeps the labels that it has. The message says why."""


@dataclass(frozen=True)
class Labels:
    """What a dataset says of one image."""

    size_wh: tuple[int, int]
    boxes: Sequence[Box] | None  # None for an image that is not labelled
    predicted: Sequence[Box]
    note: ImportNote = field(default_factory=ImportNote)
    is_unfinished: bool = False  # so that no earlier import may pass for complete in these classes
    undrawn: Collection[Box] = ()  # those of `boxes` that a model made

    def annotation(self, interface: Interface) -> Json | None:
        if self.boxes is None:
            return None
        size = {"original_width": self.size_wh[0], "original_height": self.size_wh[1]}
        result = [
            {key: value for key, value in item.items() if key != "score"}
            | size
            | ({"origin": "prediction"} if box in self.undrawn else {})  # as the editor marks them
            for index, box in enumerate(self.boxes)
            for item in rectangle(box, f"imported-{index}", interface)
        ]
        names = (interface.classes[box.label or 0] for box in self.boxes)
        examples = {name: f"imported-{index}" for index, name in enumerate(names)}
        result = self.note.added_to(result, examples)
        return {"result": result, "import_id": import_id(result), "ground_truth": False}

    def prediction(self, interface: Interface) -> Json | None:
        return prediction(self.predicted, IMPORTED_VERSION, interface) if self.predicted else None

    def over(self, earlier: Labels, reader: AnnotationReader) -> Labels:
        """These labels, with what earlier imports say of other classes.

        A format that lists no classes corrects each earlier dataset that it shares a class with,
        since the correction may have removed a class's last box.
        """
        named, assumed = self.note.listed, {*earlier.note.assumed, *self.note.assumed}
        own = reader.labels_named(named, FOREVER)
        replaced, others = set(own), []
        for names in earlier.note.datasets:
            if self.note.assumed and own & (labels := reader.labels_named(names, FOREVER)):
                replaced |= labels
                assumed = {*earlier.note.assumed, *names}  # and no class that was added since
            elif left := [name for name in names if name not in named]:
                others.append(left)
        kept = [box for box in earlier.boxes or () if box.label not in replaced]
        undrawn = {*self.undrawn, *(box for box in kept if box in earlier.undrawn)}
        if self.boxes is None:
            note = ImportNote(datasets=others, assumed=sorted({*earlier.note.assumed} - named))
            return replace(self, boxes=kept if others else None, note=note, undrawn=undrawn)
        note = ImportNote(datasets=[*others, *self.note.datasets], assumed=sorted(assumed))
        return replace(self, boxes=[*kept, *self.boxes], note=note, undrawn=undrawn)

    def is_like(self, other: Labels) -> bool:
        is_same = self.boxes is not None and _placed(self.boxes) == _placed(other.boxes or ())
        return is_same and self.note.looked_for == other.note.looked_for


def imported_labels(
    annotation: Json, size_wh: tuple[int, int], reader: AnnotationReader
) -> Labels | None:
    """What an earlier import wrote, under today's names. None if it could not be written again."""
    time, names = annotation["updated_at"], reader.theirs.classes
    (answer,), _ = reader.read(annotation, Ask(Kind.BOXES, 0), time, in_work=False)
    if answer is None or any(box.label is None for box in answer.boxes):
        return None

    def today(earlier: list[str]) -> list[str]:
        meant = ((name, reader.labels_named([name], time)) for name in earlier)
        return [names[labels.pop()] if labels else name for name, labels in meant]

    if note := read_import_note(annotation):
        note = ImportNote(datasets=[*map(today, note.datasets)], assumed=today(note.assumed))
    else:  # askbox 0.2.0 wrote none
        note = ImportNote(
            datasets=[sorted({names[box.label or 0] for box in answer.boxes})],
            assumed=[name for label, name in enumerate(names) if label not in answer.unknown],
        )
    return Labels(size_wh, answer.boxes, [], note, undrawn={*answer.undrawn})


def _placed(boxes: Sequence[Box]) -> list[tuple[float, ...]]:
    return sorted((box.label or 0, *(round(value, 7) for value in box.xyxy)) for box in boxes)


class ExistingImages:
    """The images that a synced project has, by content. Those never read before are fetched."""

    def __init__(self, project: Project, track: Track) -> None:
        self.project, pool = project, project.tasks.pool
        self.kept = 0  # updated images that keep boxes of an earlier import
        self._reader = replace(project.tasks.reader, lost=set())
        stored = [task for task in project.ledger.tasks(project.id) if task["id"] in pool.by_task]
        self._originals = {pool.by_task[t["id"]]: d for t in stored if (d := imported_digest(t))}
        self._annotations = defaultdict[int, list[Json]](list)
        for task in stored:
            given = (each for each in task["annotations"] if not each["was_cancelled"])
            self._annotations[pool.by_task[task["id"]]] += given
        self._answers = defaultdict[int, list[bool]](list)  # whether each was to a question
        for each in project.tasks.submissions:
            if each.answer and (each.in_work or each.task not in pool.by_task):
                self._answers[each.answer.image].append(each.answer.kind.is_question)
        unread = sorted(pool.urls.keys() - pool.digests.keys() - self._originals.keys())
        digests = pool.digests | project.reread(unread, track, "Reading the project's images")
        self._images = defaultdict[str, list[int]](list)
        for image, digest in sorted([*digests.items(), *self._originals.items()]):
            self._images[digest].append(image)

    def find(self, *digests: str) -> int | None:
        """An image whose file has one of these digests today, and a labelled one if possible."""
        images = [image for digest in digests for image in self._images.get(digest, ())]
        images.sort(key=lambda image: not (self._annotations[image] or self._answers[image]))
        for image in images:
            # An unreadable file may come back, so it still counts.
            if image in self._originals or {*self.project.reread([image]).values()} <= {*digests}:
                return image
        return None

    def update(self, image: int, labels: Labels) -> bool:
        """Gives the image these labels. Returns whether anything changed. Raises Refused."""
        annotations = self._annotations[image]
        if labels.boxes is not None:
            return self._annotate(image, labels)
        is_withdrawn = labels.is_unfinished and bool(annotations) and self._annotate(image, labels)
        is_open = (is_withdrawn or not annotations) and all(self._answers[image])
        return (is_open and bool(labels.predicted) and self._predict(image, labels)) or is_withdrawn

    def _annotate(self, image: int, labels: Labels) -> bool:
        interface, reader = self.project.interface, self._reader
        annotations, answers = self._annotations[image], self._answers[image]
        for each in annotations:
            old = imported_labels(each, labels.size_wh, reader)
            if old and labels.over(old, reader).is_like(old):
                return False
        # The last sync may have been long ago.
        listed = self.project.studio.call("GET", f"tasks/{image}/annotations/")
        earlier = [each for each in listed if not each["was_cancelled"]]
        is_untouched = all(self._is_untouched(image, each) for each in earlier)
        is_replaceable = len(earlier) == 1 and is_untouched and len(annotations) <= 1
        if (annotations or earlier or not all(answers)) and (answers or not is_replaceable):
            body = labels.annotation(interface)
            if body and any(each["import_id"] == body["import_id"] for each in annotations):
                return False  # a person has corrected these very labels
            raise Refused(f"a person has labelled it (task {image}), so it keeps those labels")
        own = len(labels.boxes or ())
        if earlier and (old := imported_labels(earlier[0], labels.size_wh, reader)):
            labels = labels.over(old, reader)
        elif earlier and (reader.lost or not labels.note.listed >= {*interface.classes}):
            raise Refused(f"its earlier boxes cannot be read (task {image}), so it keeps them")
        self._check_shape(image, labels)
        path = f"annotations/{earlier[0]['id']}/" if earlier else f"tasks/{image}/annotations/"
        body = labels.annotation(interface)
        self.project.studio.call(
            "DELETE" if not body else "PATCH" if earlier else "POST", path, body
        )
        self.kept += len(labels.boxes or ()) > own
        return True

    def _predict(self, image: int, labels: Labels) -> bool:
        earlier = _predictions(self.project, image)
        old = predicted_boxes(earlier[0], self._reader) if earlier else ()
        own = self._reader.labels_named(labels.note.listed, FOREVER)
        boxes = [*(box for box in old if box.label not in own), *labels.predicted]
        scores = [sorted(round(box.score, 3) for box in each) for each in (old, boxes)]
        if _placed(boxes) == _placed(old) and scores[0] == scores[1]:
            return False
        self._check_shape(image, labels)
        body = {**prediction(boxes, IMPORTED_VERSION, self.project.interface), "task": image}
        path = f"predictions/{earlier[0]['id']}/" if earlier else "predictions/"
        self.project.studio.call("PATCH" if earlier else "POST", path, body)
        return True

    def _check_shape(self, image: int, labels: Labels) -> None:
        try:
            check_shape(self.project.picture(image).size, labels.size_wh)
        except UnreadableImage as error:
            raise Refused(f"its boxes are left out, since in task {image} {error}") from error

    def _is_untouched(self, image: int, annotation: Json) -> bool:
        """An import by askbox 0.2.0 has no checksum, so its time stamps must tell."""
        if annotation["import_id"] or image not in self._originals:
            return is_untouched_import(annotation)
        created, saved = (
            datetime.fromisoformat(annotation[f"{k}_at"]) for k in ("created", "updated")
        )
        is_ours = all(str(each.get("id")).startswith("imported-") for each in annotation["result"])
        is_unsaved = not annotation["lead_time"] and saved - created < timedelta(seconds=1)
        return is_ours and is_unsaved and annotation["ground_truth"]


def imported_boxes(project: Project, images: Collection[int]) -> dict[int, tuple[Box, ...]]:
    """The predicted boxes that came with a dataset, for those of the images that have any."""
    listing = project.studio.call("GET", f"projects/{project.id}/model-versions/", extended=True)
    if not any(each["model_version"] == IMPORTED_VERSION for each in listing["static"]):
        return {}
    reader = replace(project.tasks.reader, lost=set())  # no answer uses these names
    return {
        image: boxes
        for image in images
        for each in _predictions(project, image)
        if (boxes := predicted_boxes(each, reader))
    }


def _predictions(project: Project, image: int) -> list[Json]:
    listed = project.studio.call("GET", "predictions/", task=image)
    return [each for each in listed if each["model_version"] == IMPORTED_VERSION]
