"""A project's classes over time, so that answers outlast renames, additions and removals.

Times are Label Studio's own time stamps, which sort as text.
"""

from collections.abc import Iterable, Sequence
from itertools import count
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
    renamed_at: str | None = None  # set while the rename is only askbox's guess

    def was_absent(self, time: str) -> bool:
        return any((not after or after < time) and time <= until for after, until in self.absent)

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class ClassTable(BaseModel, frozen=True):
    current: tuple[ProjectClass, ...] = ()  # in the config's order, so that the index is the label
    missing: tuple[ProjectClass, ...] = ()  # gone from the config; the admin has not said why
    removed: tuple[ProjectClass, ...] = ()  # the admin has said that their answers are void

    @property
    def keys(self) -> list[str]:
        return [each.keys[0] for each in self.current]

    @property
    def categories(self) -> list[tuple[int, str]]:
        """Each class's id and title, by label."""
        return [(each.id, each.title) for each in self.current]

    def meant_by(self, spelling: str, time: str, is_key: bool) -> ProjectClass | None:
        """The class that a key or a name stood for at that time."""

        def spellings(each: ProjectClass) -> tuple[str, ...]:
            return each.keys if is_key else each.names

        everything = (*self.current, *self.missing, *self.removed)
        return min(
            (each for each in everything if spelling in spellings(each)),
            key=lambda each: (each.was_absent(time), spellings(each)[0] != spelling),
            default=None,
        )

    def following(self, config: Element, now: str) -> "ClassTable":
        """The table for this config of the user's. `now` is the time of the latest answer so far.

        A label that has changed only its name, in the same place, counts as renamed.
        """
        listed, everything = _listed(config), [*self.current, *self.missing, *self.removed]
        found: dict[int, ProjectClass] = {}  # by label

        def claim(label: int, matches: Iterable[ProjectClass]) -> None:
            free = (each for each in matches if each not in found.values())
            if label not in found and (first := next(free, None)):
                found[label] = first

        for label, (new, _) in enumerate(listed):
            claim(label, (each for each in everything if each.names[0] == new.names[0]))
        for label, (new, has_id) in enumerate(listed):
            claim(label, (each for each in self.current if new.names[0] in each.names))
            claim(label, (each for each in self.current if has_id and each.id == new.id))
        certain = set(found)
        if len(listed) == len(self.current):
            for label, ((new, _), before) in enumerate(zip(listed, self.current, strict=True)):
                claim(label, [before] if before.colour == new.colour else [])

        keys = {key for each in everything for key in each.keys}
        ids = {each.id for each in everything} | {new.id for new, has_id in listed if has_id}
        current = []
        for label, (new, has_id) in enumerate(listed):
            if (old := found.get(label)) is None:
                numbered = (f"{new.keys[0]} ({number})" for number in count(2))
                key = next(k for k in numbered if k not in keys) if new.keys[0] in keys else None
                number = new.id if has_id or not everything else min({*range(len(ids) + 1)} - ids)
                absent = (("", now),) if everything and now else ()
                new = new.changed(keys=(key or new.keys[0],), id=number, absent=absent)
                keys.add(new.keys[0])
                ids.add(number)
            else:
                is_renamed = new.names[0] != old.names[0]
                guessed_at = None if label in certain else now
                new = new.changed(
                    keys=old.keys,
                    names=tuple(dict.fromkeys(new.names + old.names)),
                    id=new.id if has_id else old.id,
                    absent=tuple((a, now if b == FOREVER else b) for a, b in old.absent),
                    renamed_at=guessed_at if is_renamed else old.renamed_at,
                )
            current.append(new)
        gone = [each for each in self.current if each not in found.values()]
        return ClassTable(
            current=tuple(current),
            missing=(
                *(each for each in self.missing if each not in found.values()),
                *(each.changed(absent=(*each.absent, (now, FOREVER))) for each in gone),
            ),
            removed=tuple(each for each in self.removed if each not in found.values()),
        )

    def extended(self, names: Sequence[str], now: str) -> "ClassTable":
        """With more classes at the end, which came by `now` at the latest."""
        first = 1 + max((each.id for each in self.current), default=-1)
        absent = (("", now),) if self.current and now else ()
        added = (
            ProjectClass(keys=(name,), names=(name,), title=name, id=number, absent=absent)
            for number, name in enumerate(names, first)
        )
        return self.model_copy(update={"current": (*self.current, *added)})

    def renamed(self, old: str, new: str) -> "ClassTable":
        """With the admin's word that the class `old` is now called `new`."""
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
            both = [
                (max(a, c), min(b, d))
                for a, b in source.absent
                for c, d in target.absent
                if max(a, c) < min(b, d)
            ]
            merged = merged.changed(
                keys=target.keys + source.keys,
                names=tuple(dict.fromkeys(target.names + source.names)),
                absent=tuple(both),
            )
        return ClassTable(
            current=tuple(merged if each == target else each for each in self.current),
            missing=tuple(each for each in self.missing if each != source),
            removed=tuple(each for each in self.removed if each != source),
        )

    def without(self, old: str) -> "ClassTable":
        """With the admin's word that the class `old` is gone, and was not renamed."""
        if self._named(old, self.current):
            raise AskboxError(
                f"{old!r} is still a class. Take it out of the labeling config first."
            )
        current, number = list(self.current), 1 + max(each.id for each in self.current)
        gone = self._named(old, (*self.missing, *self.removed))
        for label, each in enumerate(current):
            if gone is None and each.renamed_at is not None and each.names[1] == old:
                since = each.renamed_at
                gone = each.changed(names=each.names[1:], title=old, absent=((since, FOREVER),))
                fresh = {"names": each.names[:1], "absent": (("", since),), "renamed_at": None}
                current[label] = each.changed(**fresh)
        if gone is None and any(old in each.names for each in current):
            raise AskboxError(f"{old!r} was renamed, and its answers belong to the new name now.")
        gone = gone or ProjectClass(keys=(), names=(old,), title=old, id=number)
        return ClassTable(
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


def _listed(config: Element) -> list[tuple[ProjectClass, bool]]:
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
