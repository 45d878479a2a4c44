"""Checking an installation. Each failure names its fix."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from askbox.core.environment import Environment, home
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.detector.backbones.gpu import check_gpu
from askbox.label_config.label_stream import PROJECT_FIELDS
from askbox.ml_backend.jobs.queue import JobQueue
from askbox.ml_backend.service.classes import class_questions
from askbox.ml_backend.service.discovery import connected_projects
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Version, published_versions
from askbox.ml_backend.service.registration import our_backend, webhook_works
from askbox.ml_backend.service.status import status_of
from askbox.ml_backend.studio.client import BAD_TOKEN, Studio

MIN_FREE_BYTES = 2_000_000_000  # about a thousand images' features
IMAGES_TRIED = 5


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    message: str


def examine(environment: Environment, project_id: int | None) -> Iterator[Finding]:
    """Of one project, or else of every connected one."""
    yield _check("Disk", _disk)
    yield _check("GPU", check_gpu)
    yield _check("Weights", partial(_weights, environment))
    if environment.askbox_redis_url:
        yield _check("Redis", partial(_redis, environment))
    try:
        studio = Studio.from_environment(environment)
        user = studio.call("GET", "current-user/whoami")
        numbers = connected_projects(studio)
    except AskboxError as error:
        yield Finding(
            "Token" if str(error) == BAD_TOKEN else "askbox to Label Studio", False, str(error)
        )
        return
    yield Finding("askbox to Label Studio", True, str(studio.url))
    yield Finding("Token", True, user["email"])
    for number in numbers if project_id is None else [project_id]:
        try:
            project = Project(studio, number, environment)
            if problem := project.connection_problem:
                raise AskboxError(problem)
            project.sync()
        except AskboxError as error:
            yield Finding(f"Project {number}: config", False, str(error))
            continue
        for subject, check in PROJECT_CHECKS.items():
            yield _check(f"Project {number}: {subject}", partial(check, project))


def _check(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, check())
    except AskboxError as error:
        return Finding(subject, False, str(error))


def _disk() -> str:
    try:
        home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home()).close()
    except OSError as error:
        raise AskboxError(
            f"Cannot write to {home()}: {error.strerror}. Set ASKBOX_HOME."
        ) from error
    free = shutil.disk_usage(home()).free
    report = f"{free / 1e9:.1f} GB free in {home()}"
    if free < MIN_FREE_BYTES:
        raise AskboxError(f"Only {report}. Free some space, or set ASKBOX_HOME to a larger disk.")
    return report


def _weights(environment: Environment) -> str:
    from askbox.detector.backbones.hub import device
    from askbox.detector.backbones.networks import Networks

    networks = Networks.of(environment).load()
    segmenter = "no segmenter" if networks.segmenter.network is None else networks.segmenter.name
    fine = networks.fine_encoder.name if networks.fine_encoder.is_available else "no fine encoder"
    return f"{', '.join(networks.names)}, {fine} and {segmenter}, on {device()}"


def _redis(environment: Environment) -> str:
    queue = JobQueue.of(environment)
    if not (workers := queue and queue.checked_workers()):
        raise AskboxError("It has no worker, so the backend works alone. Start `askbox worker`.")
    return f"workers: {', '.join(workers)}"


def _classes(project: Project) -> str:
    if questions := class_questions(project):
        raise AskboxError(" ".join(questions))
    return f"{len(project.interface.classes)} classes"


def _sampling(project: Project) -> str:
    if any(project.work[name] != value for name, value in PROJECT_FIELDS.items()):
        raise AskboxError(f"Tasks are not served in askbox's order. {_reconnect(project)}")
    return "tasks follow askbox's order"


def _model_version(project: Project) -> str:
    name = project.work["model_version"]
    published = published_versions(project.studio, project.work["id"])
    if project.tasks.open and Version.parse(name) not in published:
        raise AskboxError(
            f"The work project shows {name or 'no'} predictions, so the order is random. "
            "Start `askbox serve`, which publishes the queue again."
        )
    return name or "no task is open"


def _images(project: Project) -> str:
    images = list(project.tasks.urls)
    if not images:
        raise AskboxError(
            f"No task has an image under {project.interface.image_key!r}. Import some."
        )
    tried = images[:: -(-len(images) // IMAGES_TRIED)]
    for image in tried:
        try:
            project.picture(image)
        except UnreadableImage as error:
            raise AskboxError(
                f"Task {image}'s image: {error}. Check its address, and that its storage "
                "is listed under the project's Settings > Cloud Storage."
            ) from error
    return f"{len(tried)} of {len(images)} tried and read"


def _running(project: Project) -> str:
    status = status_of(project)
    if status.activity is None:
        raise AskboxError("None is running on this machine. Start `askbox serve`.")
    if problem := status.last_error or status.settings_error:
        raise AskboxError(problem)
    return status.activity


def _reachable(project: Project) -> str:
    backend = our_backend(project.studio, project.work["id"])
    if backend is None:
        return "not registered, so askbox polls; `askbox connect` registers it where allowed"
    if backend["state"] != "CO":
        raise AskboxError(
            f"Label Studio cannot call {backend['url']}. Start `askbox serve`. If Label Studio is "
            "in a container or on another machine, serve with --host and run "
            f"`askbox connect {project.id} --backend-url URL` with an address that it can reach."
        )
    return str(backend["url"])


def _webhook(project: Project) -> str:
    backend = our_backend(project.studio, project.work["id"])
    if backend and not webhook_works(project.studio, project.work["id"], backend["url"]):
        raise AskboxError(
            f"It is missing or turned off, so rounds start late. {_reconnect(project)}"
        )
    return "active" if backend else "not needed while polling"


def _reconnect(project: Project) -> str:
    return f"Run `askbox connect {project.id}`."


PROJECT_CHECKS = {
    "classes": _classes,
    "sampling": _sampling,
    "model version": _model_version,
    "images": _images,
    "backend": _running,
    "Label Studio to askbox": _reachable,
    "webhook": _webhook,
}
