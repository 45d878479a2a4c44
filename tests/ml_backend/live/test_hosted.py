"""A real Label Studio as companies host it: under a sub-path, with its uploads in a bucket.

It imports in the background, by the code that Community ships for Enterprise. The bucket is a
stand-in.
"""

import io
import os
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from label_studio_sdk import LabelStudio
from PIL import Image

from askbox.core.errors import AskboxError
from askbox.label_config.user_config import new_config
from askbox.ml_backend.studio import batches, guard
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.fetch import fetch_image
from askbox.ml_backend.studio.process import NO_TELEMETRY, LocalStudio, Login
from benchmarks.live_loop import free_port
from tests.ml_backend.live.servers import Relay, http_server

AS_ENTERPRISE = """
from django.core.signals import request_started
from label_studio.server import main

def import_in_the_background(**_):
    from data_import.api import ImportAPI
    ImportAPI.sync_import = ImportAPI.async_import

request_started.connect(import_in_the_background)
main()
"""


def picture(shade):
    Image.new("L", (8, 8), shade).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def bucket(objects):
    """Enough of S3 to store and read objects."""

    def respond(request):
        key = request.url.path
        if request.method == "PUT":
            objects[key] = request.content
            return httpx.Response(200)
        if key == "/bucket":
            return httpx.Response(
                200, text="<ListBucketResult><KeyCount>1</KeyCount></ListBucketResult>"
            )
        return httpx.Response(200, content=objects[key]) if key in objects else httpx.Response(404)

    return respond


@pytest.fixture(scope="module")
def hosted(fresh_studio_dir):
    folder, port, objects = fresh_studio_dir(), free_port(), {}
    login = Login.model_validate_json((folder / "login.json").read_bytes())
    relay = Relay(direct := f"http://127.0.0.1:{port}")

    def proxy(request):
        if not request.url.path.startswith("/tools/ls/"):
            return httpx.Response(404)
        request.url = request.url.copy_with(raw_path=request.url.raw_path[len("/tools/ls") :])
        return relay(request)

    with ExitStack() as stack:
        url = stack.enter_context(http_server(proxy)) + "/tools/ls"
        s3 = stack.enter_context(http_server(bucket(objects)))
        options = NO_TELEMETRY | guard.ALONE
        options |= {
            "BASE_DATA_DIR": str(folder),
            "HOST": url,
            "LOCAL_FILES_SERVING_ENABLED": "true",
            "LOCAL_FILES_DOCUMENT_ROOT": str(folder / "files"),
            "STORAGE_TYPE": "s3",
            "STORAGE_AWS_ENDPOINT_URL": s3,
            "STORAGE_AWS_BUCKET_NAME": "bucket",
            "STORAGE_AWS_REGION_NAME": "us-east-1",
            "STORAGE_AWS_ACCESS_KEY_ID": "test",
            "STORAGE_AWS_SECRET_ACCESS_KEY": "test",
        }
        command = [sys.executable, "-c", AS_ENTERPRISE, "start", "--no-browser"]
        command += ["--internal-host", "127.0.0.1", "--port", str(port)]
        env = os.environ | {f"LABEL_STUDIO_{name}": value for name, value in options.items()}
        env |= {"no_proxy": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}
        log = stack.enter_context((folder / "server.log").open("wb"))
        process = stack.enter_context(
            subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log)
        )
        stack.callback(process.kill)
        LocalStudio(folder, direct, login, process).wait_until_ready()
        studio = Studio(LabelStudio(base_url=f"{url}/", api_key=login.token))
        yield SimpleNamespace(
            studio=studio, files=folder / "files", objects=objects, s3=s3, relay=relay
        )


def new_project(studio):
    return studio.call("POST", "projects/", {"title": "test", "label_config": new_config(["a"])})[
        "id"
    ]


def in_a_browser(studio, address):
    """The image of a new task in another project, fetched from the address that its page gets."""
    (task,) = studio.import_tasks(new_project(studio), [{"image": address}])
    shown = studio.call("GET", f"tasks/{task}/")["data"]["image"]
    url = studio.url.join("projects/1/data").join(shown)
    return studio.http.get(url, headers=studio.credentials(), follow_redirects=True).content


@pytest.mark.parametrize("kind", ["plain", "hosted"])
def test_uploads_tasks_and_predictions_arrive_in_order(kind, request, monkeypatch):
    studio = request.getfixturevalue("site" if kind == "plain" else kind).studio
    monkeypatch.setattr(batches, "MAX_ITEMS", 2)
    monkeypatch.setattr(batches, "MAX_FILES", 2)
    project = new_project(studio)
    files = [(name, picture(n)) for n, name in enumerate(["z.png", "z.png", '猫 "50%" #1?.png'])]
    addresses = studio.upload(project, files)
    assert studio.count_tasks(project) == 0
    ids = studio.import_tasks(project, [{"image": address} for address in addresses])
    held = {task["id"]: task["data"]["image"] for task in next(studio.tasks(project, "id,data"))}
    assert [fetch_image(studio, task, held[task]) for task in ids] == [file[1] for file in files]
    assert in_a_browser(studio, addresses[2]) == picture(2)

    predictions = [{"task": task, "result": [], "score": 0.5, "model_version": "v"} for task in ids]
    studio.import_predictions(project, predictions)
    assert len(studio.call("GET", "predictions/", project=project)) == 3
    with pytest.raises(AskboxError, match="only 1 of 2 predictions"):
        studio.import_predictions(project, [predictions[0], predictions[1] | {"score": 2}])
    studio.call("DELETE", f"projects/{project}/")


def test_an_image_that_an_admin_uploaded_to_the_bucket_is_found(hosted):
    studio, project = hosted.studio, new_project(hosted.studio)
    studio.send("POST", f"projects/{project}/import", files={"file": ("é.png", picture(9))})
    (task,) = next(studio.tasks(project, "id,data"))
    (address,) = task["data"].values()
    assert hosted.objects[f"/bucket/{address}"] == picture(9)
    for form in (address, f"/data/{address}", f"/storage-data/uploaded/?filepath={address}"):
        assert fetch_image(studio, task["id"], form) == picture(9)
    assert in_a_browser(studio, studio.shared_address(task["id"], address)) == picture(9)


def test_a_local_file_is_found_under_the_sub_path(hosted):
    studio, folder = hosted.studio, hosted.files / "mine"
    folder.mkdir()
    (folder / "a.png").write_bytes(picture(7))
    studio.call(
        "POST", "storages/localfiles/", {"project": new_project(studio), "path": str(folder)}
    )
    address = studio.address("data/local-files/?d=mine/a.png")
    assert in_a_browser(studio, address) == picture(7)
    for form in (address, "/data/local-files/?d=mine/a.png"):
        assert fetch_image(studio, 1, form) == picture(7)


@pytest.mark.parametrize("presign", [True, False])
def test_a_cloud_image_is_found_from_another_project(hosted, presign):
    studio, project = hosted.studio, new_project(hosted.studio)
    hosted.objects["/bucket/cloud/a.png"] = picture(5)
    storage = {"project": project, "bucket": "bucket", "presign": presign, "s3_endpoint": hosted.s3}
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    studio.call("POST", "storages/s3/", storage | keys | {"region_name": "us-east-1"})
    (task,) = studio.import_tasks(project, [{"image": "s3://bucket/cloud/a.png"}])
    shared = studio.shared_address(task, "s3://bucket/cloud/a.png")
    for form in (shared, shared.removeprefix("/tools/ls")):
        assert fetch_image(studio, task + 1000, form) == picture(5)
    assert in_a_browser(studio, shared) == picture(5)
