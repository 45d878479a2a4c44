"""Telling Label Studio where the backend listens. Optional: polling works without it."""

import base64
from pathlib import Path
from urllib.parse import quote

import httpx

from askbox.core.environment import home
from askbox.core.errors import AskboxError
from askbox.label_config.state import Side
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.questions.results import Json

BACKEND_TITLE = "askbox"
USER = "askbox"  # for basic authentication


class BackendRefused(AskboxError):
    """Label Studio will not, or cannot, call the backend."""


def address_file(studio: Studio) -> Path:
    """Holds the URL of the backend that is running for this Label Studio."""
    host = "localhost" if _is_local(studio) else quote(studio.url.host, safe="")
    return home() / "backends" / f"{host}-{studio.url.port or studio.url.scheme}"


def local_backend_url(project: Project) -> str | None:
    """Where a Label Studio on this machine would reach the backend that runs here, if both do."""
    path = address_file(project.studio)
    return path.read_text() if _is_local(project.studio) and path.exists() else None


def sides(project: Project) -> dict[Side, int]:
    """The numbers of the projects that the backend serves."""
    work = project.work_fields
    return {"user": project.id, "work": work["id"]} if work else {"user": project.id}


def our_backend(studio: Studio, project_id: int) -> Json | None:
    """The backend with our title or, whatever an admin called it, with our model versions.

    Label Studio calls each backend's /setup to answer this, so do not poll it.
    """
    ours = (
        backend
        for backend in studio.call("GET", "ml/", project=project_id)
        if backend["title"] == BACKEND_TITLE
        or str(backend["model_version"]).startswith(BACKEND_TITLE)
    )
    return next(ours, None)


def is_registered(studio: Studio, project_id: int, url: str) -> bool:
    backend = our_backend(studio, project_id)
    # An error there is what a changed password looks like.
    works = backend is not None and backend["state"] != "ER" and backend["url"] == url
    return works and webhook_works(studio, project_id, url)


def register(project: Project, number: int, url: str) -> None:
    """For one of the two projects. A backend that is there moves, and keeps its model settings."""
    studio, existing = project.studio, our_backend(project.studio, number)
    secret = project.environment.askbox_backend_password
    password = secret.get_secret_value() if secret else None
    body: Json = {"project": number, "url": url, "title": BACKEND_TITLE, "auth_method": "NONE"}
    body["is_interactive"] = number != project.id  # offers Auto-Annotation
    headers = {}
    if password:
        body |= {"auth_method": "BASIC_AUTH", "basic_auth_user": USER, "basic_auth_pass": password}
        # Label Studio sends basic authentication on every call but event webhooks.
        headers["Authorization"] = (
            "Basic " + base64.b64encode(f"{USER}:{password}".encode()).decode()
        )
    # A payload is not needed to wake us, and would slow every Submit.
    webhook = {
        "url": _webhook_url(url),
        "headers": headers,
        "send_payload": False,
        "is_active": True,
    }
    try:
        studio.call(*(("PATCH", f"ml/{existing['id']}") if existing else ("POST", "ml/")), body)
        found = _webhooks(studio, number, url, existing["url"] if existing else url)
        if found:
            studio.call("PATCH", f"webhooks/{found[0]['id']}/", webhook)
        else:
            studio.call(
                "POST",
                "webhooks/",
                {**webhook, "project": number, "send_for_all_actions": True},
            )
    except StudioError as error:
        if error.status == httpx.codes.FORBIDDEN:
            raise BackendRefused(
                f"Label Studio's network guard does not let it call {url}."
            ) from error
        if error.status == httpx.codes.BAD_REQUEST:
            raise BackendRefused(f"Label Studio cannot reach the backend at {url}.") from error
        raise


def webhook_works(studio: Studio, project_id: int, url: str) -> bool:
    return any(each["is_active"] for each in _webhooks(studio, project_id, url))


def unregister(studio: Studio, project_id: int) -> None:
    if backend := our_backend(studio, project_id):
        for webhook in _webhooks(studio, project_id, backend["url"]):  # it would outlive it
            studio.call("DELETE", f"webhooks/{webhook['id']}/")
        studio.call("DELETE", f"ml/{backend['id']}")


def _is_local(studio: Studio) -> bool:
    return studio.url.host in ("localhost", "127.0.0.1", "::1")


def _webhook_url(backend_url: str) -> str:
    return backend_url.rstrip("/") + "/webhook"


def _webhooks(studio: Studio, project_id: int, *backend_urls: str) -> list[Json]:
    listed = studio.call("GET", "webhooks/", project=project_id)
    return [each for each in listed if each["url"] in map(_webhook_url, backend_urls)]
