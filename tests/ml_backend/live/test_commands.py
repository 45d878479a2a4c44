"""`askbox up`, and the one-line errors."""

import re
import shutil
import socket
import stat

import pytest
from PIL import Image

from askbox.core.environment import Environment
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.process import local_studio
from benchmarks.api_annotator import ApiAnnotator, colleague, sign_up
from benchmarks.live_loop import free_port
from tests.commands import askbox, refusal
from tests.ml_backend.live.support import PATIENCE_SECONDS, backend_of, running, status
from tests.videos import write_video


def test_up_starts_stops_and_resumes(fresh_studio_dir, shapes, home, tmp_path, request):
    request.addfinalizer(lambda: (home / "env").unlink(missing_ok=True))
    photos = tmp_path / "my photos"
    (photos / "a & b#1").mkdir(parents=True)
    for image in (1, 2, 3):
        shutil.copy(shapes.files[image], photos / "a & b#1")
    shutil.copy(shapes.files[4], photos / "猫+1%.JPG")
    (photos / "broken.png").write_text("not a picture")
    (photos / "phone.HEIC").touch()
    port = free_port()
    command = ("up", photos, "--port", port, "--studio-dir", fresh_studio_dir())

    with running(*command, "--labels", " circle, square,triangle,", until="Ctrl-C") as output:
        assert re.search(r"Skipped .*broken.png: not an image", output)
        assert "Passed over 1 .heic file: phone.HEIC." in output
        assert re.search(r"Password: \S{12}", output)
        assert stat.S_IMODE((home / "env").stat().st_mode) == 0o600
        environment = Environment.load()
        project = Project(Studio.from_environment(environment), 1, environment)
        project.sync()
        assert project.interface.classes == shapes.classes
        assert {project.images.read(image) for image in project.tasks.urls} == {
            shapes.read(i) for i in (1, 2, 3, 4)
        }
        person = ApiAnnotator(project, shapes)
        person.by_name["猫+1%.JPG"] = 4
        person.submit(person.next())
        assert "already using" in refusal(*command)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))

    shutil.copy(shapes.files[5], photos)
    video = write_video(tmp_path / "clip.mp4", [Image.open(shapes.files[i]) for i in (6, 6, 7)], 1)
    command = ("up", photos.rename(tmp_path / "moved"), video, *command[2:])
    with running(*command, "--host", "localhost", until="Ctrl-C") as output:
        assert "Resuming project 1" in output
        assert "Took 2 video frames, and left out 1 near-copies" in output
        invitation = re.search(r"Colleagues join at (\S+)", output)[1]
        assert (sign_up(invitation.partition("?")[0]), bool(sign_up(invitation))) == (None, True)
        resumed = status(project)
        assert (resumed["images"]["boxed"], resumed["images"]["untouched"]) == (1, 6)
        assert backend_of(project)["readable_state"] == "Connected"


def test_each_mistake_gets_one_clear_line(site, monkeypatch, tmp_path):
    project = site.project(images=1)
    no_boxes = site.studio.call(
        "POST",
        "projects/",
        {"title": "plain", "label_config": '<View><Image name="i" value="$i"/></View>'},
    )
    assert "no <RectangleLabels>" in refusal("connect", no_boxes["id"])
    assert "no project 99999" in refusal("status", 99999)
    assert "not connected" in refusal("train", project.id)
    assert "no model yet" in refusal("model", project.id, "--out", tmp_path / "model")
    assert "holds no images" in refusal("up", tmp_path, "--labels", "cat")
    assert "ASKBOX_BACKEND_PASSWORD" in refusal("serve", "--host", "0.0.0.0", "--port", 0)
    assert "ASKBOX_REDIS_URL" in refusal("worker")
    assert "no image is labelled yet" in refusal("export", project.id, "--out", tmp_path)

    monkeypatch.setenv("ASKBOX_ENCODER", str(tmp_path))
    assert "Cannot load the weights" in refusal("serve", "--port", 0)
    personal = colleague(site.studio)._wrapper._tokens_client._api_key
    for token in ("wrong", personal[:-4] + "AAAA"):
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
        line = refusal("status", project.id)
        assert "refused the token" in line and token not in line
    monkeypatch.setenv("LABEL_STUDIO_URL", f"http://127.0.0.1:{free_port()}")
    assert "Cannot reach Label Studio" in refusal("serve")
    assert "FAIL askbox to Label Studio" in askbox("doctor", ok=False).stdout


def test_a_personal_token_reads_tasks_and_images_and_is_renewed(site, shapes):
    project = site.project(images=1)
    project.studio = colleague(site.studio)
    project.sync()
    (image,) = project.tasks.urls
    first = project.studio.credentials()
    project.studio._wrapper._tokens_client._access_token = None  # as after five minutes
    assert project.images.read(image) == shapes.read(1)
    assert project.studio.credentials() != first


def test_label_studio_ends_when_its_parent_lets_go(fresh_studio_dir):
    with local_studio(fresh_studio_dir(), free_port()) as local:
        local.process.stdin.close()  # as the system does for a killed process
        assert local.process.wait(PATIENCE_SECONDS) == 1
    assert "Traceback" not in (local.folder / "server.log").read_text()
