"""Fetching a task's image. The token goes to Label Studio alone, and no URL opens a local file."""

import ipaddress
import posixpath
import socket
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from askbox.core.errors import UnreadableImage
from askbox.core.images import MAX_IMAGE_BYTES, content_digest, inline_image
from askbox.label_config.marker import image_fingerprint
from askbox.ml_backend.studio.addresses import upload_path
from askbox.ml_backend.studio.client import BAD_TOKEN, TIMEOUT, Studio, StudioError

MAX_REDIRECTS = 5
MAX_DOWNLOAD_SECONDS = 300
STUDIO_DOWN = (429, 502, 503, 504)


@dataclass(frozen=True)
class TaskImages:
    """A project's ImageSource. Digests go by image_fingerprint."""

    studio: Studio
    private_hosts: Collection[str]
    urls: Mapping[int, str]
    digests: Mapping[str, str]
    remember: Callable[[dict[str, str]], object] = lambda _: None
    found: dict[str, str] = field(default_factory=dict)  # the digests that are news

    def read(self, image: int) -> bytes:
        content = fetch_image(self.studio, image, self.urls[image], self.private_hosts)
        if (digest := content_digest(content)) != self.digest(image):
            news = {image_fingerprint(self.urls[image]): digest}
            self.found.update(news)
            self.remember(news)
        return content

    def digest(self, image: int) -> str | None:
        key = image_fingerprint(self.urls[image])
        return self.found.get(key) or self.digests.get(key)


def fetch_image(
    studio: Studio, task_id: int, address: str, private_hosts: Collection[str] = ()
) -> bytes:
    """Raises UnreadableImage, or StudioError where the fault is not this image's."""
    if (content := inline_image(address.strip())) is not None:
        return content
    try:
        url = studio.url.join(studio.shared_address(task_id, address))
        return _download(studio, url, private_hosts)
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise UnreadableImage(f"cannot be fetched ({error})") from error


def _download(studio: Studio, url: httpx.URL, private_hosts: Collection[str]) -> bytes:
    vouched = False  # Label Studio may point to its own storage, wherever that is
    for _ in range(MAX_REDIRECTS + 1):
        if url.scheme not in ("http", "https"):
            raise UnreadableImage(f"{url.scheme}: addresses are not supported")
        same_host = (url.scheme, url.netloc) == (studio.url.scheme, studio.url.netloc)
        # Under a sub-path, the rest of the host belongs to other applications.
        own = same_host and f"{posixpath.normpath(url.path)}/".startswith(studio.url.path)
        is_listed = url.host in private_hosts or url.netloc.decode() in private_hosts
        if own:
            request = studio.stream("GET", url)
        else:
            checks = {} if same_host or vouched or is_listed else {"trace": _only_public(url)}
            request = studio.outside.stream("GET", url, timeout=TIMEOUT, extensions=checks)
        try:
            with request as response:
                if own and "x-accel-redirect" in response.headers and "filepath" in url.params:
                    # The reply is empty: it leaves the file to an nginx that we did not pass.
                    url = studio.url.join(upload_path(url.params["filepath"]))
                    continue
                if not response.has_redirect_location:
                    if own:
                        _check_studio(studio, response.status_code)
                    return _content(response)
        except httpx.TransportError as error:
            if own:
                raise StudioError(f"Cannot reach Label Studio at {studio.url}: {error}.") from error
            raise
        vouched = own and url.path.endswith(("/presign/", "/resolve/"))
        url = url.join(response.headers["location"])
    raise UnreadableImage("too many redirects")


def _check_studio(studio: Studio, status: int) -> None:
    if status == httpx.codes.UNAUTHORIZED:
        raise StudioError(BAD_TOKEN, status)
    if status in STUDIO_DOWN:
        raise StudioError(f"Label Studio answered {status} for an image.", status)
    if status == httpx.codes.INTERNAL_SERVER_ERROR:  # this image's fault only if all else works
        studio.send("GET", "current-user/whoami")


def _content(response: httpx.Response) -> bytes:
    if not response.is_success:
        raise UnreadableImage(f"its server answered {response.status_code}")
    content, deadline = bytearray(), time.monotonic() + MAX_DOWNLOAD_SECONDS
    announced = int(response.headers.get("content-length", 0))
    for chunk in response.iter_bytes():
        content += chunk
        if max(len(content), announced) > MAX_IMAGE_BYTES:
            raise UnreadableImage(f"larger than {MAX_IMAGE_BYTES:,} bytes")
        if time.monotonic() > deadline:
            raise UnreadableImage(f"its server took over {MAX_DOWNLOAD_SECONDS} seconds")
    return bytes(content)


def _only_public(url: httpx.URL) -> Callable[[str, dict[str, Any]], None]:
    """Checks the name now, and the connection once it is made: a name can resolve anew."""
    host, is_direct = url.raw_host.decode(), False

    def check(address: str) -> None:
        if not ipaddress.ip_address(address).is_global:
            raise UnreadableImage(
                f"{url.host} is a private address; list it in ASKBOX_IMAGE_HOSTS to allow it"
            )

    def trace(event: str, details: dict[str, Any]) -> None:
        nonlocal is_direct
        if event == "connection.connect_tcp.started":
            is_direct = details["host"] == host  # and not through a proxy
        elif event == "connection.connect_tcp.complete" and is_direct:
            try:
                check(details["return_value"].get_extra_info("server_addr")[0])
            except UnreadableImage:
                details["return_value"].close()
                raise

    for found in socket.getaddrinfo(host, None):
        check(str(found[4][0]))
    return trace
