"""Reading the boxes that a project starts warm from, and keeping a copy of them in its ledger."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from askbox.core.answers import Box
from askbox.label_config.reading import AnnotationReader
from askbox.label_config.state import State
from askbox.label_config.tasks import ProjectTasks
from askbox.ml_backend.service.ledger import Ledger
from askbox.ml_backend.studio.client import Studio
from askbox.questions.results import Json
from askbox.questions.shapes import read_boxes

GIVEN, KNOWN_CLASSES = "warm_start", "known_classes"  # the ledger's notes


class NotedBoxes(BaseModel):
    version: str = ""  # of the predictions that they copy
    classes: Sequence[str] = ()
    boxes: Mapping[int, tuple[Box, ...]] = {}

    @classmethod
    def of(cls, ledger: Ledger, note: str) -> NotedBoxes:
        return cls.model_validate(ledger.note(note, {}))

    def save(self, ledger: Ledger, note: str) -> None:
        ledger.set_note(note, self.model_dump(mode="json"))


class WarmBoxes:
    """An admin's warm start, from the user's project's predictions, or else the known classes."""

    def __init__(self, studio: Studio, project_id: int) -> None:
        self.studio, self.project_id, self._given = studio, project_id, NotedBoxes()

    def of(
        self, state: State, tasks: ProjectTasks, ledger: Ledger
    ) -> Mapping[int, tuple[Box, ...]]:
        settings, classes = state.settings, tasks.reader.classes.keys
        if not settings.may_predraw:
            return {}
        if not state.warm_start:
            known = NotedBoxes.of(ledger, KNOWN_CLASSES)
            return known.boxes if settings.uses_known_classes and known.classes == classes else {}
        wanted = state.warm_start, classes
        if (self._given.version, self._given.classes) != wanted:
            self._given = NotedBoxes.of(ledger, GIVEN)
        if (self._given.version, self._given.classes) != wanted:
            boxes = self._fetched(state.warm_start, tasks)
            self._given = NotedBoxes(version=state.warm_start, classes=classes, boxes=boxes)
            self._given.save(ledger, GIVEN)
        return self._given.boxes

    def _fetched(self, version: str, tasks: ProjectTasks) -> dict[int, tuple[Box, ...]]:
        reader = replace(tasks.reader, lost=set())  # no answer uses these names
        return {
            each["task"]: predicted_boxes(each, reader)
            for each in self.studio.call("GET", "predictions/", project=self.project_id)
            if each["model_version"] == version
        }


def predicted_boxes(stored: Json, reader: AnnotationReader) -> tuple[Box, ...]:
    """The boxes of a prediction in the user's project, under today's classes."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):  # someone damaged it
        result = reader.respelled(stored["result"], stored["updated_at"], in_work=False)
        return tuple(
            replace(box, score=float(shape.get("score", 1)))
            for box, shape in read_boxes(result, reader.interface(in_work=False))
            if box.label is not None
        )
    return ()
