"""Adding a dataset to a project, as new tasks with their boxes."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import quote

from askbox.core.answers import Box
from askbox.core.boxes import in_fractions
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import content_digest, read_image_file
from askbox.core.progress import Track
from askbox.datasets.finder import folded
from askbox.datasets.items import Dataset, Item
from askbox.datasets.pictures import check_shape, portable
from askbox.label_config.interface import data_keys, parse
from askbox.label_config.marker import KEY, TASK_FORMAT
from askbox.label_config.user_config import with_classes
from askbox.ml_backend.service.project import Project
from askbox.questions.boxes import rectangle
from askbox.questions.interface import Interface
from askbox.questions.results import Json

BATCH_FILES, BATCH_BYTES = 50, 100_000_000  # in one upload


@dataclass(frozen=True)
class Imported:
    images: int
    boxes: int
    unlabelled: int  # of the images; they became ordinary tasks
    present: int  # images that an earlier import brought
    new_classes: list[str]
    problems: dict[str, str]  # by file name


@dataclass(frozen=True)
class _Upload:
    name: str
    content: bytes
    digest: str  # of the original file
    size_wh: tuple[int, int]
    boxes: list[Box] | None


def import_dataset(project: Project, dataset: Dataset, track: Track) -> Imported:
    with project.lock("import"):
        project.reload()
        needed = data_keys(parse(project.fields["label_config"]))
        if others := needed - {project.interface.image_key}:
            raise AskboxError(
                f"The tasks of project {project.id} also need {', '.join(sorted(others))}, "
                "which a dataset does not hold."
            )
        project.sync()
        labels, new_classes = _labels(project, dataset)
        earlier = [
            (marker.get("imported"), task)
            for task in project.ledger.tasks(project.id)
            if isinstance(marker := task["data"].get(KEY), dict)
        ]
        present = Counter(digest for digest, _ in earlier)
        bare_tasks = {digest: task["id"] for digest, task in earlier if not task["annotations"]}
        problems, counts = dict(dataset.problems), Counter[str]()

        def uploads() -> Iterator[_Upload]:
            for item in track(dataset.items, "Importing images"):
                try:
                    content = read_image_file(item.file)
                    if present[digest := content_digest(content)]:
                        present[digest] -= 1  # a dataset may hold one picture twice
                        counts["present"] += 1
                        if item.boxes and digest in bare_tasks:
                            problems[item.file.name] = (
                                f"to get its boxes, delete its unlabelled task {bare_tasks[digest]}"
                            )
                        continue
                    upload = _prepare(item, content, labels)
                except UnreadableImage as error:
                    problems[item.file.name] = f"skipped: {error}"
                    continue
                if len(upload.boxes or ()) < len(item.boxes or ()):
                    problems[item.file.name] = "a box with no area inside the image is left out"
                counts.update(images=1, boxes=len(upload.boxes or ()), bare=upload.boxes is None)
                yield upload

        batch: list[_Upload] = []
        for upload in uploads():
            batch.append(upload)
            if len(batch) == BATCH_FILES or sum(len(each.content) for each in batch) > BATCH_BYTES:
                _send(project, batch)
                batch = []
        if batch:
            _send(project, batch)
    images, boxes, bare = counts["images"], counts["boxes"], int(counts["bare"])
    return Imported(images, boxes, bare, counts["present"], new_classes, problems)


def _labels(project: Project, dataset: Dataset) -> tuple[dict[str, int], list[str]]:
    """Each name's label, and the classes that had to be added for that."""
    names = dict.fromkeys(name for item in dataset.items for name, _ in item.boxes or ())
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


def _prepare(item: Item, original: bytes, labels: Mapping[str, int]) -> _Upload:
    content, suffix, size_wh = portable(original)
    try:
        check_shape(size_wh, item.size_wh or size_wh)
    except UnreadableImage:  # some tools label the stored pixels and ignore their EXIF turn
        content, suffix, size_wh = portable(original, turn=False)
        check_shape(size_wh, item.size_wh or size_wh)
    frame = (1.0, 1.0) if item.in_fractions else item.size_wh or size_wh
    boxes = [
        Box(xyxy, labels[name])
        for name, given in item.boxes or ()
        if (xyxy := in_fractions(given, frame))
    ]
    is_labelled = boxes or item.boxes == []
    name = item.file.stem.encode(errors="replace").decode()[:60] + suffix
    return _Upload(name, content, content_digest(original), size_wh, boxes if is_labelled else None)


def _send(project: Project, batch: list[_Upload]) -> None:
    """The files first; then each task appears together with its boxes."""
    studio, path = project.studio, f"projects/{project.id}"
    files = {str(place): (each.name, each.content) for place, each in enumerate(batch)}
    reply = studio.call("POST", f"{path}/import", files=files, commit_to_project=False)
    ids = reply["file_upload_ids"]
    listed = studio.call("GET", f"{path}/file-uploads", ids=json.dumps(ids))
    stored = {each["id"]: each["file"] for each in listed}
    tasks = [
        _task(each, f"/data/{quote(stored[number])}", project.interface)
        for each, number in zip(batch, ids, strict=True)
    ]
    studio.call("POST", f"{path}/import", tasks)


def _task(upload: _Upload, url: str, interface: Interface) -> Json:
    size = {"original_width": upload.size_wh[0], "original_height": upload.size_wh[1]}
    result = [
        {key: value for key, value in item.items() if key != "score"} | size
        for index, box in enumerate(upload.boxes or ())
        for item in rectangle(box, f"imported-{index}", interface)
    ]
    return {
        "data": {interface.image_key: url, KEY: {"format": TASK_FORMAT, "imported": upload.digest}},
        "annotations": [] if upload.boxes is None else [{"result": result}],
    }
