"""The label-studio-ml subclass. That package's 2.x is only on GitHub, so install it to run this."""

import threading
from importlib.util import find_spec

import pytest
from waitress.server import create_server

from tests.commands import askbox
from tests.ml_backend.live.support import backend_of, eventually, rounds


@pytest.mark.skipif(not find_spec("label_studio_ml"), reason="label-studio-ml is not installed")
def test_label_studio_ml_serves_the_same_loop(site, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_DIR", str(tmp_path))
    from label_studio_ml.api import init_app

    from askbox import adapter

    server = create_server(init_app(model_class=adapter.AskboxModel), host="127.0.0.1", port=0)
    threading.Thread(target=server.run, daemon=True).start()
    project, call = site.project(images=8), site.studio.call
    askbox("connect", project.id)
    project.reload()
    backend = {"project": project.work["id"], "url": f"http://127.0.0.1:{server.effective_port}"}
    backend["extra_params"] = '{"teach_objects": 5, "policy": "correct"}'
    number = call("POST", "ml/", {**backend, "title": "ours"})["id"]
    site.callback(adapter._supervisor().stop)
    person = site.teach(project, images=3)
    eventually(lambda: rounds(project), "the first round")
    assert person.next().prediction["model_version"] == "askbox-1"
    call("POST", f"ml/{number}/train", {})
    eventually(lambda: rounds(project) == 2, "Start Training")
    assert backend_of(project)["model_version"] == "askbox-2"
    assert project.reload() or project.state.settings.policy == "correct"
