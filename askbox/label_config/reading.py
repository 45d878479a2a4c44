"""Reading one annotation, of either project, in terms of today's classes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from askbox.core.answers import Answer, Ask
from askbox.core.names import folded
from askbox.label_config.classes import FOREVER, ClassTable, ProjectClass
from askbox.label_config.import_note import read_import_note
from askbox.label_config.marker import Notes
from askbox.label_config.work_config import work_interface
from askbox.questions.interface import Interface
from askbox.questions.kinds import read_answers
from askbox.questions.pick_class import CLASS
from askbox.questions.reload_guard import generation_of
from askbox.questions.results import Json


def edited_at(annotation: Json, notes: Notes) -> str:
    """When a person last saved it, also where it has moved to another project since."""
    saved = annotation.get("updated_at") or ""
    original = notes.answered_at.get(annotation.get("import_id") or 0)
    if original is None or not saved or not annotation.get("created_at"):
        return saved
    age = datetime.fromisoformat(saved) - datetime.fromisoformat(annotation["created_at"])
    return original if age < timedelta(seconds=1) else saved


def spelled_classes(result: list[Json]) -> Iterator[tuple[Json, str]]:
    """Each result that names classes, with the key of its value that lists them."""
    for item in result:
        value = item.get("value") if isinstance(item, dict) else None
        for key in value if isinstance(value, dict) else ():
            names_classes = key.endswith("labels") or item.get("from_name") == CLASS
            if names_classes and isinstance(item["value"][key], list):
                yield item, key


@dataclass
class AnnotationReader:
    theirs: Interface
    classes: ClassTable
    first_use: dict[int, str] = field(default_factory=dict)  # by label, in the user's project
    lost: set[str] = field(default_factory=set)  # names in answers that are no class now
    renamed: dict[str, int] = field(default_factory=dict)  # labels, by their names in import notes

    @cached_property
    def work(self) -> Interface:
        return work_interface(self.theirs, self.classes.keys, self.classes.generation)

    def interface(self, in_work: bool) -> Interface:
        """The controls for reading a result whose class names have been replaced by keys."""
        return self.work if in_work else replace(self.theirs, labels=self.work.labels)

    def label_of(self, spelling: str, time: str, in_work: bool) -> int | None:
        meant = self.classes.meant_by(spelling, time, in_work)
        return self._labels.get(id(meant))

    def note_uses(self, annotation: Json) -> None:
        """A class that an annotation of the user's project uses was in its config by then."""
        time, note = annotation.get("updated_at") or "", read_import_note(annotation)
        examples = {region: name for name, region in note.examples.items()} if note else {}
        for item, key in spelled_classes(annotation["result"] or []):
            for name in item["value"][key]:
                if (label := self.label_of(name, time, in_work=False)) is not None:
                    self.first_use[label] = min(time, self.first_use.get(label, FOREVER))
                    if examples and (earlier := examples.get(str(item.get("id")))):
                        self.renamed[earlier] = label

    def labels_named(self, names: Iterable[str], time: str) -> set[int]:
        """The classes that an import note's names stand for. Some may have been added since."""
        labels = set[int | None]()
        for name in names:
            if meant := self.classes.meant_by(name, time, is_key=False):
                labels.add(self._labels.get(id(meant)))
            else:
                labels.add(self.renamed.get(name, self._folded.get(folded(name))))
        return {label for label in labels if label is not None}

    def respelled(self, result: list[Json], time: str, in_work: bool) -> list[Json]:
        """With each class under its key, and without the shapes of classes that were removed."""
        changed, void = {}, set[object]()
        for item, key in spelled_classes(result):
            names = []
            for name in item["value"][key]:
                meant = self.classes.meant_by(name, time, in_work)
                if id(meant) in self._labels:
                    names.append(self.classes.current[self._labels[id(meant)]].keys[0])
                elif meant not in self.classes.removed:
                    names.append(f"{name} (gone)" if name in self.classes.keys else name)
                    is_title = name in self.theirs.titles
                    if meant or (
                        item.get("from_name") == self.theirs.label_control and not is_title
                    ):
                        self.lost.add(meant.names[0] if meant else str(name))
            if item["value"][key] and not names:
                void.add(item.get("id", id(item)))
            changed[id(item)] = {**item, "value": {**item["value"], key: names}}
        kept = (item for item in result if not void or item.get("id", id(item)) not in void)
        return [changed.get(id(item), item) for item in kept]

    def read(
        self, annotation: Json, ask: Ask, time: str, in_work: bool
    ) -> tuple[list[Answer | None], str | None]:
        """An answer or None for each of the ask's parts, and what is wrong with the annotation."""
        try:
            result = self.respelled(annotation["result"] or [], time, in_work)
            answers = read_answers(result, ask, self.interface(in_work))
        except ValueError as error:
            return [None] * len(ask.parts), str(error)
        except (AttributeError, KeyError, TypeError) as error:
            return [None] * len(ask.parts), f"the annotation cannot be read ({error!r})"
        seconds = annotation.get("lead_time") or 0
        answers = [
            each
            and replace(
                each,
                seconds=seconds / len(answers) if 0 < seconds < math.inf else None,
                is_ground_truth=bool(annotation.get("ground_truth")),
                unknown=()
                if ask.kind.is_question
                else self._unknown(each, annotation, time, in_work),
            )
            for each in answers
        ]
        if not any(answers):
            return answers, "the annotation does not answer the question"
        return answers, None

    def _unknown(
        self, answer: Answer, annotation: Json, time: str, in_work: bool
    ) -> tuple[int, ...]:
        """The classes that the annotator could not choose, or that nobody looked for."""
        used = {each.label for each in answer.boxes} | {each.label for each in answer.clicks}
        if not in_work and (note := read_import_note(annotation)):
            known = used | self.labels_named(note.looked_for, time)
            return tuple(label for label in self._labels.values() if label not in known)
        # Moving a box in an old annotation is no search for a class that was added since.
        made = time if in_work else annotation.get("created_at") or time
        from_editor = in_work and annotation.get("lead_time")
        generation = generation_of(annotation["result"] or []) if from_editor else math.inf

        def is_unknown(label: int, each: ProjectClass) -> bool:
            was_added = bool(each.absent) and not each.absent[0][0]
            if not in_work and was_added and self.first_use.get(label, FOREVER) <= made:
                return False
            return each.was_absent(made) or generation < each.generation

        listed = enumerate(self.classes.current)
        return tuple(
            label for label, each in listed if label not in used and is_unknown(label, each)
        )

    @cached_property
    def _folded(self) -> dict[str, int]:
        spelled = enumerate((each.title, *each.names) for each in self.classes.current)
        return {folded(name): label for label, names in spelled for name in names}

    @cached_property
    def _labels(self) -> dict[int, int]:
        return {id(each): label for label, each in enumerate(self.classes.current)}
