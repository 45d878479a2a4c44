"""A folder of images as a Label Studio project. The images stay where they are."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.images import content_digest, decode, read_image_file
from askbox.core.progress import Track
from askbox.label_config.user_config import new_config, with_classes
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.links import make_link

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif")  # for browsers
UNSHOWABLE = (".tif", ".tiff", ".heic", ".heif")
IMPORT_BATCH = 1000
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


def image_files(folder: Path) -> list[Path]:
    """Relative paths, from subfolders too. Hidden files are left out."""
    if not folder.is_dir():
        raise AskboxError(f"{folder} is not a folder.")
    found = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    files = sorted(
        path
        for path in found
        if path.suffix.lower() in SUFFIXES + UNSHOWABLE
        and not any(part.startswith(".") for part in path.parts)
    )
    if not any(path.suffix.lower() in SUFFIXES for path in files):
        raise AskboxError(f"{folder} holds no images ({', '.join(SUFFIXES)}).")
    return files


def link_to(folder: Path, served: Path) -> Path:
    """Where the folder appears among Label Studio's files; it exists once the project does."""
    return served / content_digest(os.fsencode(folder.resolve()))[:12]


def open_project(
    studio: Studio, environment: Environment, folder: Path, link: Path, classes: Sequence[str]
) -> Project:
    """The folder's project, made on first use. Classes that it lacks are added."""
    make_link(link, folder)
    for number, _ in studio.project_configs():
        storages = studio.call("GET", "storages/localfiles/", project=number)
        if any(Path(storage["path"]).name == link.name for storage in storages):
            project = Project(studio, number, environment)
            if added := new_classes(classes, project.interface.titles):
                project.update(label_config=with_classes(project.fields["label_config"], added))
            return project

    if not classes:
        raise AskboxError(NO_CLASSES)
    title = f"{folder.resolve().name[:40]} (askbox)".encode(errors="replace").decode()
    number = studio.call(
        "POST", "projects/", {"title": title, "label_config": new_config(classes)}
    )["id"]
    # Label Studio serves only files under a registered storage. We import the tasks ourselves.
    studio.call(
        "POST",
        "storages/localfiles/",
        {"project": number, "path": str(link), "title": "askbox images", "use_blob_urls": True},
    )
    return Project(studio, number, environment)


def check_image(folder: Path, path: Path) -> None:
    """Raises UnreadableImage unless both an annotator and askbox can see it."""
    if path.suffix.lower() in UNSHOWABLE:
        raise UnreadableImage("browsers cannot show this format")
    if re.search(r"[\ud800-\udfff]", str(path)):
        raise UnreadableImage("its name is not UTF-8, so Label Studio cannot serve it")
    decode(read_image_file(folder / path))


def import_new(
    project: Project, link: Path, files: Sequence[Path], track: Track
) -> dict[Path, str]:
    """Adds a task for each image that has none. Returns the files that were skipped, and why."""
    project.sync()
    present = set(project.tasks.urls.values())
    urls = {
        path: f"/data/local-files/?d={quote(os.fsencode(f'{link.name}/{path.as_posix()}'))}"
        for path in files
    }
    tasks, skipped = [], {}
    for path in track([path for path in files if urls[path] not in present], "Checking images"):
        try:
            check_image(link, path)
            tasks.append({project.interface.image_key: urls[path]})
        except UnreadableImage as error:
            skipped[path] = str(error)
    if not tasks and not present:
        raise AskboxError(f"None of the images in {link.resolve()} can be read.")
    for start in range(0, len(tasks), IMPORT_BATCH):
        project.studio.call(
            "POST", f"projects/{project.id}/import", tasks[start : start + IMPORT_BATCH]
        )
    project.reload()
    return skipped
