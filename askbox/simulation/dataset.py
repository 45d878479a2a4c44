"""A COCO-format dataset as ground truth and as a source of images."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from askbox.core.answers import Box
from askbox.core.boxes import in_fractions
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import content_digest
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.datasets.formats.coco import read_coco

HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class Split:
    classes: list[str]
    category_ids: list[int]
    files: dict[int, Path]
    sizes_wh: dict[int, tuple[float, float]]
    objects: dict[int, list[Box]]
    ignored: dict[int, list[Box]]  # iscrowd: neither labelled nor scored
    _digests: dict[Path, str] = field(default_factory=dict)  # copies of a split share it

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a COCO file whose images are in `images/` beside it, or else right beside it."""
        coco = read_coco(path)
        folder = path.parent / "images" if (path.parent / "images").is_dir() else path.parent
        categories = sorted(coco.categories, key=lambda category: category.id)
        labels = {category.id: label for label, category in enumerate(categories)}
        images = {image.id: image for image in coco.images if isinstance(image.id, int)}
        sizes_wh = {i: image.size_wh for i, image in images.items() if image.size_wh}
        if len(sizes_wh) < len(coco.images):
            raise AskboxError(f"Each image in {path} needs a whole number as its id, and a size.")
        split = cls(
            [category.name for category in categories],
            [category.id for category in categories],
            {i: folder / image.file_name.replace("\\", "/") for i, image in images.items()},
            sizes_wh,
            {i: [] for i in images},
            {i: [] for i in images},
        )
        for each in coco.annotations:
            image = int(each.image_id)
            if xyxy := in_fractions(each.xyxy, split.sizes_wh[image]):
                group = split.ignored if each.iscrowd else split.objects
                group[image].append(Box(xyxy, labels[each.category_id]))
        return split

    def part(self, images: Iterable[int]) -> Self:
        files = {image: self.files[image] for image in sorted(images)}
        return replace(
            self,
            files=files,
            objects={image: self.objects[image] for image in files},
            ignored={image: self.ignored[image] for image in files},
        )

    def only(self, name: str) -> Self:
        """The same images as a single-class task."""
        spellings = [each.strip().casefold() for each in self.classes]
        if name not in self.classes and name.strip().casefold() not in spellings:
            raise AskboxError(f"There is no class {name!r}, only {', '.join(self.classes)}.")
        label = (
            self.classes.index(name)
            if name in self.classes
            else spellings.index(name.strip().casefold())
        )
        objects, ignored = (
            {i: [Box(box.xyxy, 0) for box in boxes if box.label == label] for i, boxes in group}
            for group in (self.objects.items(), self.ignored.items())
        )
        return replace(
            self,
            classes=[self.classes[label]],
            category_ids=[self.category_ids[label]],
            objects=objects,
            ignored=ignored,
        )

    def check_files(self, track: Track) -> None:
        """A missing image would make the figures wrong, so it stops a run before it starts."""
        for image in track(list(self.files), "Reading images"):
            self.read(image)

    def read(self, image: int) -> bytes:
        try:
            content = self.files[image].read_bytes()
        except OSError as error:
            raise UnreadableImage(f"{self.files[image]}: {error.strerror}") from error
        self._digests[self.files[image]] = content_digest(content)
        return content

    def digest(self, image: int) -> str | None:
        return self._digests.get(self.files[image])


class SplitImages:
    """The images of a pool and of its test split as one ImageSource.

    The two may use the same ids, so the test images get new ones that the loop never sees.
    """

    def __init__(self, pool: Split, test: Split) -> None:
        first = max(pool.files) + 1
        self.test_ids = {image: first + place for place, image in enumerate(test.files)}
        self._origins = {image: (pool, image) for image in pool.files}
        self._origins |= {new: (test, image) for image, new in self.test_ids.items()}

    def read(self, image: int) -> bytes:
        split, own = self._origins[image]
        return split.read(own)

    def digest(self, image: int) -> str | None:
        split, own = self._origins[image]
        return split.digest(own)


def load_dataset(path: Path, hold_out: bool, only: str | None) -> tuple[Split, Split]:
    """The pool and the images to score on: test.json, or else a fixed part of the pool."""
    if path.is_dir():
        found = {file.name.lower(): file for file in path.iterdir()}
        pool_path = found.get("pool.json") or found.get("annotations.json")
        if pool_path is None:
            raise AskboxError(f"{path} holds neither pool.json nor annotations.json.")
        test_path = None if hold_out else found.get("test.json")
    else:
        pool_path, test_path = path, None
    pool = Split.load(pool_path)
    if test_path:
        test = Split.load(test_path)
        if (test.classes, test.category_ids) != (pool.classes, pool.category_ids):
            raise AskboxError(f"{test_path} and {pool_path} list different categories.")
        if shared := set(test.files.values()) & set(pool.files.values()):
            raise AskboxError(f"{min(shared)} is in the test split and in the pool.")
    else:
        order = shuffled(pool.files)
        count = round(HELD_OUT_SHARE * len(order))
        pool, test = pool.part(order[count:]), pool.part(order[:count])
    if only is not None:
        pool, test = pool.only(only), test.only(only)
    for name, split in (("pool", pool), ("test split", test)):
        if not any(split.objects.values()):
            raise AskboxError(f"The {name} of {path} holds no object.")
    return pool, test
