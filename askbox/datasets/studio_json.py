"""JSON files that Label Studio exported, as the source of a dataset."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, model_validator

from askbox.core.errors import AskboxError
from askbox.core.images import choose_display_range
from askbox.core.settings import Settings
from askbox.datasets.folder_images import FolderImages
from askbox.datasets.inferred_interface import inferred_interface, refuse_lists, results_of
from askbox.datasets.items import read_json, read_text, validated
from askbox.datasets.source import Category, Source
from askbox.label_config.classes import ClassTable, checked_categories
from askbox.label_config.copies import copy_id, is_untouched_copy
from askbox.label_config.interface import Element, control_names, parse, read_interface
from askbox.label_config.legacy import own_config
from askbox.label_config.marker import (
    SHARED_FORMAT,
    image_fingerprint,
    image_url,
    imported_digest,
    read_marker,
    read_notes,
)
from askbox.label_config.pool import GROUP_KEY, Contents
from askbox.label_config.task_reading import read_tasks
from askbox.questions.boxes import BOX
from askbox.questions.interface import Interface
from askbox.questions.results import Json
from askbox.selectors.state import LoopState

HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can spell one, and no file can hold it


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
    created_at: str | None = None
    updated_at: str | None = None
    lead_time: float | None = None
    import_id: int | None = None
    checksum: int = 0  # of the result as it was written, before the defaults above were added

    @model_validator(mode="before")
    @classmethod
    def _with_checksum(cls, given: Any) -> Any:
        is_marked = isinstance(given, dict) and isinstance(given.get("import_id"), int)
        return {**given, "checksum": copy_id(given.get("result") or [])} if is_marked else given


class _Task(BaseModel):
    id: int | None = None
    data: dict[str, Any]
    meta: dict[str, Any] | None = None
    created_at: str | None = None
    updated_at: str | None = None
    annotations: list[_Annotation] = Field(
        [], validation_alias=AliasChoices("annotations", "completions")
    )


def read_export_files(
    paths: Sequence[Path], images: Path | None = None, config: Path | None = None
) -> Source:
    """The export of a project, of its work project, or both."""
    name, tasks = " and ".join(map(str, paths)), [task for path in paths for task in _tasks(path)]
    if len({task["id"] for task in tasks}) < len(tasks):
        raise AskboxError(f"{name} give two tasks the same id. Give one file for each project.")
    tables = (read_notes(task).classes for task in reversed(tasks) if read_marker(task["data"]))
    known = next(filter(None, tables), ClassTable())
    latest = max((each["updated_at"] or "" for t in tasks for each in t["annotations"]), default="")
    if config:
        root = _config(config, name, tasks)
        interface, classes = read_interface(root), known.following(root, latest)
    else:
        interface = inferred_interface(name, tasks, known)
        classes = known.extended(interface.classes[len(known.current) :], latest)
    urls = (image_url(task["data"], interface.image_key) or "" for task in tasks)
    if broken := next(filter(HALF_CHARACTER.search, (*interface.classes, *urls)), None):
        raise AskboxError(f"{name} has half of a Unicode character in {broken[:200]!a}.")
    tasks = _with_sources(tasks, interface)
    read = read_tasks(tasks, interface, classes, _contents(tasks, interface))
    if not read.urls:
        refuse_lists(name, tasks)
        raise AskboxError(f"No task in {name} has an image under {interface.image_key!r}.")
    is_inline = all(url.lower().startswith("data:") for url in read.urls.values())
    originals = {t["id"]: d for t in tasks if t["id"] in read.urls and (d := imported_digest(t))}
    files = (
        FolderImages(images, read.urls, originals, read.pool.digests)
        if images or is_inline
        else None
    )
    display_range = next(
        filter(None, (task.notes.display_range for task in read.work.values())), None
    )
    if files and not display_range:
        display_range = choose_display_range(files.read, sorted(read.urls))
    return Source(
        "a JSON file",
        LoopState(
            classes.keys, sorted(read.urls), read.answers, Settings(), groups=read.pool.groups
        ),
        [Category(*each) for each in checked_categories(classes)],
        read.urls,
        read.problems,
        files,
        read.sizes_wh,
        display_range=display_range,
    )


def _config(path: Path, name: str, tasks: Sequence[Json]) -> Element:
    root = own_config(parse(read_text(path)))
    if BOX in control_names(root):
        raise AskboxError(f"{path} is a work project's config. Give your own project's.")
    used = {item["from_name"] for item in results_of(tasks) if "rectangle" in item["type"]}
    if (used := used - {BOX}) and not used & control_names(root):
        raise AskboxError(
            f"The boxes in {name} come from the tag {min(used)!r}, "
            f"but {path} calls its tag {read_interface(root).box_control!r}."
        )
    return root


def _with_sources(tasks: list[Json], interface: Interface) -> list[Json]:
    """The tasks, and stand-ins for the user's tasks that work tasks refer to and no file holds.

    The Export button leaves out the tasks that have no annotation, such as clicked images.
    """
    markers = {task["id"]: read_marker(task["data"]) for task in tasks}
    work = {i: each for i, each in markers.items() if each and each.format != SHARED_FORMAT}
    theirs = {task["id"]: task for task in tasks if task["id"] not in work}
    exported_after = max((task["updated_at"] or "" for task in theirs.values()), default="")
    sources: dict[int, Json] = {}
    for task in (each for each in tasks if each["id"] in work):
        marker, notes = work[task["id"]], read_notes(task)
        # A missing copy has been deleted only if the user's file is the newer one.
        if notes.copied and notes.copied.until > exported_after:
            task["meta"] = notes.model_copy(update={"copied": None}).stored()
        shown = None if marker.kind.is_question else image_url(task["data"], interface.image_key)
        for part in marker.tiles or [marker]:
            if part.source_task not in markers and (address := part.address or shown):
                data = sources.setdefault(part.source_task, {})
                data[interface.image_key] = address
                if part.source_task == marker.source_task and GROUP_KEY in task["data"]:
                    data[GROUP_KEY] = task["data"][GROUP_KEY]
    added = ({"id": i, "data": data, "annotations": []} for i, data in sorted(sources.items()))
    return [*tasks, *added]


def _contents(tasks: list[Json], interface: Interface) -> Contents:
    """The file that each image's latest work task showed, unless a person annotated it too."""
    shown = {}
    for task in tasks:
        if (marker := read_marker(task["data"])) and task["annotations"]:
            for part in (each for each in marker.tiles or [marker] if each.digest):
                shown[part.source_task] = part.digest
    digests = {}
    for task in (each for each in tasks if each["id"] in shown):
        url, digest = image_url(task["data"], interface.image_key), shown[task["id"]]
        if url and digest and all(map(is_untouched_copy, task["annotations"])):
            digests[image_fingerprint(url)] = digest
    return Contents(digests)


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
