"""Fetching a task's image. The token goes to Label Studio alone, and no URL opens a local file."""

import base64
import ipaddress
import socket
from collections.abc import Collection
from urllib.request import urlopen

import httpx

from askbox.errors import UnreadableImage
from askbox.ml_backend.client import BAD_TOKEN, Studio, StudioError

MAX_IMAGE_BYTES = 100_000_000
MAX_REDIRECTS = 5
CLOUD_SCHEMES = ("s3", "gs", "azure-blob")
STUDIO_DOWN = (429, 502, 503, 504)


def fetch_image(
    studio: Studio, task_id: int, address: str, private_hosts: Collection[str] = ()
) -> bytes:
    """Raises UnreadableImage, or StudioError where the fault is not this image's."""
    address = address.strip()  # as a browser does
    scheme = address.partition(":")[0].lower()
    try:
        if scheme == "data":
            with urlopen(address) as inline:
                return bytes(inline.read())
        if scheme in CLOUD_SCHEMES:
            encoded = base64.urlsafe_b64encode(address.encode()).decode()
            address = f"tasks/{task_id}/presign/?fileuri={encoded}"
        return _download(studio, studio.url.join(address), private_hosts)
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise UnreadableImage(f"cannot be fetched ({error})") from error


def _download(studio: Studio, url: httpx.URL, private_hosts: Collection[str]) -> bytes:
    vouched = False  # Label Studio may point to its own storage, wherever that is
    for _ in range(MAX_REDIRECTS + 1):
        if url.scheme not in ("http", "https"):
            raise UnreadableImage(f"{url.scheme}: addresses are not supported")
        own = (url.scheme, url.netloc) == (studio.url.scheme, studio.url.netloc)
        if not (own or vouched or url.host in private_hosts or _is_public(url.host)):
            raise UnreadableImage(
                f"{url.host} is a private address; list it in ASKBOX_IMAGE_HOSTS to allow it"
            )
        try:
            with studio.http.stream(
                "GET", url, headers=studio.credentials() if own else None
            ) as response:
                if not response.has_redirect_location:
                    return _content(response, own)
        except httpx.TransportError as error:
            if own:
                raise StudioError(f"Cannot reach Label Studio at {studio.url}: {error}.") from error
            raise
        vouched = own and url.path.endswith(("/presign/", "/resolve/"))
        url = url.join(response.headers["location"])
    raise UnreadableImage("too many redirects")


def _content(response: httpx.Response, own: bool) -> bytes:
    if own and response.status_code == httpx.codes.UNAUTHORIZED:
        raise StudioError(BAD_TOKEN, response.status_code)
    if own and response.status_code in STUDIO_DOWN:
        raise StudioError(
            f"Label Studio answered {response.status_code} for an image.", response.status_code
        )
    if not response.is_success:
        raise UnreadableImage(f"its server answered {response.status_code}")
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_IMAGE_BYTES:
            raise UnreadableImage(f"larger than {MAX_IMAGE_BYTES:,} bytes")
    return bytes(content)


def _is_public(host: str) -> bool:
    return all(
        ipaddress.ip_address(found[4][0]).is_global for found in socket.getaddrinfo(host, None)
    )
