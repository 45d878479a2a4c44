"""A JSON file that Label Studio exported, as the source of a dataset."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import content_digest, inline_image, read_image_file
from askbox.core.settings import Settings
from askbox.datasets.finder import IMAGE_SUFFIXES, Finder, files_under
from askbox.datasets.items import read_json, read_text, validated
from askbox.datasets.source import Category, Source, path_in
from askbox.label_config.interface import parse, read_interface
from askbox.label_config.own_tasks import KEY, image_url, read_marker
from askbox.label_config.templates import categories
from askbox.label_config.work import read_work
from askbox.questions.clicks import POINT_LABEL
from askbox.questions.interface import Interface
from askbox.questions.pick_class import CLASS
from askbox.questions.results import Json
from askbox.selectors.state import LoopState

BOX, LABEL = "box", "label"  # stand in for the controls of a config that we do not have
CONTROLS = {"rectangle": BOX, "rectanglelabels": LABEL, "labels": LABEL}
OUTLINES = ("polygonlabels", "ellipselabels")
HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can spell one, and no file can hold it
LOOKS_LIKE_IMAGE = re.compile(
    rf"^data:image/|({'|'.join(map(re.escape, IMAGE_SUFFIXES))})($|[?#&])", re.IGNORECASE
)


class _Result(BaseModel, extra="allow"):
    type: str = ""
    from_name: str = ""
    to_name: str = ""
    value: dict[str, Any] = {}
    original_width: float | None = Field(None, allow_inf_nan=False)
    original_height: float | None = Field(None, allow_inf_nan=False)


class _Annotation(BaseModel):
    id: int = 0
    result: list[_Result] | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _Task(BaseModel):
    id: int | None = None
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        [], validation_alias=AliasChoices("annotations", "completions")
    )


class FolderImages:
    """The images of a JSON file's tasks, found in a folder by their addresses."""

    def __init__(self, folder: Path | None, urls: Mapping[int, str]) -> None:
        finder = Finder(files_under(folder, IMAGE_SUFFIXES) if folder else ())
        self.files = finder.assign({path: path for path in map(path_in, urls.values())})
        self.urls, self._digests = urls, dict[int, str]()

    def read(self, image: int) -> bytes:
        if (content := inline_image(self.urls[image])) is None:
            if isinstance(file := self.files[path_in(self.urls[image])], str):
                raise UnreadableImage(file)
            content = read_image_file(file)
        self._digests[image] = content_digest(content)
        return content

    def digest(self, image: int) -> str | None:
        return self._digests.get(image)


def read_export_file(path: Path, images: Path | None = None, config: Path | None = None) -> Source:
    tasks = _tasks(path)
    if config:
        text = read_text(config)
        interface, listed = read_interface(parse(text)), categories(text)
        used = {item["from_name"] for item in _results(tasks) if "rectangle" in item["type"]}
        if used and not used & {tag.get("name") for tag in parse(text).iter("{*}*")}:
            raise AskboxError(
                f"The boxes in {path} come from the tag {min(used)!r}, "
                f"but {config} calls its tag {interface.box_control!r}."
            )
    else:
        interface = _infer_interface(path, tasks)
        listed = list(enumerate(interface.titles))
    urls = (image_url(task["data"], interface.image_key) or "" for task in tasks)
    if broken := next(filter(HALF_CHARACTER.search, (*interface.classes, *urls)), None):
        raise AskboxError(f"{path} has half of a Unicode character in {broken[:200]!a}.")
    work = read_work(tasks, interface)
    if not work.urls:
        _refuse_lists(path, tasks)
        raise AskboxError(f"No task in {path} has an image under {interface.image_key!r}.")
    sizes_wh = {}
    by_task = {task["id"]: task for task in tasks}
    for task, image in work.images.items():
        for item in _results([by_task[task]]):
            is_ours = interface.image in ("", item["to_name"]) or item["to_name"].startswith(KEY)
            if is_ours and item["original_width"] and item["original_height"]:
                sizes_wh[image] = round(item["original_width"]), round(item["original_height"])
    is_inline = all(url.lower().startswith("data:") for url in work.urls.values())
    return Source(
        "a JSON file",
        LoopState(interface.classes, sorted(work.urls), work.answers, Settings()),
        [Category(*each) for each in listed],
        work.urls,
        work.problems,
        FolderImages(images, work.urls) if images or is_inline else None,
        sizes_wh,
    )


def _tasks(path: Path) -> list[Json]:
    content = read_json(path)
    content = [content] if isinstance(content, dict) and "data" in content else content
    if isinstance(content, dict) and "images" in content:
        raise AskboxError(f"{path} is a COCO file. In Label Studio, choose the export type JSON.")
    if isinstance(content, list) and any(
        isinstance(task, dict) and not isinstance(task.get("data"), dict) for task in content
    ):
        raise AskboxError(
            f"{path} looks like JSON-MIN, which lacks skips and question types. "
            "In Label Studio, choose the export type JSON."
        )
    tasks = validated(list[_Task], content, f"{path} is not a Label Studio JSON export")
    if not tasks:
        raise AskboxError(f"{path} holds no task.")
    if any(task.id is None for task in tasks):
        for number, task in enumerate(tasks, start=1):
            task.id = number
    if len({task.id for task in tasks}) < len(tasks):
        raise AskboxError(f"{path} gives two tasks the same id.")
    return sorted((task.model_dump() for task in tasks), key=lambda task: task["id"])


def _results(tasks: Sequence[Json]) -> Iterator[Json]:
    return (item for task in tasks for each in task["annotations"] for item in each["result"] or ())


def _infer_interface(path: Path, tasks: Sequence[Json]) -> Interface:
    """The interface that the results imply. It renames the controls in `tasks` to match."""
    results = list(_results(tasks))
    theirs = [item for item in results if not item["from_name"].startswith(KEY)]
    boxes = [item for item in theirs if _is_rectangle(item)]
    for item in boxes:
        item["from_name"] = CONTROLS[item["type"]]
    boxes = boxes or [item for item in theirs if _is_outline(item)]
    if not boxes:  # otherwise, their points are some other tool's
        for item in (each for each in theirs if each["type"] == "keypointlabels"):
            item["from_name"] = POINT_LABEL
            item["value"]["labels"] = item["value"].get("keypointlabels")
    if len(targets := {item["to_name"] for item in boxes}) > 1:
        raise AskboxError(f"{path} has boxes on {len(targets)} images of a task. Add --config.")

    found: list[object] = []
    for item in boxes + [each for each in results if each["from_name"] in (POINT_LABEL, CLASS)]:
        for key in ("rectanglelabels", *OUTLINES, "labels", "choices"):
            found += chosen if isinstance(chosen := item["value"].get(key), list) else [chosen]
    for marker in filter(None, (read_marker(task["data"]) for task in tasks)):
        found += [marker.label, *marker.shortlist, *(tile.label for tile in marker.tiles)]
    classes = sorted({n for n in found if isinstance(n, str) and not n.startswith(f"{KEY}_")})
    if not classes:
        raise AskboxError(f"{path} holds no labelled rectangle, polygon or ellipse.")
    key = _image_key(path, tasks, targets)
    labels = tuple({"value": name} for name in classes)
    return Interface(min(targets, default=""), key, BOX, LABEL, labels)


def _is_rectangle(item: Json) -> bool:
    return item["type"] in CONTROLS and (item["type"] != "labels" or "height" in item["value"])


def _is_outline(item: Json) -> bool:
    has_outline = "points" in item["value"] or "radiusX" in item["value"]
    return has_outline and item["type"] in (*OUTLINES, "labels")


def _refuse_lists(path: Path, tasks: Sequence[Json]) -> None:
    for task in tasks:
        for key, value in task["data"].items():
            if isinstance(value, list) and any(LOOKS_LIKE_IMAGE.search(str(v)) for v in value):
                raise AskboxError(
                    f"Task {task['id']} of {path} has a list of images under {key!r}. "
                    "Lists of images are not supported: a task needs one image."
                )


def _image_key(path: Path, tasks: Sequence[Json], tag_names: set[str]) -> str:
    texts = [pair for task in tasks for pair in _texts(task["data"])]
    likely = {key for key, text in texts if LOOKS_LIKE_IMAGE.search(text)}
    if not likely:
        _refuse_lists(path, tasks)
    likely = likely or {key for key, text in texts if re.match(r"/|\w+://", text)}
    likely = likely or {key for key, _ in texts}
    if len(keys := likely & tag_names or likely) != 1:
        among = f"It could be under {' or '.join(sorted(keys))}. " * bool(keys)
        raise AskboxError(f"Cannot tell the image in the tasks of {path}. {among}Add --config.")
    return keys.pop()


def _texts(data: Json) -> Iterator[tuple[str, str]]:
    for key, value in data.items():
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict) and key != KEY:
            yield from ((f"{key}.{k}", v) for k, v in value.items() if isinstance(v, str))
