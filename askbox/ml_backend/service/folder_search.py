"""Finding the project of a folder or of videos, also after they have been moved or renamed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.logs import project_log
from askbox.core.progress import Track
from askbox.ml_backend.service.folder import (
    is_media,
    link_to,
    linked_projects,
    record_of,
    tasks_by_path,
    visible_files,
)
from askbox.ml_backend.service.folder_record import VideoRecord, scan
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import Studio, StudioError

NEW = "new"  # in place of a project's number


@dataclass(frozen=True)
class Orphan:
    """A project whose images are no longer where they were."""

    number: int
    place: Path  # where they were
    digests: Mapping[str, str | None]  # by path in the folder; None where it is not known


def find_link(
    studio: Studio,
    environment: Environment,
    folder: Path,
    files: Sequence[Path],
    served: Path,
    chosen: str | None,
    track: Track,
) -> Path:
    """The link of the folder's project, or an unused one. `chosen` is a number, or NEW."""
    links = _links(studio, served)
    own = next((n for n, link in links.items() if link.resolve() == folder.resolve()), None)
    number = own if chosen in (None, NEW) else int(chosen or 0)
    if own is not None and number != own:
        raise AskboxError(f"{folder} belongs to project {own}. Leave out --project.")
    is_unknown = number is None and chosen is None
    if is_unknown and (orphans := list(_orphans(studio, environment, links))):
        names = [path.as_posix() for path in files]
        scanned = scan(folder, track(names, "Recognising the folder"), {})
        number = recognised(orphans, {n: each.digest for n, each in scanned.items()}, folder)
    return _link_of(number, links, link_to(folder, served))


def find_link_of_videos(
    studio: Studio, videos: Sequence[Path], served: Path, chosen: str | None, track: Track
) -> Path:
    """The link of the project that holds any of these videos, or an unused one."""
    links = _links(studio, served)
    number = None if chosen in (None, NEW) else int(chosen or 0)
    if chosen is None:
        created = {n: studio.project(n)["created_at"] for n in links}
        records = {n: r for n in links if (r := VideoRecord.load(links[n], created[n]))}
        known = {name: file for each in records.values() for name, file in each.files.items()}
        found = scan(served, track(list(map(str, videos)), "Recognising videos"), known)
        digests = {each.digest for each in found.values()}
        holders = sorted(n for n, each in records.items() if digests & each.videos.keys())
        if len(holders) > 1:
            raise AskboxError(
                f"Projects {' and '.join(map(str, holders))} hold these videos. "
                f"Add --project {holders[0]} to resume that project, or --project {NEW}."
            )
        number = next(iter(holders), None)
    return _link_of(number, links, link_to(videos[0], served))


def _links(studio: Studio, served: Path) -> dict[int, Path]:
    return {number: served / name for name, number in linked_projects(studio).items()}


def _link_of(number: int | None, links: Mapping[int, Path], first: Path) -> Path:
    """The project's link, or a new one. A project that has moved away may still have `first`."""
    if number is not None:
        if number not in links:
            raise AskboxError(f"Project {number} was not made by `askbox up`.")
        return links[number]
    free = (first.with_name(f"{first.name}-{n}") if n else first for n in count())
    return next(link for link in free if link not in links.values())


def recognised(orphans: Collection[Orphan], digests: Mapping[str, str], folder: Path) -> int | None:
    """The project whose folder this is, by the files' digests. Raises where that is unclear.

    It is clear if the folder holds most of one project's images, and none of another's.
    """
    contents, clues, sure = set(digests.values()), {}, None
    for orphan in orphans:
        known = {digest for digest in orphan.digests.values() if digest}
        namesakes = sum(path in digests for path, digest in orphan.digests.items() if not digest)
        whose = f"project {orphan.number}, which was at {orphan.place}"
        if shared := len(known & contents):
            clues[orphan.number] = f"{shared} of the {len(known)} images of {whose}"
            sure = orphan.number if 2 * shared > len(known) else sure
        elif namesakes and not known:
            clues[orphan.number] = f"{namesakes} files named like those of {whose}"
    if not clues or list(clues) == [sure]:
        return sure
    raise AskboxError(
        f"{folder} holds {', and '.join(clues.values())}. "
        f"Add --project {sure or min(clues)} to resume that project, or --project {NEW}."
    )


def _orphans(
    studio: Studio, environment: Environment, links: Mapping[int, Path]
) -> Iterator[Orphan]:
    for number, link in links.items():
        try:
            if orphan := _orphan(Project(studio, number, environment), link):
                yield orphan
        except StudioError:
            raise
        except AskboxError as error:  # which must not keep every other folder from starting
            project_log(number).warning("cannot tell whether this is its folder: %s", error)


def _orphan(project: Project, link: Path) -> Orphan | None:
    """None while most of the project's files are still where they were, under any names."""
    tasks = tasks_by_path(project, link)
    videos = VideoRecord.load(link, project.fields["created_at"])
    filmed = videos.files if videos else {}
    files = record_of(project, link, tasks).files | filmed
    gone = {path for path, each in files.items() if each.is_missing}
    digests = {
        path: files[path].digest if path in files else None for path in {*tasks, *filmed} - gone
    }
    names = {path.as_posix() for path in visible_files(link) if is_media(path)}
    there = scan(link, {*names, *filmed}, files)
    contents = {each.digest for each in there.values()}
    stayed = sum(
        digest in contents if digest else path in there for path, digest in digests.items()
    )
    return None if 2 * stayed > len(digests) else Orphan(project.id, link.resolve(), digests)
