"""A project's classes over time, so that answers outlast renames, additions and removals.

Times are Label Studio's own time stamps, which sort as text.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Self

from pydantic import BaseModel

from askbox.core.errors import AskboxError
from askbox.label_config.interface import Element, find, read_interface, stored_name

FOREVER = "9999"
Span = tuple[str, str]  # after the first time, up to and including the second


class ProjectClass(BaseModel, frozen=True):
    keys: tuple[
        str, ...
    ]  # as the work project spells it; the first is in use, and outlasts renames
    names: tuple[str, ...]  # as the user's project spells it; the first is in use
    title: str
    id: int  # in exports
    colour: str = ""
    absent: tuple[Span, ...] = ()  # when annotators could not choose it
    generation: int = 0  # of the table that it was last added to
    renamed_at: str | None = None  # set while the rename is only askbox's guess

    def was_absent(self, time: str) -> bool:
        return any((not after or after < time) and time <= until for after, until in self.absent)

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class ClassTable(BaseModel, frozen=True):
    current: tuple[ProjectClass, ...] = ()  # in the config's order, so that the index is the label
    missing: tuple[ProjectClass, ...] = ()  # gone from the config; the admin has not said why
    removed: tuple[ProjectClass, ...] = ()  # the admin has said that their answers are void

    generation: int = 0  # rises with each addition; see questions/reload_guard.py

    @property
    def keys(self) -> list[str]:
        return [each.keys[0] for each in self.current]

    @property
    def _everything(self) -> tuple[ProjectClass, ...]:
        return *self.current, *self.missing, *self.removed

    @property
    def categories(self) -> list[tuple[int, str]]:
        """Each class's id and title, by label."""
        return [(each.id, each.title) for each in self.current]

    def meant_by(self, spelling: str, time: str, is_key: bool) -> ProjectClass | None:
        """The class that a key or a name stood for at that time."""

        def spellings(each: ProjectClass) -> tuple[str, ...]:
            return each.keys if is_key else each.names

        return min(
            (each for each in self._everything if spelling in spellings(each)),
            key=lambda each: (each.was_absent(time), spellings(each)[0] != spelling),
            default=None,
        )

    def following(self, config: Element, now: str) -> ClassTable:
        """The table updated to match the user's config. `now` is the time of the latest answer."""
        listed = _listed(config)
        found, certain = self._matches(listed)
        keys = {key for each in self._everything for key in each.keys}
        ids = {each.id for each in self._everything} | {new.id for new, has_id in listed if has_id}
        current = []
        for label, (new, has_id) in enumerate(listed):
            if old := found.get(label):
                is_renamed = new.names[0] != old.names[0]
                guessed_at = None if label in certain else now
                new = new.changed(
                    keys=old.keys,
                    names=tuple(dict.fromkeys(new.names + old.names)),
                    id=new.id if has_id else old.id,
                    absent=tuple((a, now if b == FOREVER else b) for a, b in old.absent),
                    generation=old.generation if old in self.current else self.generation + 1,
                    renamed_at=guessed_at if is_renamed else old.renamed_at,
                )
            elif self._everything:
                spellings = chain(new.keys, (f"{new.keys[0]} ({number})" for number in count(2)))
                new = new.changed(
                    keys=(next(key for key in spellings if key not in keys),),
                    id=new.id if has_id else next(i for i in count() if i not in ids),
                    absent=(("", now),) if now else (),
                    generation=self.generation + 1,
                )
                keys.add(new.keys[0])
                ids.add(new.id)
            current.append(new)
        gone = [each for each in self.current if each not in found.values()]
        return ClassTable(
            current=tuple(current),
            missing=(
                *(each for each in self.missing if each not in found.values()),
                *(each.changed(absent=(*each.absent, (now, FOREVER))) for each in gone),
            ),
            removed=self.removed,
            generation=max(self.generation, *(each.generation for each in current)),
        )

    def _matches(self, listed: list[_Listed]) -> tuple[dict[int, ProjectClass], set[int]]:
        """The known class behind each of the config's labels, and the labels where that is certain.

        A label that has changed only its name, in the same place, is guessed to be a rename.
        """
        found: dict[int, ProjectClass] = {}

        def claim(label: int, matches: Iterable[ProjectClass]) -> None:
            free = (each for each in matches if each not in found.values())
            if label not in found and (first := next(free, None)):
                found[label] = first

        for label, (new, _) in enumerate(listed):
            claim(label, (c for c in (*self.current, *self.missing) if c.names[0] == new.names[0]))
        for label, (new, has_id) in enumerate(listed):
            claim(label, (each for each in self.current if new.names[0] in each.names))
            claim(label, (each for each in self.current if has_id and each.id == new.id))
        certain = set(found)
        if len(listed) == len(self.current):
            for label, ((new, _), before) in enumerate(zip(listed, self.current, strict=True)):
                claim(label, [before] if before.colour == new.colour else [])
        return found, certain

    def extended(self, names: Sequence[str], now: str) -> ClassTable:
        """The table with `names` appended. Answers up to `now` have not looked for them."""
        first = 1 + max((each.id for each in self.current), default=-1)
        absent = (("", now),) if self.current and now else ()
        added = (
            ProjectClass(keys=(name,), names=(name,), title=name, id=number, absent=absent)
            for number, name in enumerate(names, first)
        )
        return self.model_copy(update={"current": (*self.current, *added)})

    def renamed(self, old: str, new: str) -> ClassTable:
        """The table with the class `old` recorded as renamed to `new`."""
        target = self._named(new, self.current)
        if target is None:
            names = ", ".join(each.title for each in self.current)
            raise AskboxError(f"The labeling config has no class {new!r}, only {names}.")
        if (other := self._named(old, self.current)) and other != target:
            raise AskboxError(
                f"{old!r} is still a class. Take it out of the labeling config first."
            )
        merged = target.changed(names=tuple(dict.fromkeys((*target.names, old))), renamed_at=None)
        if source := self._named(old, (*self.missing, *self.removed)):
            taken = {each.id for each in self.current}
            both = [
                (max(a, c), min(b, d))
                for a, b in source.absent
                for c, d in target.absent
                if max(a, c) < min(b, d)
            ]
            merged = merged.changed(
                keys=target.keys + source.keys,
                names=tuple(dict.fromkeys(target.names + source.names)),
                id=source.id if source.id not in taken else target.id,
                absent=tuple(both),
                generation=source.generation,
            )
        return ClassTable(
            generation=self.generation,
            current=tuple(merged if each == target else each for each in self.current),
            missing=tuple(each for each in self.missing if each != source),
            removed=tuple(each for each in self.removed if each != source),
        )

    def without(self, old: str) -> ClassTable:
        """The table with the class `old` recorded as removed, so that its boxes are dropped."""
        if self._named(old, self.current):
            raise AskboxError(
                f"{old!r} is still a class. Take it out of the labeling config first."
            )
        current = list(self.current)
        gone = self._named(old, (*self.missing, *self.removed))
        for label, each in enumerate(current):
            if gone is None and each.renamed_at is not None and each.names[1] == old:
                since = each.renamed_at
                gone = each.changed(names=each.names[1:], title=old, absent=((since, FOREVER),))
                fresh = {"names": each.names[:1], "absent": (("", since),), "renamed_at": None}
                current[label] = each.changed(**fresh)
        if gone is None and any(old in each.names for each in current):
            raise AskboxError(f"{old!r} was renamed, and its answers belong to the new name now.")
        gone = gone or ProjectClass(
            keys=(),
            names=(old,),
            title=old,
            id=-1,
        )
        return ClassTable(
            generation=self.generation,
            current=tuple(current),
            missing=tuple(each for each in self.missing if each != gone),
            removed=tuple(dict.fromkeys((*self.removed, gone))),
        )

    @staticmethod
    def _named(name: str, among: Sequence[ProjectClass]) -> ProjectClass | None:
        return next((each for each in among if name in (each.names[0], each.title)), None)


def classes_of(config: Element) -> ClassTable:
    """The table of a project that has no history."""
    return ClassTable().following(config, "")


def checked_categories(classes: ClassTable) -> list[tuple[int, str]]:
    """The ids and titles for an export, which needs each id to be a different whole number."""
    ids = [each.id for each in classes.current]
    if min(ids) < 0:
        raise AskboxError("A <Label> has a category that is not a whole number.")
    if len(set(ids)) < len(ids):
        raise AskboxError("Two <Label> tags have the same category. Give each its own.")
    return classes.categories


_Listed = tuple[ProjectClass, bool]


def _listed(config: Element) -> list[_Listed]:
    """The config's classes, and whether each has a `category`.

    The others get the ids of Label Studio's own exports: the free numbers, in alphabetical order.
    """
    tags = find(config, "Label", "Choice")
    given = {stored_name(tag): tag.get("category", "") for tag in tags if tag.get("category")}
    ids = {name: int(text) if text.strip().isdecimal() else -1 for name, text in given.items()}
    taken = set(ids.values())
    free = (number for number in count() if number not in taken)
    ids |= dict(zip(sorted({*map(stored_name, tags)} - given.keys()), free, strict=False))
    interface = read_interface(config)
    return [
        (
            ProjectClass(
                keys=(name,),
                names=(name,),
                title=label["value"],
                id=ids[name],
                colour=label.get("background", ""),
            ),
            name in given,
        )
        for name, label in zip(interface.classes, interface.labels, strict=True)
    ]
