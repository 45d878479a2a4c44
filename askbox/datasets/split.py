"""Dividing images into a training side and a validation side, so that none ever changes sides.

A hash of its group's name, or else of its file, gives an image its side. Only images that were
labelled before it can overrule that, so a larger project repeats the split of a smaller one. A
record keeps each decision through later edits and deletions.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Self

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from askbox.core.answers import Xyxy
from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.core.files import write_atomically
from askbox.core.groups import cut, cuts_of
from askbox.datasets.near_copies import ThumbnailIndex, shared_objects
from askbox.datasets.source import Side

SPLIT_FORMAT = 1


@dataclass(frozen=True)
class Candidate:
    """An image that an export would write."""

    key: str  # the digest of its file, which exact copies share
    group: str | None
    thumbnail: bytes
    objects: Sequence[Xyxy]
    is_drawn: bool  # it is completely labelled, and a person drew every box


class Placement(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    side: Side
    thumbnail: bytes  # with the rest, so that a near-copy follows it even after its deletion
    objects: Sequence[Xyxy] = ()
    is_drawn: bool = True

    @classmethod
    def of(cls, image: Candidate, side: Side) -> Self:
        return cls(
            side=side, thumbnail=image.thumbnail, objects=image.objects, is_drawn=image.is_drawn
        )


class SplitRecord(BaseModel):
    format: int = SPLIT_FORMAT
    share: float  # of the validation side
    images: dict[str, Placement] = {}  # by key
    groups: dict[str, Side] = {}
    cuts: dict[str, list[int]] = {}  # by group: the images that begin its later stretches

    def grouped(self, groups: Mapping[int, str], images: Collection[int]) -> dict[int, str]:
        """The groups to keep together, by image. `images` are all, the unlabelled ones too.

        A project that is one group, such as one video, would have no validation side. So that
        group is cut into stretches of consecutive images, which count as groups from then on.
        """
        for name, starts in cuts_of(groups, images).items():
            if name not in self.groups:
                self.cuts.setdefault(name, starts)
        return cut(groups, self.cuts)

    def assign(self, candidates: Sequence[Candidate]) -> list[Side | None]:
        """Each one's side, or None if it must stay out. Give them in the order of their labelling.

        An image stays out if it has ties to both sides, or if it belongs to the validation side
        and is not drawn.
        """
        self._place_named_groups(candidates)
        for each in (each for each in candidates if each.key in self.images):
            self.images[each.key] = Placement.of(each, self.images[each.key].side)
        thumbnails = {each.key: each.thumbnail for each in candidates}
        thumbnails |= {key: each.thumbnail for key, each in self.images.items()}
        keys, index = list(thumbnails), ThumbnailIndex(list(thumbnails.values()))
        filled = {self._written_side(each) for each in candidates if each.objects}
        for each in candidates:
            if each.key not in self.images:
                near = (keys[place] for place in index.near(each.thumbnail))
                alike = [self.images[key] for key in near if key in self.images]
                self._place(each, {copy.side for copy in _near_copies(each, alike)}, filled)
            elif each.group is not None:
                self.groups.setdefault(each.group, self.images[each.key].side)
            filled.add(self._written_side(each) if each.objects else None)
        return [self._written_side(each) for each in candidates]

    def _place(self, image: Candidate, ties: set[Side], filled: set[Side | None]) -> None:
        """`ties` are the sides of its near-copies, and `filled` the sides that hold boxes."""
        if image.group is not None:
            if image.group not in self.groups:
                self.groups[image.group] = self._free_side(image, filled)
            ties = {*ties, self.groups[image.group]}
        if len(ties) <= 1:
            (side,) = ties or {self._free_side(image, filled)}
            self.images[image.key] = Placement.of(image, side)

    def _place_named_groups(self, candidates: Sequence[Candidate]) -> None:
        """A group that is named after its images got sides trains, if any of them has trained."""
        for side in (Side.TRAIN, Side.VAL):
            for each in candidates:
                placed = self.images.get(each.key)
                if each.group is not None and placed and placed.side is side:
                    self.groups.setdefault(each.group, side)

    def _written_side(self, image: Candidate) -> Side | None:
        if (placed := self.images.get(image.key)) is None:
            return None
        is_apart = image.group is not None and self.groups[image.group] is not placed.side
        return None if is_apart or (placed.side is Side.VAL and not image.is_drawn) else placed.side

    def _free_side(self, image: Candidate, filled: set[Side | None]) -> Side:
        """The side of an image or a group with no ties. First, each side gets something to hold."""
        if Side.TRAIN not in filled:
            return Side.TRAIN
        is_first_group = image.group is not None and Side.VAL not in self.groups.values()
        if Side.VAL not in filled and (is_first_group or (image.is_drawn and image.objects)):
            return Side.VAL
        name = image.key if image.group is None else image.group
        draw = int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) / 2**64
        return Side.VAL if draw < self.share else Side.TRAIN


def _near_copies(image: Candidate, alike: Sequence[Placement]) -> Iterator[Placement]:
    """Of the images that look like this one, those that also have its objects.

    All images of a fixed camera look alike. An image that is not drawn may lack some boxes.
    """
    shared = shared_objects(image.objects, [each.objects for each in alike])
    for each, count in zip(alike, shared, strict=True):
        fewer, more = sorted((len(image.objects), len(each.objects)))
        if not more or 2 * count > (more if image.is_drawn and each.is_drawn else fewer):
            yield each


@contextmanager
def shared_with_project(record: SplitRecord, folder: Path | None) -> Iterator[None]:
    """Joins an export folder's record with the project's, which all its exports of a share use.

    The export folder's own decisions win. What the block decides is saved for the project.
    """
    if folder is None:
        yield
        return
    path = folder / f"{record.share}.json"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        kept = _read(path) if path.exists() else SplitRecord(share=record.share)
        record.images, record.groups = kept.images | record.images, kept.groups | record.groups
        record.cuts = kept.cuts | record.cuts
        yield
        if (len(record.images), len(record.groups)) != (len(kept.images), len(kept.groups)):
            kept.images, kept.groups = record.images | kept.images, record.groups | kept.groups
            kept.cuts = record.cuts | kept.cuts
            write_atomically(path, kept.model_dump_json().encode())


def _read(path: Path) -> SplitRecord:
    try:
        record = SplitRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise AskboxError(
            f"{path} is damaged. Delete it; existing export folders keep their splits."
        ) from error
    if record.format != SPLIT_FORMAT:
        raise from_newer_askbox(f"{path} was written by")
    return record
