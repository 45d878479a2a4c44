"""Images from every kind of storage show in the work project."""

import shutil

import httpx
import pytest

from benchmarks.live_loop import free_port
from tests.commands import askbox
from tests.ml_backend.live.editor import open_editor
from tests.ml_backend.live.servers import has_s3_server, http_server, s3_server


@pytest.mark.skipif(not has_s3_server(), reason="needs rclone 1.65 or later as an S3 server")
def test_local_files_uploads_urls_and_buckets(site, shapes, tmp_path, monkeypatch):
    def public(request):
        return httpx.Response(
            200,
            content=shapes.read(2),
            headers={"Access-Control-Allow-Origin": "*", "Content-Type": "image/jpeg"},
        )

    url = site.enter_context(http_server(public))
    monkeypatch.setenv("ASKBOX_IMAGE_HOSTS", url.removeprefix("http://"))
    project, call = site.project(images=1), site.studio.call
    call("POST", f"projects/{project.id}/import", [{"image": f"{url}/{shapes.files[2].name}"}])
    call("POST", f"projects/{project.id}/import", files={"a": ("3.jpg", shapes.read(3))})
    (tmp_path / "photos").mkdir()
    shutil.copy(shapes.files[4], tmp_path / "photos")
    fields = site.enter_context(s3_server(tmp_path, free_port()))
    bucket = {"bucket": "photos", "use_blob_urls": True, "presign": False, **fields}
    number = call("POST", "storages/s3/", {"project": project.id, **bucket})["id"]
    call("POST", f"storages/s3/{number}/sync")

    askbox("connect", project.id)
    project.reload()
    project.sync()
    assert list(map(project.images.read, project.tasks.urls)) == list(
        map(shapes.read, (1, 2, 3, 4))
    )
    person = site.annotator(project)
    person.by_name[list(project.tasks.urls.values())[2].rpartition("/")[2]] = 3
    with open_editor(site.local, person) as editor:  # it waits until each picture is drawn
        shown = []
        while editor.served:
            shown.append(editor.served.ask.image)
            editor.submit()
    assert sorted(shown) == [1, 2, 3, 4]

    call("PATCH", f"storages/s3/{number}", {"project": project.id, **bucket, "presign": True})
    assert project.images.read(max(project.tasks.urls)) == shapes.read(4)
