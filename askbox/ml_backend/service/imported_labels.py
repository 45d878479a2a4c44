"""A dataset's boxes in the user's project: drawn ones as annotations, a model's as predictions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from askbox.core.answers import Box
from askbox.core.errors import UnreadableImage
from askbox.core.progress import Track
from askbox.datasets.pictures import check_shape
from askbox.label_config.copies import import_id, is_untouched_import
from askbox.label_config.marker import imported_digest
from askbox.ml_backend.service.copying import prediction
from askbox.ml_backend.service.project import Project
from askbox.questions.boxes import rectangle
from askbox.questions.interface import Interface
from askbox.questions.results import Json
from askbox.questions.shapes import read_boxes

IMPORTED_VERSION = "askbox-imported"  # the model version of imported predictions


class Refused(Exception):
    """An image keeps the labels that it has. The message says why."""


@dataclass(frozen=True)
class Labels:
    """What a dataset says of one image."""

    size_wh: tuple[int, int]
    boxes: Sequence[Box] | None  # None for an image that is not labelled
    predicted: Sequence[Box]

    def annotation(self, interface: Interface) -> Json | None:
        if self.boxes is None:
            return None
        size = {"original_width": self.size_wh[0], "original_height": self.size_wh[1]}
        result = [
            {key: value for key, value in item.items() if key != "score"} | size
            for index, box in enumerate(self.boxes)
            for item in rectangle(box, f"imported-{index}", interface)
        ]
        return {"result": result, "import_id": import_id(result), "ground_truth": False}

    def prediction(self, interface: Interface) -> Json | None:
        return prediction(self.predicted, IMPORTED_VERSION, interface) if self.predicted else None


class ExistingImages:
    """The images that a synced project has, by content. Those never read before are fetched."""

    def __init__(self, project: Project, track: Track) -> None:
        self.project, pool = project, project.tasks.pool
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
        digests = pool.digests | project.reread(track(unread, "Reading the project's images"))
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
        interface, call = self.project.interface, self.project.studio.call
        annotations, answers = self._annotations[image], self._answers[image]
        is_labelled = bool(annotations) or not all(answers)
        if body := labels.annotation(interface):
            if any(_is_same(each, body) for each in annotations):
                return False
            # The last sync may have been long ago.
            earlier = [
                e for e in call("GET", f"tasks/{image}/annotations/") if not e["was_cancelled"]
            ]
            is_untouched = all(self._is_untouched(image, each) for each in earlier)
            is_replaceable = len(earlier) == 1 and is_untouched and len(annotations) <= 1
            if (is_labelled or earlier) and (answers or not is_replaceable):
                raise Refused(f"a person has labelled it (task {image}), so it keeps those labels")
            paths = "annotations", f"tasks/{image}/annotations/"
        elif (body := labels.prediction(interface)) and not is_labelled:
            earlier = _predictions(self.project, image)
            if any(each["result"] == body["result"] for each in earlier):
                return False
            body, paths = {**body, "task": image}, ("predictions", "predictions/")
        else:
            return False
        try:
            check_shape(self.project.picture(image).size, labels.size_wh)
        except UnreadableImage as error:
            raise Refused(f"its boxes are left out, since in task {image} {error}") from error
        if earlier:
            call("PATCH", f"{paths[0]}/{earlier[0]['id']}/", body)
        else:
            call("POST", paths[1], body)
        return True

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


def _is_same(annotation: Json, body: Json) -> bool:
    """Whether it came from the same labels, even if a person has corrected it since."""
    return annotation["import_id"] == body["import_id"] or annotation["result"] == body["result"]


def imported_boxes(project: Project, images: Collection[int]) -> dict[int, tuple[Box, ...]]:
    """The predicted boxes that came with a dataset, for those of the images that have any."""
    listing = project.studio.call("GET", f"projects/{project.id}/model-versions/", extended=True)
    if not any(each["model_version"] == IMPORTED_VERSION for each in listing["static"]):
        return {}
    reader, found = replace(project.tasks.reader, lost=set()), {}  # no answer uses these names
    for image in images:
        for each in _predictions(project, image):
            with suppress(AttributeError, KeyError, TypeError, ValueError):  # someone damaged it
                result = reader.respelled(each["result"], each["updated_at"], in_work=False)
                found[image] = tuple(
                    replace(box, score=float(shape.get("score", 1)))
                    for box, shape in read_boxes(result, reader.interface(in_work=False))
                    if box.label is not None
                )
    return found


def _predictions(project: Project, image: int) -> list[Json]:
    listed = project.studio.call("GET", "predictions/", task=image)
    return [each for each in listed if each["model_version"] == IMPORTED_VERSION]
