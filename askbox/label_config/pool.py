"""The images of the user's project, and finding the one that an answer was given on."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from askbox.core.names import folded
from askbox.label_config.marker import Marker, image_fingerprint
from askbox.questions.results import Json

NO_IMAGE = -1  # no task shows that picture any more
GROUP_KEY = "askbox_group"  # in the data of a user's task


@dataclass(frozen=True)
class Contents:
    """What is known of the files behind the tasks' addresses, as content digests."""

    digests: Mapping[str, str] = field(default_factory=dict)  # as last read, by image_fingerprint
    stamps: Mapping[str, str] = field(default_factory=dict)  # as an annotation arrived, by version
    unreadable: Collection[int] = ()  # images


def version_of(annotation: Json) -> str:
    return f"{annotation['id']} {annotation.get('updated_at')}"


def group_in(data: Json) -> str | None:
    """The group that a task's data names. "Cam 1" is "cam 1", and a spreadsheet's 7.0 is "7"."""
    name = data.get(GROUP_KEY)
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    text = "" if name is None else str(name).encode(errors="replace").decode()
    return folded(text) or None


@dataclass
class Pool:
    """An image's id is that of the first task with its address."""

    contents: Contents
    urls: dict[int, str] = field(default_factory=dict)
    data: dict[int, Json] = field(default_factory=dict)  # of that task
    groups: dict[int, str] = field(default_factory=dict)  # of the images that have one
    by_task: dict[int, int] = field(default_factory=dict)
    unstamped: dict[str, int] = field(default_factory=dict)  # the image, by annotation version
    unchecked: dict[str, tuple[int, str]] = field(default_factory=dict)  # see `had_changed`
    _by_fingerprint: dict[str, int] = field(default_factory=dict)

    def add(self, task: int, url: str, data: Json) -> None:
        image = self.by_task[task] = self._by_fingerprint.setdefault(image_fingerprint(url), task)
        self.urls.setdefault(image, url)
        self.data.setdefault(image, data)
        if group := group_in(data):
            self.groups.setdefault(image, group)

    @cached_property
    def digests(self) -> dict[int, str]:
        """By image, where known."""
        known = self.contents.digests
        return {image: known[key] for key, image in self._by_fingerprint.items() if key in known}

    def stamp_of(self, annotation: Json, image: int) -> str | None:
        """The file's digest when the annotation was first read. If none, it joins `unstamped`."""
        stamp = self.contents.stamps.get(version_of(annotation))
        if stamp is None and not annotation.get("was_cancelled"):
            self.unstamped[version_of(annotation)] = image
        return stamp

    def had_changed(self, annotation: Json, marker: Marker) -> bool:
        """Whether a work task's address showed another file when this annotation arrived.

        Only a stamp from right after the annotation can tell. So one that is lacking is noted
        with the annotation's time, beside the image.
        """
        stamp = self.contents.stamps.get(version_of(annotation))
        if stamp is None and (image := self._by_fingerprint.get(marker.source_image)) is not None:
            self.unchecked[version_of(annotation)] = image, annotation.get("updated_at") or ""
        return stamp not in (None, marker.digest)

    def sources_of(self, marker: Marker) -> list[int]:
        """The images that have the address, or the task, that a task of ours was made from."""
        found = self._by_fingerprint.get(marker.source_image), self.by_task.get(marker.source_task)
        return [image for image in found if image is not None]

    def locate(self, sources: list[int], digest: str | None) -> int:
        """The image with this content: one of the sources if possible, and a readable one."""
        if digest is None:
            return sources[0] if sources else NO_IMAGE
        unreadable = self.contents.unreadable
        own = [image for image in sources if self.digests.get(image) == digest]
        unread = [image for image in sources if image not in self.digests]
        if own and own[0] not in unreadable:
            return own[0]
        candidates = [*own, *unread, *self._by_digest.get(digest, ())]
        return min(candidates, key=lambda image: image in unreadable, default=NO_IMAGE)

    @cached_property
    def _by_digest(self) -> dict[str, list[int]]:
        images = defaultdict(list)
        for image, digest in self.digests.items():
            images[digest].append(image)
        return images
