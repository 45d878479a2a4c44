"""A folder of images as a Label Studio project. The images stay where they are."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from askbox.core.depth import DisplayRange
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import (
    choose_display_range,
    content_digest,
    decode,
    has_more_pages,
    read_image_file,
)
from askbox.core.progress import Track
from askbox.core.videos import is_video
from askbox.datasets.finder import IMAGE_SUFFIXES
from askbox.datasets.reading import NAMED_FILES, TEXT_SUFFIXES
from askbox.label_config.marker import image_fingerprint, image_url, imported_digest
from askbox.label_config.user_config import new_config, with_classes
from askbox.label_config.work_config import with_value
from askbox.ml_backend.service.folder_record import FileRecord, FolderRecord, moves, scan
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.sync import sync
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.links import is_link, make_link
from askbox.questions.results import Json

LOCAL_FILES = "data/local-files/?d="
STORAGE_TITLE = "askbox images"
NOT_UTF8 = re.compile(r"[\ud800-\udfff]")
NO_CLASSES = "Name the classes to find, as in --labels cat,dog."
SEPARATORS = r"[,;\r\n\uff0c\uff1b\u3001\u060c]"  # with those of CJK and Arabic keyboards


def class_names(typed: str) -> list[str]:
    """From a list that was typed, or pasted from a file."""
    names = re.split(SEPARATORS, unicodedata.normalize("NFC", typed).replace("\N{BOM}", ""))
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


def new_classes(typed: Sequence[str], present: Sequence[str]) -> list[str]:
    """A name that differs from a class only in letter case is that class, unless both are typed."""
    retyped = {name.casefold() for name in present if name not in typed}
    return [name for name in typed if name not in present and name.casefold() not in retyped]


@dataclass
class FolderChanges:
    """What one start found, by path in the folder."""

    moved: dict[str, str] = field(default_factory=dict)  # their tasks followed them
    missing: list[str] = field(default_factory=list)  # they have a task, and no file
    deleted: list[str] = field(default_factory=list)  # someone deleted their tasks
    stacks: list[str] = field(default_factory=list)  # new TIFF files with several pages
    skipped: dict[str, str] = field(default_factory=dict)  # with the reason


def visible_files(folder: Path) -> list[Path]:
    """Relative paths, from subfolders too. Hidden files and linked subfolders are left out."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.parts))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_media(path: Path) -> bool:
    return is_image(path) or is_video(path)


def media_files(folder: Path) -> list[Path]:
    """The folder's images and videos."""
    if not folder.is_dir():
        raise AskboxError(f"{folder} is not a folder.")
    if not (files := list(filter(is_media, visible_files(folder)))):
        problem = f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}) and no videos."
        raise AskboxError(" ".join([problem, *passed_over(folder)]))
    return files


def passed_over(folder: Path) -> list[str]:
    """A sentence for each type of file that is no text, and that askbox does not read."""
    kinds = defaultdict(list)
    for path in visible_files(folder):
        if not is_media(path) and path.suffix.lower() not in TEXT_SUFFIXES:
            kinds[path.suffix.lower() or "other"].append(path.as_posix())
    return [f"Passed over {counted(names, f'{kind} file')}" for kind, names in kinds.items()]


def counted(names: Sequence[str], noun: str) -> str:
    """As in "2 files: a.jpg, b.jpg."."""
    more = f" and {len(names) - NAMED_FILES} more" if len(names) > NAMED_FILES else ""
    return f"{len(names)} {noun}{'s' * (len(names) > 1)}: {', '.join(names[:NAMED_FILES])}{more}."


def link_to(folder: Path, served: Path) -> Path:
    """Where a new project's folder appears among Label Studio's files."""
    return served / content_digest(os.fsencode(folder.resolve()))[:12]


def linked_projects(studio: Studio) -> dict[str, int]:
    """The projects that `askbox up` made, by the name of their link."""
    return {
        Path(storage["path"]).name: number
        for number, _ in studio.project_configs()
        for storage in studio.call("GET", "storages/localfiles/", project=number)
        if storage["title"] == STORAGE_TITLE or is_link(Path(storage["path"]))
    }


def open_project(
    studio: Studio,
    environment: Environment,
    folder: Path,
    link: Path,
    classes: Sequence[str],
    name: str = "",
) -> Project:
    """The link's project, made on first use. Classes that it lacks are added.

    A new project is called by `name`, or else after the folder.
    """
    number = linked_projects(studio).get(link.name)
    if number is None and not classes:
        raise AskboxError(NO_CLASSES)
    make_link(link, folder)
    if number is not None:
        project = Project(studio, number, environment)
        if added := new_classes(classes, project.interface.titles):
            project.update(label_config=with_classes(project.fields["label_config"], added))
        return project

    title = f"{(name or folder.resolve().name)[:40]} (askbox)".encode(errors="replace").decode()
    created = studio.call(
        "POST", "projects/", {"title": title, "label_config": new_config(classes)}
    )
    serve_folder(studio, created["id"], link, STORAGE_TITLE)
    return Project(studio, created["id"], environment)


def serve_folder(studio: Studio, project_id: int, folder: Path, title: str) -> None:
    """Label Studio serves only files under a registered storage. We import the tasks ourselves."""
    storages = studio.call("GET", "storages/localfiles/", project=project_id)
    if all(Path(each["path"]) != folder for each in storages):
        storage = {"path": str(folder), "title": title, "use_blob_urls": True}
        studio.call("POST", "storages/localfiles/", {"project": project_id, **storage})


def check_image(folder: Path, path: Path, display_range: DisplayRange | None = None) -> bytes:
    """The file's content. Raises UnreadableImage unless an annotator and askbox can both see it."""
    if NOT_UTF8.search(str(path)):
        raise UnreadableImage("its name is not UTF-8, so Label Studio cannot serve it")
    decode(content := read_image_file(folder / path), to_8_bits=display_range)
    return content


def tasks_by_path(project: Project, link: Path) -> dict[str, list[Json]]:
    """The project's tasks that show a file of the folder. No image is fetched."""
    sync(project.studio, project.id, project.ledger)
    tasks = defaultdict(list)
    for task in project.ledger.tasks(project.id):
        url = image_url(task["data"], project.interface.image_key) or ""
        name, _, path = unquote(url.partition(LOCAL_FILES)[2]).partition("/")
        if name == link.name:
            tasks[path].append(task)
    return dict(tasks)


def record_of(project: Project, link: Path, paths: Collection[str]) -> FolderRecord:
    """Where there is none, it is made from the digests that the ledger has for these paths."""
    if record := FolderRecord.load(link, project.fields["created_at"]):
        return record
    read = project.ledger.digests()
    digests = {path: read.get(image_fingerprint(address_of(project, link, path))) for path in paths}
    files = {path: FileRecord(digest) for path, digest in digests.items() if digest}
    return FolderRecord(project=project.fields["created_at"], files=files)


def import_new(
    project: Project, link: Path, files: Sequence[Path], track: Track, restore: bool = False
) -> FolderChanges:
    """Brings the tasks into line with the folder: a moved file keeps its task, a new one gets one.

    A file whose task was deleted gets none, unless `restore`.
    """
    tasks, names = tasks_by_path(project, link), [f.as_posix() for f in files if is_image(f)]
    servable = [name for name in names if not NOT_UTF8.search(name)]
    record = record_of(project, link, {*tasks, *servable})
    found = scan(link, track(servable, "Reading images"), record.files)
    now = {name: each.digest for name, each in found.items()}
    before = {name: each.digest for name, each in record.files.items()}
    deleted = record.deleted | {before[name] for name in before.keys() - tasks.keys()}
    record.deleted = set() if restore else deleted

    changes, key = FolderChanges(moves(before, now, tasks)), project.interface.image_key
    for old, new in track(list(changes.moved.items()), "Following moved images"):
        for task in tasks[old]:
            data = with_value(task["data"], key, address_of(project, link, new))
            project.studio.call("PATCH", f"tasks/{task['id']}/", {"data": data})
    taken = {changes.moved.get(name, name) for name in tasks}
    changes.missing = sorted(name for name in taken if not (link / name).exists())

    uploaded = set(filter(None, (imported_digest(t) for t in project.ledger.tasks(project.id))))
    untasked = [name for name in names if name not in taken and now.get(name) not in uploaded]
    changes.deleted = [name for name in untasked if now.get(name) in record.deleted]
    wanted = [name for name in untasked if now.get(name) not in record.deleted]
    added = _add_tasks(project, link, wanted, changes, track)
    if changes.skipped and not (added or changes.deleted or project.ledger.task_ids(project.id)):
        raise AskboxError(f"None of the images in {link.resolve()} can be read.")

    gone = {n: record.files[n]._replace(is_missing=True) for n in taken & record.files.keys()}
    record.files = gone | {name: found[name] for name in found.keys() & {*taken, *added}}
    record.save(link)
    addresses = {address_of(project, link, name): now[name] for name in record.files.keys() & now}
    project.add_digests({image_fingerprint(url): digest for url, digest in addresses.items()})
    project.sync()
    project.reread([i for i in project.unreadable() if project.tasks.urls[i] in addresses])
    project.reload()
    return changes


def _add_tasks(
    project: Project, link: Path, names: Sequence[str], changes: FolderChanges, track: Track
) -> list[str]:
    """Returns the files that got a task. What is wrong with any file is noted in `changes`."""
    if not project.display_range:
        project.adopt_display_range(
            choose_display_range(lambda name: read_image_file(link / name), names)
        )
    added = []
    for name in track(names, "Checking images"):
        try:
            if has_more_pages(check_image(link, Path(name), project.display_range)):
                changes.stacks.append(name)
            added.append(name)
        except UnreadableImage as error:
            changes.skipped[name] = str(error)
    key = project.interface.image_key
    bodies = ({"data": {key: address_of(project, link, name)}} for name in added)
    project.studio.import_tasks(project.id, bodies)
    return added


def address_of(project: Project, link: Path, path: str) -> str:
    return project.studio.address(LOCAL_FILES + quote(f"{link.name}/{path}"))
