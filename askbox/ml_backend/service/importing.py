"""Adding a dataset to a project: its new images as tasks, and its boxes to those already there."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from askbox.core.answers import Box
from askbox.core.boxes import in_fractions
from askbox.core.depth import DisplayRange, is_deep
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import choose_display_range, content_digest, has_more_pages, read_image_file
from askbox.core.progress import Track
from askbox.datasets.finder import folded
from askbox.datasets.items import Dataset, Item
from askbox.datasets.pictures import check_shape, portable
from askbox.label_config.interface import data_keys, parse
from askbox.label_config.marker import KEY, TASK_FORMAT
from askbox.label_config.user_config import with_classes
from askbox.ml_backend.service.imported_labels import ExistingImages, Labels, Refused
from askbox.ml_backend.service.project import Project

BATCH_FILES, BATCH_BYTES = 50, 100_000_000  # held in memory, and then sent


@dataclass(frozen=True)
class Imported:
    images: int  # new to the project
    boxes: int  # on those
    unlabelled: int  # of the images; they became ordinary tasks
    present: int  # images that the project already had, and that got no second task
    new_classes: list[str]
    problems: dict[str, str]  # by file name
    updated: int = 0  # of the present images; they got new or corrected boxes or predictions
    predicted: int = 0  # of the unlabelled images; they have a model's boxes, to be checked


@dataclass(frozen=True)
class _Upload:
    name: str
    content: bytes
    digest: str  # of the original file
    labels: Labels


@dataclass
class _Notes:
    """What to tell the user about files."""

    problems: dict[str, str]
    names: Counter[str] = field(default_factory=Counter)

    def add(self, item: Item, problem: str) -> None:
        """A file goes by its name, or by its path if others share the name."""
        name = item.file.name if self.names[item.file.name] == 1 else str(item.file)
        self.problems[name] = "; ".join(filter(None, [self.problems.get(name), problem]))


def import_dataset(project: Project, dataset: Dataset, track: Track) -> Imported:
    with project.lock("import"):
        project.reload()
        needed = data_keys(parse(project.fields["label_config"]))
        if others := needed - {project.interface.image_key}:
            raise AskboxError(
                f"The tasks of project {project.id} also need {', '.join(sorted(others))}, "
                "which a dataset does not hold."
            )
        project.sync(thorough=True)
        classes, new_classes = _labels(project, dataset)
        existing, counts = ExistingImages(project, track), Counter[str]()
        notes = _Notes(dict(dataset.problems), Counter(item.file.name for item in dataset.items))
        items = _distinct(project, dataset, notes, track)
        batch: list[_Upload] = []
        for digest, item in track(list(items.items()), "Importing images"):
            try:
                upload = _prepare(item, digest, classes, project.display_range, notes)
                if (image := existing.find(digest, content_digest(upload.content))) is not None:
                    counts["present"] += 1
                    counts["updated"] += existing.update(image, upload.labels)
                    continue
            except UnreadableImage as error:
                notes.add(item, f"skipped: {error}")
                continue
            except Refused as error:
                notes.add(item, str(error))
                continue
            boxes, predicted = upload.labels.boxes, bool(upload.labels.predicted)
            counts.update(images=1, boxes=len(boxes or ()), bare=boxes is None, predicted=predicted)
            batch.append(upload)
            if len(batch) == BATCH_FILES or sum(len(each.content) for each in batch) > BATCH_BYTES:
                _send(project, batch)
                batch = []
        _send(project, batch)
        if counts["updated"]:
            project.sync()  # which records the files that the new boxes belong to
    return Imported(
        images=counts["images"],
        boxes=counts["boxes"],
        unlabelled=int(counts["bare"]),
        present=counts["present"],
        new_classes=new_classes,
        problems=notes.problems,
        updated=counts["updated"],
        predicted=int(counts["predicted"]),
    )


def _labels(project: Project, dataset: Dataset) -> tuple[dict[str, int], list[str]]:
    """Each name's label, and the classes that had to be added for that."""
    boxes = (box for item in dataset.items for box in (*(item.boxes or ()), *item.predicted))
    names = dict.fromkeys(box[0] for box in boxes)
    interface = project.interface
    titles = list(interface.titles)
    spellings = [*enumerate(interface.classes), *enumerate(titles)]
    labels, cases = {}, Counter(map(folded, {name.strip() for name in names}))
    for name in names:
        if not name.strip():
            raise AskboxError("The dataset has a class with no name.")
        alike = {label for label, each in spellings if each == name.strip()}
        if not alike and cases[folded(name)] == 1:  # a dataset may tell A from a
            alike = {label for label, each in spellings if folded(each) == folded(name)}
        if len(alike) > 1:
            choices = " or ".join(repr(titles[label]) for label in sorted(alike))
            raise AskboxError(f"The dataset's class {name!r} could be {choices}. Rename it.")
        if not alike:
            spellings.append((len(titles), name.strip()))
            titles.append(name.strip())
        labels[name] = alike.pop() if alike else len(titles) - 1
    if added := titles[len(interface.titles) :]:
        with project.lock("state"):
            project.update(label_config=with_classes(project.fields["label_config"], added))
        project.sync()  # so that the dataset's boxes count as made with these classes
    return labels, added


def _distinct(project: Project, dataset: Dataset, notes: _Notes, track: Track) -> dict[str, Item]:
    """One item for each file content, by digest. The project gets its display range from them."""
    twins, deep = defaultdict(list), []
    for item in track(dataset.items, "Reading images"):
        try:
            content = read_image_file(item.file)
        except UnreadableImage as error:
            notes.add(item, f"skipped: {error}")
            continue
        twins[content_digest(content)].append(item)
        deep += [item.file] if is_deep(content) else []
    if not project.display_range:
        project.adopt_display_range(choose_display_range(read_image_file, deep))
    items = {}
    for digest, alike in twins.items():
        kept = items[digest] = max(alike, key=lambda each: (bool(each.boxes), each.boxes == []))
        for item in (each for each in alike if each is not kept):
            notes.add(item, f"skipped with its labels: it is the same file as {kept.file.name}")
    return items


def _prepare(
    item: Item,
    digest: str,
    classes: Mapping[str, int],
    display_range: DisplayRange | None,
    notes: _Notes,
) -> _Upload:
    original = read_image_file(item.file)
    content, suffix, size_wh = portable(original, display_range=display_range)
    try:
        check_shape(size_wh, item.size_wh or size_wh)
    except UnreadableImage:  # some tools label the stored pixels and ignore their EXIF turn
        content, suffix, size_wh = portable(original, turn=False, display_range=display_range)
        check_shape(size_wh, item.size_wh or size_wh)
    frame = (1.0, 1.0) if item.in_fractions else item.size_wh or size_wh
    given = [(name, xyxy, 1.0) for name, xyxy in item.boxes or ()] or item.predicted
    boxes = [
        Box(inside, classes[name], score)
        for name, xyxy, score in given
        if (inside := in_fractions(xyxy, frame))
    ]
    if len(boxes) < len(given):
        notes.add(item, "a box with no area inside the image is left out")
    if has_more_pages(original):
        notes.add(item, "only its first page is used")
    if item.boxes is None:
        labels = Labels(size_wh, None, boxes)
    else:
        labels = Labels(size_wh, boxes if boxes or not given else None, [])
    name = item.file.stem.encode(errors="replace").decode()[:60] + suffix
    return _Upload(name, content, digest, labels)


def _send(project: Project, batch: list[_Upload]) -> None:
    """The files first; then each task appears together with its boxes."""
    interface, tasks = project.interface, []
    addresses = project.studio.upload(project.id, [(each.name, each.content) for each in batch])
    for upload, address in zip(batch, addresses, strict=True):
        annotation, prediction = (
            upload.labels.annotation(interface),
            upload.labels.prediction(interface),
        )
        mark = {"format": TASK_FORMAT, "imported": upload.digest}
        tasks.append(
            {
                "data": {interface.image_key: address, KEY: mark},
                # In an import of tasks, Label Studio takes the import_id from the id.
                "annotations": [{**annotation, "id": annotation["import_id"]}]
                if annotation
                else [],
                "predictions": [prediction] if prediction else [],
            }
        )
    project.studio.import_tasks(project.id, tasks)
