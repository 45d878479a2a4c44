"""Label Studio's API, with failures put in words that a user can act on."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.ml_backend.studio.addresses import server_path, upload_path
from askbox.ml_backend.studio.batches import file_batches, json_batches
from askbox.questions.results import Json

TIMEOUT = httpx.Timeout(120, connect=5)  # seconds
IMPORT_SECONDS = 600  # for one batch that the server imports in the background
CLOCK_SKEW = timedelta(minutes=15)  # how far our clock may be ahead of the server's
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
        """Whether this is an outage, which needs no one to put it right."""
        return self.status is None or self.status >= httpx.codes.TOO_MANY_REQUESTS


class Studio:
    """A client for Label Studio's API.

    The SDK handles both kinds of token. Replies stay plain JSON, because the SDK's models drop
    fields that we need.
    """

    def __init__(self, sdk: LabelStudio) -> None:
        self._wrapper = sdk._client_wrapper
        self.url = httpx.URL(self._wrapper.get_base_url().rstrip("/") + "/")
        self.http: httpx.Client = self._wrapper.httpx_client.httpx_client
        self.outside = _http_client()  # a caller's own client may carry credentials

    @classmethod
    def from_environment(cls, environment: Environment) -> Studio:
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
        """Headers for one request. A personal token's access token lasts only five minutes."""
        with _explained(self.url):
            return self._wrapper.get_headers()

    @contextmanager
    def stream(self, method: str, url: httpx.URL, **options: Any) -> Iterator[httpx.Response]:
        """A request with our token. If an access token is refused, a new one is tried once."""
        options |= {"timeout": TIMEOUT, "follow_redirects": False}
        tokens = self._wrapper._tokens_client
        with self.http.stream(method, url, headers=self.credentials(), **options) as response:
            if response.status_code != httpx.codes.UNAUTHORIZED or tokens._use_legacy_token:
                yield response
                return
        with _explained(self.url):
            tokens._set_access_token(tokens.refresh().access)
        with self.http.stream(method, url, headers=self.credentials(), **options) as response:
            yield response

    def send(
        self, method: str, path: str, body: Any = None, files: Any = None, **params: Any
    ) -> httpx.Response:
        """One API request. An outage is not retried: a repeated import adds its tasks twice."""
        with _explained(self.url):
            url = self.url.join(f"api/{path}")
            with self.stream(method, url, json=body, files=files, params=params) as response:
                response.read()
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

    @staticmethod
    def time_of(response: httpx.Response) -> datetime:
        """The server's time at a reply that has just arrived, or an earlier time, in UTC."""
        try:
            date = parsedate_to_datetime(response.headers.get("date", ""))
        except ValueError:
            return datetime.now(UTC) - CLOCK_SKEW
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)

    def address(self, path: str) -> str:
        """What a task must hold for a server path such as "data/local-files/?d=a.jpg".

        It has the sub-path but no host, since browsers may know the server by another name.
        """
        return self.url.raw_path.decode() + path.lstrip("/")

    def shared_address(self, task_id: int, address: str) -> str:
        """What a task in any project must hold to show the image that this task has."""
        address = address.strip()  # as a browser does
        path = server_path(task_id, address)
        return address if path is None else self.address(path)

    def import_tasks(self, project_id: int, tasks: Iterable[Json]) -> list[int]:
        """Adds tasks and returns their ids, in order. After an error, earlier batches remain."""
        ids: list[int] = []
        for batch in json_batches(tasks):
            reply = self._import(project_id, "import", batch, return_task_ids=True)
            _check_kept(len(reply.get("task_ids") or ()), len(batch), "tasks")
            ids += reply["task_ids"]
        return ids

    def import_predictions(self, project_id: int, predictions: Iterable[Json]) -> None:
        """Adds predictions, each naming its "task". Raises if the server drops any as invalid."""
        for batch in json_batches(predictions):
            reply = self._import(project_id, "import/predictions", batch)
            kept = reply.get("created") or reply.get("prediction_count") or 0
            _check_kept(kept, len(batch), "predictions")

    def upload(self, project_id: int, files: Sequence[tuple[str, bytes]]) -> list[str]:
        """Stores (name, content) pairs without making tasks. Returns their addresses, in order."""
        addresses = []
        for batch in file_batches(files):
            parts = {str(place): file for place, file in enumerate(batch)}
            reply = self._import(project_id, "import", files=parts, commit_to_project=False)
            ids = sorted(set(reply["file_upload_ids"]))  # they are stored in the order sent
            _check_kept(len(ids), len(batch), "files")
            listed = self.call("GET", f"projects/{project_id}/file-uploads", ids=json.dumps(ids))
            stored = {each["id"]: each["file"] for each in listed}
            addresses += [self.address(upload_path(stored[number])) for number in ids]
        return addresses

    def _import(self, project_id: int, route: str, body: Any = None, **params: Any) -> Json:
        """The outcome of one import. Enterprise replies with a job, which we wait for."""
        reply = self.call("POST", f"projects/{project_id}/{route}", body, **params)
        if "import" not in reply:
            return reply
        deadline, pause = time.monotonic() + IMPORT_SECONDS, 0.1
        while time.monotonic() < deadline:
            try:
                job = self.call("GET", f"projects/{project_id}/imports/{reply['import']}/")
            except StudioError as error:
                if not error.may_pass:
                    raise
            else:
                if job["status"] == "completed":
                    return job
                if job["status"] == "failed":
                    raise AskboxError(f"Label Studio's import failed: {_brief(job.get('error'))}")
            time.sleep(pause)
            pause = min(2 * pause, 5)
        raise StudioError(
            f"Label Studio has not finished an import after {IMPORT_SECONDS} seconds. "
            "Check that its workers are running."
        )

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


def _check_kept(kept: int, sent: int, what: str) -> None:
    if kept != sent:
        raise AskboxError(f"Label Studio kept only {kept} of {sent} {what}.")


def _http_client() -> httpx.Client:
    """A client that skips proxies for loopback: they cannot reach it and must not see its token."""
    # On a reused connection, Label Studio's own server holds each reply back for 40 ms.
    direct = httpx.HTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))
    return httpx.Client(timeout=TIMEOUT, mounts={f"all://{n}": direct for n in LOOPBACK_NAMES})


@contextmanager
def _explained(url: object) -> Iterator[None]:
    try:
        yield
    except httpx.LocalProtocolError, UnicodeEncodeError:  # their messages would quote the token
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
    except ValueError, AttributeError:
        return "."
    return f": {_brief(reason)}"


def _brief(reason: object) -> str:
    return " ".join(str(reason).split())[:400]
