import json
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager

from pycocotools.coco import COCO

from askbox.core.environment import Environment
from askbox.label_config.user_config import new_config
from askbox.label_config.work_project import SIGN
from askbox.ml_backend.service import folder
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.registration import our_backend
from askbox.ml_backend.service.sync import FIELDS
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.web.server import listen, running_backend
from benchmarks.api_annotator import ApiAnnotator
from benchmarks.live_loop import ASKBOX
from tests.commands import askbox

PATIENCE_SECONDS = 300  # only so that a hang ends; no test measures speed


def eventually(check, what="the condition"):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return result


def status(project):
    return json.loads(askbox("status", project.id, "--json").stdout)


def backend_of(project, number=None):
    """By default, the work project's."""
    project.reload()
    return our_backend(project.studio, number or project.work["id"])


def annotations(project, number=None):
    """By task. By default, the user's project's."""
    pages = project.studio.tasks(number or project.id, FIELDS)
    return {
        task["id"]: task["annotations"] for page in pages for task in page if task["annotations"]
    }


def exported(source, folder, *options):
    """Each image's state and its boxes, by the original file's name."""
    askbox(
        "export", *(source if isinstance(source, list) else [source.id]), "--out", folder, *options
    )
    coco = COCO(folder / "annotations.json")
    return {
        image["file_name"].split("-", 1)[1]: (
            image["state"],
            sorted(
                (coco.cats[each["category_id"]]["name"], each["category_id"], *each["bbox"])
                for each in coco.imgToAnns[number]
            ),
        )
        for number, image in coco.imgs.items()
    }


def download(studio, number, kind, **options):
    """What Label Studio's Export button gives."""
    return studio.send("GET", f"projects/{number}/export", exportType=kind, **options).content


def rounds(project):
    return len(project.ledger.rounds())


@contextmanager
def running(*arguments, until):
    """A command that keeps running. Yields its output so far; it must stop cleanly on Ctrl-C."""
    command = [*ASKBOX, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = ""
        try:
            while until not in output:
                line = process.stdout.readline()
                assert line, output
                output += line
            yield output
        finally:
            process.send_signal(signal.SIGINT)
            output += process.communicate(timeout=PATIENCE_SECONDS)[0]
            print(output)
        assert process.returncode == 0
        assert "Traceback" not in output


class Site(ExitStack):
    """A Label Studio that the askbox commands point at. It deletes the projects that it made."""

    def __init__(self, local, truth, networks, monkeypatch):
        super().__init__()
        self.local, self.truth, self.networks = local, truth, networks
        monkeypatch.setenv("LABEL_STUDIO_URL", local.url)
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", local.login.token)
        self.environment = Environment.load()
        self.studio = Studio.from_environment(self.environment)

    def project(self, images=48, config=None, key="image", extra_data=(), source=None, **fields):
        source = source or self.truth.files[1].parent
        link = folder.link_to(source, self.local.files)
        if not link.exists():
            link.symlink_to(source)
        body = {"title": "test", "label_config": config or new_config(self.truth.classes), **fields}
        number = self.studio.call("POST", "projects/", body)["id"]
        self.callback(self.delete, number)
        self.studio.call("POST", "storages/localfiles/", {"project": number, "path": str(link)})
        names = [path.name for path in self.truth.files.values()][:images]
        tasks = [
            {key: f"/data/local-files/?d={link.name}/{name}", **dict(extra_data)} for name in names
        ]
        if tasks:
            self.studio.call("POST", f"projects/{number}/import", tasks)
        project = Project(self.studio, number, Environment.load())
        project.sync()
        return project

    def delete(self, number):
        for each, config in list(self.studio.project_configs()):
            if each == number or SIGN.format(number) in config:
                self.studio.call("DELETE", f"projects/{each}/")

    def annotator(self, project, user=None):
        return ApiAnnotator(project, self.truth, user=user)

    def teach(self, project, images=4):
        person = self.annotator(project)
        for _ in range(images):
            person.submit(person.next())
        return person

    def serve(self, host="127.0.0.1"):
        """In this process, which has the networks loaded. Returns the backend's URL."""
        listener = listen(host, 0, self.environment)
        return self.enter_context(
            running_backend(listener, self.studio, self.environment, self.networks)
        )
