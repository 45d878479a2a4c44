"""Another model's boxes on a project's images, from a COCO file or from a saved askbox model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from askbox.core.answers import Box, Xyxy
from askbox.core.boxes import LIKELY, distinct
from askbox.core.class_matching import labels_by_name
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.names import some
from askbox.core.progress import Track
from askbox.datasets.finder import ANY_TYPE, Finder, as_path
from askbox.datasets.formats.coco import Coco, Image, checked_coco
from askbox.datasets.items import read_json
from askbox.datasets.source import file_stem, path_in
from askbox.detector.standalone import Detector
from askbox.questions.shapes import cut_to_image

MODEL_IMAGES, FILE_IMAGES = 500, 10_000  # the usual limits
MAX_BOXES = 300  # on one image
NAMED = 8  # classes in a message


@dataclass(frozen=True)
class PoolImages:
    """The project that the boxes are for. The functions raise UnreadableImage."""

    classes: Sequence[str]
    urls: Mapping[int, str]
    wanted: Sequence[int]  # the most wanted first
    read: Callable[[int], bytes]
    size_wh: Callable[[int], tuple[float, float]]


@dataclass
class Predictions:
    boxes: dict[int, tuple[Box, ...]] = field(default_factory=dict)  # of each image that it saw
    notes: list[str] = field(default_factory=list)  # on what was left out, as sentences


def read_predictions(
    source: Path,
    pool: PoolImages,
    track: Track,
    names: Path | None = None,
    min_score: float | None = None,
    limit: int | None = None,
) -> Predictions:
    """`source` is a model's folder or a COCO file. `names` goes with a bare list of results."""
    if not 0 <= (min_score or 0) <= 1:
        raise AskboxError("The least score must be a number from 0 to 1.")
    if limit is not None and limit < 1:
        raise AskboxError("The limit must be at least 1 image.")
    if not source.is_dir():
        coco = _read_results(source, names)
        least = LIKELY if min_score is None else min_score
        found = _from_file(source, coco, pool, least, limit or FILE_IMAGES, track)
    elif names:
        raise AskboxError("--names goes with a list of COCO results, and not with a model.")
    else:
        found = _from_model(source, pool, min_score, limit or MODEL_IMAGES, track)
    if not any(found.boxes.values()):
        problem = f"{source} has no box to offer on the project's images."
        raise AskboxError(" ".join([problem, *found.notes]))
    return found


def _from_model(
    folder: Path, pool: PoolImages, min_score: float | None, limit: int, track: Track
) -> Predictions:
    detector, found = Detector.load(folder), _Collector(pool, limit)
    labels = found.match(folder, detector.classes)
    for image in track(found.first(pool.wanted), "Detecting"):
        try:
            picture = detector.picture(pool.read(image))
        except UnreadableImage as error:
            found.left_out[f"images, as {error}"] += 1
            continue
        detected = (each for each in detector.detect(picture, min_score) if each.label in labels)
        found.add(image, [(e.xyxy, labels[e.label], e.score) for e in detected], picture.size)
    return found.done()


def _read_results(path: Path, names: Path | None) -> Coco:
    content = read_json(path)
    if not isinstance(content, list):
        if names:
            raise AskboxError(f"{path} is no bare list of results. Leave out --names.")
        return checked_coco(content, str(path))
    if names is None:
        raise AskboxError(
            f"{path} is a bare list of results, whose numbers name no files or classes. "
            "Add --names with the COCO file that lists its images and categories."
        )
    if not isinstance(listed := read_json(names), dict):
        raise AskboxError(f"{names} is not a COCO file with images and categories.")
    return checked_coco({**listed, "annotations": content}, f"{path} with {names}")


def _from_file(
    path: Path, coco: Coco, pool: PoolImages, min_score: float, limit: int, track: Track
) -> Predictions:
    found, names = _Collector(pool, limit), {each.id: each.name for each in coco.categories}
    labels = found.match(path, [*dict.fromkeys(names[a.category_id] for a in coco.annotations)])
    by_image = defaultdict[int | str, list[tuple[Xyxy, int, float]]](list)
    for each in coco.annotations:
        score, name = 1.0 if each.score is None else each.score, names[each.category_id]
        if not 0 <= score <= 1:
            raise AskboxError(f"{path} has a score of {score:g}. Scores must be from 0 to 1.")
        if score < min_score:
            found.left_out[f"boxes with a score under {min_score:g}"] += 1
        elif name in labels and not each.iscrowd:
            by_image[each.image_id].append((each.xyxy, labels[name], score))
    listed = _listed_images(coco.images, pool.urls)
    matched = {each.id for each in listed.values()}
    if strays := [each.file_name for each in coco.images if each.id not in matched]:
        found.left_out[f"listed images that fit no single task, such as {strays[0]}"] = len(strays)
    for image in track(found.first([i for i in pool.wanted if i in listed]), "Reading boxes"):
        try:
            size_wh = listed[image].size_wh or pool.size_wh(image)
        except UnreadableImage as error:
            found.left_out[f"images, as {error}"] += 1
            continue
        found.add(image, by_image[listed[image].id], size_wh)
    return found.done()


def _listed_images(images: Sequence[Image], urls: Mapping[int, str]) -> dict[int, Image]:
    """The file's entry for each image, by the end of its path or by its name in an export."""
    by_path = {Path(as_path(each.file_name)): each for each in images}
    exported = {path.stem: each for path, each in by_path.items()}
    stems = {image: file_stem(image, url) for image, url in urls.items()}
    listed = {
        image: exported[stem] for image, stem in stems.items() if "-" in stem and stem in exported
    }
    paths: dict[int, PurePath] = {i: path for i, url in urls.items() if (path := path_in(url)).name}
    for is_converted in (False, True):  # to another type of file
        taken = {each.id for each in listed.values()}
        finder = Finder(path for path, each in by_path.items() if each.id not in taken)
        wanted = {
            image: path.with_name(path.stem + ANY_TYPE) if is_converted else path
            for image, path in paths.items()
            if image not in listed
        }
        listed |= {
            i: by_path[at] for i, at in finder.assign(wanted).items() if isinstance(at, Path)
        }
    return listed


class _Collector:
    """Gathers the boxes, and counts what is left out."""

    def __init__(self, pool: PoolImages, limit: int) -> None:
        self.pool, self.limit = pool, limit
        self.found, self.left_out = Predictions(), Counter[str]()

    def match(self, source: Path, names: Sequence[str]) -> dict[str, int]:
        labels = labels_by_name(names, self.pool.classes)
        if names and not labels:
            raise AskboxError(
                f"No class of {source} ({some(names, NAMED)}) is named like one of the project's "
                f"({some(self.pool.classes, NAMED)})."
            )
        if unused := [name for name in names if name not in labels]:
            self.found.notes.append(
                f"Left out the classes that the project lacks: {some(unused, NAMED)}."
            )
        matched = set(labels.values())
        if lacking := [name for i, name in enumerate(self.pool.classes) if i not in matched]:
            self.found.notes.append(f"It has no boxes of: {some(lacking, NAMED)}.")
        return labels

    def first(self, images: Sequence[int]) -> Sequence[int]:
        if len(images) > self.limit:
            self.left_out[f"images past the --limit of {self.limit}"] = len(images) - self.limit
        return images[: self.limit]

    def add(
        self, image: int, boxes: Iterable[tuple[Xyxy, int, float]], size_wh: tuple[float, float]
    ) -> None:
        """The boxes are in pixels, each with its label and score."""
        (width, height), kept = size_wh, []
        for (x0, y0, x1, y1), label, score in sorted(boxes, key=lambda box: -box[2])[:MAX_BOXES]:
            try:
                inside = cut_to_image((x0 / width, y0 / height, x1 / width, y1 / height), size_wh)
                kept.append(Box(inside, label, score))
            except ValueError as error:
                self.left_out[f"boxes, each of which {error}"] += 1
        self.found.boxes[image] = distinct(kept)

    def done(self) -> Predictions:
        self.found.notes += [f"Left out {count} {what}." for what, count in self.left_out.items()]
        return self.found
