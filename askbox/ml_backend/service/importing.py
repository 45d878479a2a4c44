"""Adding a dataset to a project: its new images as tasks, and its boxes to those already there."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from askbox.core.answers import Box
from askbox.core.depth import DisplayRange, is_deep
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import choose_display_range, content_digest, has_more_pages, read_image_file
from askbox.core.names import folded
from askbox.core.progress import Track
from askbox.datasets.items import INCOMPLETE, Dataset, Item
from askbox.datasets.pictures import check_shape, portable
from askbox.label_config.classes import FOREVER
from askbox.label_config.import_note import ImportNote
from askbox.label_config.interface import data_keys, parse
from askbox.label_config.marker import KEY, TASK_FORMAT
from askbox.label_config.user_config import with_classes
from askbox.ml_backend.service.imported_labels import ExistingImages, Labels, Refused
from askbox.ml_backend.service.project import Project
from askbox.questions.shapes import cut_to_image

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
    kept: int = 0  # of the updated images; they keep boxes of other classes from an earlier import
    partial: int = 0  # imported images of the whole project in which some class was not looked for
    unknown_classes: list[str] = field(default_factory=list)  # those classes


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
        note_for, all_classes = _import_notes(project, classes), {*project.interface.classes}
        for digest, item in track(list(items.items()), "Importing images"):
            try:
                note = note_for(None if item.classes is None else tuple(item.classes))
                upload = _prepare(item, digest, classes, note, project.display_range, notes)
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
            counts["partial"] += boxes is not None and not note.looked_for >= all_classes
            batch.append(upload)
            if len(batch) == BATCH_FILES or sum(len(each.content) for each in batch) > BATCH_BYTES:
                _send(project, batch)
                batch = []
        _send(project, batch)
        if counts["updated"] or counts["partial"]:
            project.sync()  # which also records the files that the new boxes belong to
    imported = {answer.image for answer in project.tasks.answers if answer.is_imported}
    unknown = [each for image in imported if (each := project.tasks.labels[image].unknown)]
    return Imported(
        images=counts["images"],
        boxes=counts["boxes"],
        unlabelled=int(counts["bare"]),
        present=counts["present"],
        new_classes=new_classes,
        problems=notes.problems,
        updated=counts["updated"],
        predicted=int(counts["predicted"]),
        kept=existing.kept,
        partial=len(unknown),
        unknown_classes=[project.interface.titles[i] for i in sorted(set[int]().union(*unknown))],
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


def _import_notes(
    project: Project, labels: Mapping[str, int]
) -> Callable[[Sequence[str] | None], ImportNote]:
    """A function that gives the note for a class list of the dataset, or for the lack of one.

    A listed class that has no box is not added to the project, since a COCO file may list 80 and
    use 2. The note names it all the same, so it counts as looked for if it is added later.
    """
    classes, reader = project.interface.classes, project.tasks.reader

    def spelled(name: str) -> str:
        meant = {labels[name]} if name in labels else reader.labels_named([name.strip()], FOREVER)
        return classes[meant.pop()] if meant else name.strip().encode(errors="replace").decode()

    @cache
    def note_for(listed: Sequence[str] | None) -> ImportNote:
        names = sorted({*map(spelled, labels if listed is None else listed)})
        return ImportNote(datasets=[names], assumed=classes if listed is None else [])

    return note_for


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
    note: ImportNote,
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
    width, height = (1.0, 1.0) if item.in_fractions else item.size_wh or size_wh
    boxes, faults = [], []
    for name, (x0, y0, x1, y1), score in item.unfinished().predicted:
        try:
            inside = cut_to_image((x0 / width, y0 / height, x1 / width, y1 / height), size_wh)
            boxes.append(Box(inside, classes[name], score))
        except ValueError as error:
            faults.append(f"a box of {name!r} {error}")
    if faults:
        notes.add(item, f"{faults[0]}, {INCOMPLETE}")
    if has_more_pages(original):
        notes.add(item, "only its first page is used")
    if item.boxes is None or faults:
        labels = Labels(size_wh, None, boxes, note, item.is_unfinished or bool(faults))
    else:
        labels = Labels(size_wh, boxes, [], note, undrawn={boxes[i] for i in item.undrawn})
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
