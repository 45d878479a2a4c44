"""Videos as tasks of a project that `askbox up` made: one task a frame, and one group a video.

The frames are files beside Label Studio's database, so the answers outlive the video.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from askbox.core.progress import Track
from askbox.core.videos import UnreadableVideo, frames
from askbox.datasets.frame_sampling import KeptFrames
from askbox.label_config.marker import image_fingerprint
from askbox.label_config.pool import GROUP_KEY
from askbox.ml_backend.service.folder import NOT_UTF8, address_of, serve_folder, tasks_by_path
from askbox.ml_backend.service.folder_record import Video, VideoRecord, scan
from askbox.ml_backend.service.project import Project

USUAL_RATE = 1  # frames a second
MAX_FRAMES = 20_000  # kept from one video
MAX_STEM = 40  # characters
STORAGE_TITLE = "askbox video frames"


@dataclass
class VideoChanges:
    """What one start did with the videos."""

    added: int = 0  # frames that got a task
    near_copies: int = 0
    deleted: int = 0  # frames whose task someone deleted
    problems: dict[Path, str] = field(default_factory=dict)


def empty_folder(link: Path) -> Path:
    """What the link leads to in a project that has videos and no folder."""
    (folder := link.parent.parent / "folders" / link.name).mkdir(parents=True, exist_ok=True)
    return folder


def import_videos(
    project: Project,
    link: Path,
    files: Sequence[Path],
    per_second: float | None,
    track: Track,
    restore: bool = False,
) -> VideoChanges:
    """Gives new frames their tasks. `files` are absolute, or lie in the link's folder.

    A video is known by its content, and is read again only for a higher rate. A frame whose task
    was deleted gets none, unless `restore`.
    """
    created, changes = project.fields["created_at"], VideoChanges()
    record = VideoRecord.load(link, created) or VideoRecord(project=created)
    if not (files or record.videos):
        return changes
    record.per_second = record.per_second if per_second is None else per_second
    rate = USUAL_RATE if record.per_second is None else record.per_second
    store = link.with_name(f"{link.name}-frames")
    names = [file.as_posix() for file in files if rate]
    servable = [name for name in names if not NOT_UTF8.search(name)]
    found = scan(link, track(servable, "Reading videos"), record.files)
    for name in track(names, "Taking frames"):
        path = link.resolve() / name
        if name not in found:
            why = "it cannot be read" if name in servable else "its name is not UTF-8"
            changes.problems[path] = f"skipped: {why}"
            continue
        digest, earlier = found[name].digest, record.files.get(name)
        # A recording that has grown, or was saved again, still shows the same scenes.
        same = record.videos.get(digest) or (earlier and record.videos.get(earlier.digest))
        group = same.group if same else f"{path.name} ({digest[:8]})"
        video = record.videos.get(digest) or Video(group=group)
        if rate > video.per_second:
            kin = [n for each in record.videos.values() if each.group == group for n in each.frames]
            new = _take_frames(path, rate, store, digest[:12], kin, changes)
            if not (new or video.frames) and path in changes.problems:
                continue
            video.per_second, video.frames = rate, video.frames | new
            record.videos[digest], record.waiting = video, record.waiting | new.keys()
            record.files[name] = found[name]
            record.save(link)
        record.files[name] = found[name]
    record.files = {name: each for name, each in record.files.items() if (link / name).exists()}
    _add_tasks(project, store, record, changes, restore)
    record.save(link)
    return changes


def _take_frames(
    path: Path,
    per_second: float,
    store: Path,
    subfolder: str,
    earlier: Sequence[str],
    changes: VideoChanges,
) -> dict[str, str]:
    """Writes the frames that repeat none of `earlier`. Returns their digests, by name."""
    kept, new = KeptFrames(store / name for name in earlier if (store / name).exists()), {}
    stem, taken = re.sub(r"[^\w\-]", "_", path.stem[:MAX_STEM]), set(earlier)
    try:
        for seconds, frame in frames(path, per_second):
            if (name := f"{subfolder}/{stem}-{round(1000 * seconds):08}ms.jpg") in taken:
                continue
            if kept.repeats(frame):
                changes.near_copies += 1
                continue
            if len(taken) >= MAX_FRAMES:
                raise UnreadableVideo(
                    f"a video may give {MAX_FRAMES:,} frames; cut the rest into a file of its own"
                )
            new[name] = kept.keep(frame, store / name)
            taken.add(name)
    except UnreadableVideo as error:
        outcome = f"only its first {seconds:.0f} seconds are used" if new else "skipped"
        changes.problems[path] = f"{outcome}: {error}"
    return new


def _add_tasks(
    project: Project, store: Path, record: VideoRecord, changes: VideoChanges, restore: bool
) -> None:
    tasks, key = tasks_by_path(project, store), project.interface.image_key
    bodies, digests = [], {}
    for video in record.videos.values():
        for name in (each for each in video.frames if each not in tasks):
            if restore or name in record.waiting:
                address = address_of(project, store, name)
                bodies.append({"data": {key: address, GROUP_KEY: video.group}})
                digests[image_fingerprint(address)] = video.frames[name]
            else:
                changes.deleted += 1
    if bodies:
        serve_folder(project.studio, project.id, store, STORAGE_TITLE)
        project.studio.import_tasks(project.id, bodies)
        project.add_digests(digests)
        project.sync()
    changes.added, record.waiting = len(bodies), set()
