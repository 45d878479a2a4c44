"""Label Studio's API, with failures put in words that a user can act on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.questions.results import Json

TIMEOUT = httpx.Timeout(120, connect=5)  # seconds
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
BAD_TOKEN = (
    "Label Studio refused the token. Set LABEL_STUDIO_API_KEY to one from Account & Settings."
)


class StudioError(AskboxError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def may_pass(self) -> bool:
        """An outage, and not something that a person must put right."""
        return self.status is None or self.status >= httpx.codes.TOO_MANY_REQUESTS


class Studio:
    """Uses the SDK for both kinds of token, but plain JSON: its models drop fields that we need."""

    def __init__(self, sdk: LabelStudio) -> None:
        self._wrapper = sdk._client_wrapper
        self.url = httpx.URL(self._wrapper.get_base_url().rstrip("/") + "/")
        self.http: httpx.Client = self._wrapper.httpx_client.httpx_client
        self.outside = _http_client()  # a caller's own client may carry credentials

    @classmethod
    def from_environment(cls, environment: Environment) -> "Studio":
        url, key = environment.label_studio_url, environment.label_studio_api_key
        if not url or not key:
            raise AskboxError(
                "Set LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY, or start with `askbox up`."
            )
        if not url.lower().startswith(("http://", "https://")):
            raise AskboxError(f"LABEL_STUDIO_URL must start with http:// or https://, not {url!r}.")
        with _explained(url):
            sdk = LabelStudio(
                base_url=url.rstrip("/") + "/",
                api_key=key.get_secret_value(),
                httpx_client=_http_client(),
            )
            return cls(sdk)

    def credentials(self) -> dict[str, str]:
        """Fresh headers: the access token behind a personal token lasts five minutes."""
        with _explained(self.url):
            return self._wrapper.get_headers()

    def send(
        self, method: str, path: str, body: Any = None, files: Any = None, **params: Any
    ) -> httpx.Response:
        """Never retried, since a repeated import adds its tasks twice. The next poll catches up."""
        with _explained(self.url):
            url = self.url.join(f"api/{path}")
            response = self.http.request(
                method,
                url,
                json=body,
                files=files,
                params=params,
                headers=self.credentials(),
                timeout=TIMEOUT,
                follow_redirects=False,
            )
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise StudioError(BAD_TOKEN, response.status_code)
        if not response.is_success:
            message = f"Label Studio answered {response.status_code} to {method} {url}"
            raise StudioError(f"{message}{_reason(response)}", response.status_code)
        return response

    def call(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        response = self.send(method, path, body, **params)
        with _explained(self.url):
            return response.json() if response.content else None

    def project(self, project_id: int) -> Json:
        try:
            project: Json = self.call("GET", f"projects/{project_id}/")
        except StudioError as error:
            if error.status == httpx.codes.NOT_FOUND:
                raise StudioError(
                    f"Label Studio at {self.url} has no project {project_id}.", error.status
                ) from error
            raise
        return project

    def project_configs(self) -> Iterator[tuple[int, str]]:
        for page in range(1, 10_000):
            listing = self.call(
                "GET", "projects/", page=page, page_size=100, include="id,label_config"
            )
            yield from (
                (project["id"], project["label_config"] or "") for project in listing["results"]
            )
            if not listing["next"]:
                return

    def count_tasks(self, project_id: int, *filters: Json) -> int:
        query = json.dumps({"filters": {"conjunction": "and", "items": filters}})
        return self.call(
            "GET", "tasks/", project=project_id, query=query, include="id", page_size=1
        )["total"]

    def tasks(
        self, project_id: int, fields: str, *filters: Json, page_size: int = 200
    ) -> Iterator[list[Json]]:
        """Pages of tasks, cut by id, so that a task that comes or goes meanwhile shifts nothing."""
        last = 0
        while True:
            items = [task_filter("id", "greater", "Number", last), *filters]
            query = {"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]}
            listing = self.call(
                "GET",
                "tasks/",
                project=project_id,
                query=json.dumps(query),
                fields="all" if "annotations" in fields else "task_only",
                include=fields,
                resolve_uri=False,
                page_size=page_size,
            )
            yield listing["tasks"]
            if not listing["tasks"] or listing["total"] <= len(listing["tasks"]):
                return
            last = listing["tasks"][-1]["id"]


def task_filter(field: str, operator: str, kind: str, value: Any) -> Json:
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}


def _http_client() -> httpx.Client:
    """A proxy from the environment cannot reach our loopback, and must not see its token."""
    direct = dict.fromkeys(f"all://{name}" for name in LOOPBACK_NAMES)
    return httpx.Client(timeout=TIMEOUT, mounts=direct)


@contextmanager
def _explained(url: object) -> Iterator[None]:
    try:
        yield
    except (httpx.LocalProtocolError, UnicodeEncodeError):  # their messages would quote the token
        raise StudioError(BAD_TOKEN) from None
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise StudioError(f"Cannot reach Label Studio at {url}: {error}. Is it running?") from error
    except ApiError as error:  # from exchanging a personal token
        busy = (error.status_code or 0) >= httpx.codes.TOO_MANY_REQUESTS
        raise StudioError(
            f"Label Studio answered {error.status_code}." if busy else BAD_TOKEN, error.status_code
        ) from None
    except json.JSONDecodeError as error:
        raise StudioError(f"The server at {url} does not answer like Label Studio.") from error


def _reason(response: httpx.Response) -> str:
    if response.is_redirect:
        return f", pointing to {response.headers['location']}. Check LABEL_STUDIO_URL."
    try:
        body = response.json()
        reason = body.get("validation_errors") or body.get("detail") or body
    except (ValueError, AttributeError):
        return "."
    return ": " + " ".join(str(reason).split())[:400]
