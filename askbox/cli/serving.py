"""The commands that keep running."""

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
from askbox.label_config.user_config import new_config
from askbox.ml_backend.service import folder as folders
from askbox.ml_backend.service.adoption import connect
from askbox.ml_backend.service.folder_search import NEW, find_link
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
    folder: Annotated[
        Path | None, typer.Argument(help="Your images. They are read where they are.")
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option(help="The classes, as in cat,dog. Needed the first time.")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Use generated images.")] = False,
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
        typer.Option("--project", help=f"For a moved folder: its project's number, or {NEW}."),
    ] = None,
    restore: Annotated[
        bool, typer.Option("--restore-deleted", help="Add images whose tasks were deleted again.")
    ] = False,
) -> None:
    """Start a local Label Studio, the backend and a project, ready to label."""
    if sample == (folder is not None):
        raise AskboxError(
            "Give a folder of images, as in `askbox up photos --labels cat,dog`, or --sample."
        )
    if chosen is not None and chosen != NEW and not chosen.isdecimal():
        raise AskboxError(f"--project takes a project's number or {NEW}, not {chosen!r}.")
    studio_dir = (
        (studio_dir or Path(platformdirs.user_data_dir("askbox-studio"))).expanduser().absolute()
    )
    classes = folders.class_names(",".join(labels or []))
    if folder is None:
        if classes:
            raise AskboxError("--sample has classes of its own. Leave out --labels.")
        folder, classes = studio_dir / "sample" / "images", generated.CLASSES
        if not (studio_dir / "sample" / "shapes.json").exists():
            generated.write_sample(studio_dir / "sample", "shapes", SAMPLE_IMAGES)
    files = folders.image_files(folder)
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
        link = find_link(studio, environment, folder, files, local.files, chosen, track)
        place = link.resolve() if is_link(link) else folder.resolve()
        project = folders.open_project(studio, environment, folder, link, classes)
        if place != folder.resolve():
            say(f"Resuming project {project.id}, whose folder was at {place}.")
        _report(folder, folders.import_new(project, link, files, track, restore))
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
