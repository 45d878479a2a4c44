import json
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager

from askbox.core.environment import Environment
from askbox.label_config.templates import new_config
from askbox.ml_backend.service import folder
from askbox.ml_backend.service.project import Project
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

    def project(self, images=48, config=None, key="image", extra_data=(), **fields):
        source = self.truth.files[1].parent
        link = folder.link_to(source, self.local.files)
        if not link.exists():
            link.symlink_to(source)
        body = {"title": "test", "label_config": config or new_config(self.truth.classes), **fields}
        number = self.studio.call("POST", "projects/", body)["id"]
        self.callback(self._delete, number)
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

    def _delete(self, number):
        if number in dict(self.studio.project_configs()):
            self.studio.call("DELETE", f"projects/{number}/")

    def annotator(self, project, user=None):
        return ApiAnnotator(project, self.truth, user=user)

    def teach(self, project, images=4):
        person = self.annotator(project)
        for _ in range(images):
            person.submit(person.next())
        return person

    def serve(self):
        """In this process, which has the networks loaded. Returns the backend's URL."""
        listener = listen("127.0.0.1", 0, self.environment)
        return self.enter_context(
            running_backend(listener, self.studio, self.environment, self.networks)
        )
