"""The commands that keep running."""

import math
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import platformdirs
import typer
from pydantic import SecretStr

from askbox.cli.common import networks, until_interrupted
from askbox.cli.console import say, track, warn
from askbox.core.environment import Environment, home
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically
from askbox.core.videos import is_video
from askbox.label_config.user_config import new_config
from askbox.ml_backend.service import folder as folders
from askbox.ml_backend.service.adoption import connect
from askbox.ml_backend.service.folder_search import NEW, find_link, find_link_of_videos
from askbox.ml_backend.service.video_tasks import (
    USUAL_RATE,
    VideoChanges,
    empty_folder,
    import_videos,
)
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.links import is_link
from askbox.ml_backend.studio.process import EVERYWHERE, HOST, local_studio
from askbox.simulation import sample as generated

SAMPLE_IMAGES = 120


def serve(
    host: Annotated[
        str, typer.Option(help="Any other address needs ASKBOX_BACKEND_PASSWORD.")
    ] = HOST,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 9090,
) -> None:
    """Run the backend for every connected project of an existing Label Studio."""
    with until_interrupted():
        environment = Environment.load()
        studio = Studio.from_environment(environment)
        studio.call("GET", "current-user/whoami")
        from askbox.ml_backend.web.server import listen, running_backend

        listener = listen(host, port, environment)
        with running_backend(listener, studio, environment, networks(environment).load()) as url:
            say(f"The dashboard is at {url}/dashboard/")
            say(f"askbox is listening on {url} and watching {studio.url}. Press Ctrl-C to stop.")
            _wait()


def up(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FOLDER] [VIDEO]...",
            help="A folder of images or videos, or video files. They are only read.",
        ),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option(help="The classes, as in cat,dog. Needed the first time.")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Use generated images.")] = False,
    fps: Annotated[
        float | None,
        typer.Option(
            help="The frames to take from each second of video. 0 takes none.",
            show_default=f"the last choice, or else {USUAL_RATE}",
        ),
    ] = None,
    host: Annotated[
        str, typer.Option(help="Label Studio's address. 0.0.0.0 lets invited colleagues join.")
    ] = HOST,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Label Studio's port.")] = 8080,
    studio_dir: Annotated[
        Path | None,
        typer.Option(
            help="Label Studio's data, with all your labels.",
            show_default="askbox-studio in your data folder",
        ),
    ] = None,
    chosen: Annotated[
        str | None,
        typer.Option(
            "--project", help=f"For a moved folder or for videos: a project's number, or {NEW}."
        ),
    ] = None,
    restore: Annotated[
        bool, typer.Option("--restore-deleted", help="Add images whose tasks were deleted again.")
    ] = False,
) -> None:
    """Start a local Label Studio, the backend and a project, ready to label."""
    if sample == bool(paths):
        raise AskboxError(
            "Give a folder or a video, as in `askbox up photos --labels cat,dog`, or --sample."
        )
    if not 0 <= (fps or 0) < math.inf:
        raise AskboxError("--fps must be a number from 0 up, as in 0.5.")
    folder, videos = _folder_and_videos(paths or [])
    if chosen is not None and chosen != NEW and not chosen.isdecimal():
        raise AskboxError(f"--project takes a project's number or {NEW}, not {chosen!r}.")
    studio_dir = (
        (studio_dir or Path(platformdirs.user_data_dir("askbox-studio"))).expanduser().absolute()
    )
    classes = folders.class_names(",".join(labels or []))
    if sample:
        if classes:
            raise AskboxError("--sample has classes of its own. Leave out --labels.")
        folder, classes = studio_dir / "sample" / "images", generated.CLASSES
        if not (studio_dir / "sample" / "shapes.json").exists():
            generated.write_sample(studio_dir / "sample", "shapes", SAMPLE_IMAGES)
    files = folders.media_files(folder) if folder else []
    if not classes and not any(map(is_link, (studio_dir / "files").glob("*"))):
        raise AskboxError(folders.NO_CLASSES)
    new_config(classes)  # refuses a bad class name before the long start

    with until_interrupted(), ExitStack() as running:
        local = running.enter_context(local_studio(studio_dir, port, host.strip()))
        say("Starting Label Studio and loading the models. The first time takes a few minutes.")
        environment = Environment.load().model_copy(
            update={
                "label_studio_url": local.url,
                "label_studio_api_key": SecretStr(local.login.token),
            }
        )
        from askbox.ml_backend.web.server import listen, running_backend

        loaded = networks(environment).load()
        local.wait_until_ready()
        saved = f"LABEL_STUDIO_URL={local.url}\nLABEL_STUDIO_API_KEY={local.login.token}\n"
        write_atomically(home() / "env", saved.encode(), private=True)

        studio = Studio.from_environment(environment)
        if folder:
            link = find_link(studio, environment, folder, files, local.files, chosen, track)
            place = link.resolve() if is_link(link) else folder.resolve()
            project = folders.open_project(studio, environment, folder, link, classes)
            if place != folder.resolve():
                say(f"Resuming project {project.id}, whose folder was at {place}.")
        else:
            link = find_link_of_videos(studio, videos, local.files, chosen, track)
            linked = link.resolve() if is_link(link) else empty_folder(link)
            project = folders.open_project(
                studio, environment, linked, link, classes, videos[0].name
            )
        videos += filter(is_video, files)
        _report_videos(import_videos(project, link, videos, fps, track, restore))
        if folder:
            _report(folder, folders.import_new(project, link, files, track, restore))
        if videos and not project.ledger.task_ids(project.id):
            raise AskboxError("No frame was taken from the videos, so there is nothing to label.")
        backend_url = running.enter_context(
            running_backend(listen(HOST, 0, environment), studio, environment, loaded)
        )
        connect(project, backend_url)

        say(f"\nReady. Label at {project.label_stream}")
        say(f"  Email:    {local.login.email}\n  Password: {local.login.password}")
        if host.strip() != HOST:
            name = socket.gethostname() if host.strip() == EVERYWHERE else host.strip()
            token = studio.call("GET", "invite")["token"]
            say(f"Colleagues join at http://{name}:{port}/user/signup/?token={token}")
        say(f"The finished boxes appear at {local.url}/projects/{project.id}/data")
        say(f"The dashboard is at {backend_url}/dashboard/{project.id}")
        say(f"Your labels are kept in {local.folder}.")
        say("Press Ctrl-C to stop; the same command resumes.")
        _wait(local.check_running)


def _folder_and_videos(paths: list[Path]) -> tuple[Path | None, list[Path]]:
    """The folder, if one is named, and the video files by their absolute paths."""
    for path in paths:
        if not path.exists():
            raise AskboxError(f"{path} does not exist.")
        if not (path.is_dir() or (path.is_file() and is_video(path))):
            raise AskboxError(f"{path} is not a folder or a video. For images, give their folder.")
    named = [path for path in paths if path.is_dir()]
    if len(named) > 1:
        raise AskboxError("A project has one folder. Put these folders into one, and give that.")
    return next(iter(named), None), [path.absolute() for path in paths if not path.is_dir()]


def _report_videos(changes: VideoChanges) -> None:
    for path, problem in changes.problems.items():
        warn(f"{path}: {problem}")
    if changes.added or changes.near_copies:
        say(f"Took {changes.added} video frames, and left out {changes.near_copies} near-copies.")
    if changes.deleted:
        say(f"Left out {changes.deleted} deleted frames. --restore-deleted brings them back.")


def _report(folder: Path, changes: folders.FolderChanges) -> None:
    for sentence in folders.passed_over(folder):
        warn(sentence)
    for path, reason in changes.skipped.items():
        warn(f"Skipped {folder / path}: {reason}")
    if changes.stacks:
        warn(f"Only the first page is used of {folders.counted(changes.stacks, 'TIFF file')}")
    if changes.missing:
        warn(f"The folder no longer holds {folders.counted(changes.missing, 'image')}")
    if changes.moved:
        say(f"Tasks followed {folders.counted(list(changes.moved.values()), 'moved image')}")
    if changes.deleted:
        deleted = folders.counted(changes.deleted, "deleted image")
        say(f"Left out {deleted} --restore-deleted brings them back.")


def _wait(check: Callable[[], None] = lambda: None) -> None:
    while True:
        check()
        time.sleep(1)
