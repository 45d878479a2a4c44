"""Telling Label Studio where the backend listens. Optional: polling works without it."""

import base64
from pathlib import Path
from urllib.parse import quote

import httpx

from askbox.core.environment import home
from askbox.core.errors import AskboxError
from askbox.ml_backend.service.project import BACKEND_TITLE, Project
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.questions.results import Json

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


def register(project: Project, url: str) -> None:
    """Moves our backend if it is there already, so that its model settings stay."""
    studio, existing = project.studio, project.our_backend()
    secret = project.environment.askbox_backend_password
    password = secret.get_secret_value() if secret else None
    body: Json = {"project": project.id, "url": url, "title": BACKEND_TITLE, "auth_method": "NONE"}
    body["is_interactive"] = True  # offers Auto-Annotation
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
        found = _webhooks(project, url, existing["url"] if existing else url)
        if found:
            studio.call("PATCH", f"webhooks/{found[0]['id']}/", webhook)
        else:
            studio.call(
                "POST",
                "webhooks/",
                {**webhook, "project": project.id, "send_for_all_actions": True},
            )
    except StudioError as error:
        if error.status == httpx.codes.FORBIDDEN:
            raise BackendRefused(
                f"Label Studio's network guard does not let it call {url}."
            ) from error
        if error.status == httpx.codes.BAD_REQUEST:
            raise BackendRefused(f"Label Studio cannot reach the backend at {url}.") from error
        raise


def webhook_works(project: Project, url: str) -> bool:
    return any(each["is_active"] for each in _webhooks(project, url))


def unregister(project: Project) -> None:
    if backend := project.our_backend():
        for webhook in _webhooks(project, backend["url"]):  # it would outlive its backend
            project.studio.call("DELETE", f"webhooks/{webhook['id']}/")
        project.studio.call("DELETE", f"ml/{backend['id']}")


def _is_local(studio: Studio) -> bool:
    return studio.url.host in ("localhost", "127.0.0.1", "::1")


def _webhook_url(backend_url: str) -> str:
    return backend_url.rstrip("/") + "/webhook"


def _webhooks(project: Project, *backend_urls: str) -> list[Json]:
    listed = project.studio.call("GET", "webhooks/", project=project.id)
    return [each for each in listed if each["url"] in map(_webhook_url, backend_urls)]
