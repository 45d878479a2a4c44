"""The addresses under which Label Studio serves images, as paths relative to its own URL."""

import base64
import re
from urllib.parse import quote

CLOUD_SCHEMES = ("s3", "gs", "azure-blob")
# Routes as they are written for a server that has no sub-path.
ROOT_ROUTES = re.compile(
    r"/(data/(upload|local-files)|storage-data/uploaded|(tasks|projects)/\d+/(resolve|presign))[/?]"
)


def upload_path(stored_name: str) -> str:
    """The route that serves an upload such as "upload/3/a.jpg", from disk or from a bucket."""
    return f"data/{quote(stored_name)}"


def server_path(task_id: int, address: str) -> str | None:
    """The route that serves a task's image, or None if the address needs no translation."""
    if address.partition(":")[0].lower() in CLOUD_SCHEMES:
        encoded = base64.urlsafe_b64encode(address.encode()).decode()
        return f"tasks/{task_id}/resolve/?fileuri={encoded}"
    if address.startswith("upload/"):  # what a task holds when uploads are kept in a bucket
        return upload_path(address)
    return address[1:] if ROOT_ROUTES.match(address) else None
