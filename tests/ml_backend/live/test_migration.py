"""Upgrading a project that the released askbox 0.2.0, taken from git, has really made."""

import json
from collections import Counter
from pathlib import Path

import httpx
from lxml import etree

from askbox.core.answers import Kind
from askbox.label_config.interface import parse
from askbox.label_config.user_config import with_classes
from askbox.ml_backend.service.migration import backup_path
from askbox.ml_backend.service.supervisor import Supervisor
from tests.commands import askbox, refusal
from tests.ml_backend.live.servers import Relay, http_server
from tests.ml_backend.live.support import annotations, download, exported, status
from tests.ml_backend.live.test_connect import THEIRS
from tests.released import run_old_askbox


def comparable(folder):
    """An export, less the sides of click-made boxes, which depend on the detector's version."""
    coco = json.loads((folder / "annotations.json").read_text())
    boxes = [
        (a["image_id"], a["category_id"], a["provenance"] == "click" or a["bbox"])
        for a in coco["annotations"]
    ]
    return coco["images"], coco["categories"], boxes


def submissions(project):
    project.reload()
    project.sync()
    return Counter(
        (each.user, each.time, each.answer and (each.answer.kind, each.answer.image))
        for each in project.tasks.submissions
    )


def shape(config):
    return [
        (tag.tag, dict(tag.attrib) | {"hotkey": ""}) for tag in parse(config).iter(etree.Element)
    ]


def test_an_upgrade_that_is_cut_off_at_every_step_loses_nothing(
    site, shapes, tmp_path, monkeypatch
):
    project = site.project(
        14, THEIRS, "img", {"caption": "A caption"}, expert_instruction="<p>Be brief.</p>"
    )
    original, pool = dict(project.fields), shapes.files[1].parents[1] / "pool.json"
    project.ledger.path.unlink()  # so that the ledger is one of 0.2.0 too
    script = Path(__file__).with_name("old_project.py")
    run_old_askbox(script, tmp_path / "old", project.id, pool, tmp_path / "0.2.0")
    before = submissions(project)
    assert {key[2][0] for key in before if key[2]} == set(Kind)
    assert len({key[0] for key in before}) == 2
    (tmp_path / "old.json").write_bytes(
        download(site.studio, project.id, "JSON", download_all_tasks=True)
    )
    Supervisor(site.studio, site.environment, site.networks).poll()
    assert f"askbox connect {project.id}" in project.ledger.note("last_error")
    assert "0.2.0" in refusal("train", project.id)
    unchanged = exported(project, tmp_path / "before", "--partial")

    relay, seen = Relay(site.local.url), set()

    def cut_off_at_each_new_kind_of_change(request):
        """The change is made, but its reply is lost, as when the command is killed just then."""
        response = relay.forward(request)
        kind = request.method, request.url.path.strip("/0123456789"), request.content[:20]
        if request.method == "GET" or kind in seen:
            return response
        seen.add(kind)
        return httpx.Response(502)

    relay.fault = cut_off_at_each_new_kind_of_change
    with monkeypatch.context() as patch, http_server(relay) as url:
        patch.setenv("LABEL_STUDIO_URL", url)
        while project.legacy:
            assert "502" in refusal("connect", project.id)
            assert submissions(project) == before
    assert len(seen) > 8
    askbox("connect", project.id)

    assert submissions(project) == before
    assert shape(project.fields["label_config"]) == shape(with_classes(THEIRS, ["arrow"]))
    assert '<Label value="circle"/>' in project.fields["label_config"]
    for name in ("task_number", "sampling", "expert_instruction", "show_instruction"):
        assert project.fields[name] == original[name]
    assert project.fields["total_predictions_number"] == 0
    assert [len(each) for each in annotations(project).values()] == [1] * 4
    assert "askbox_" not in str(annotations(project))
    assert status(project)["settings"]["gamma"] == 0.3
    assert site.annotator(project).next().ask.kind is Kind.BOXES

    assert exported(project, tmp_path / "after", "--partial") == unchanged
    assert comparable(tmp_path / "after") == comparable(tmp_path / "0.2.0")
    config = "--config", backup_path(project).with_suffix(".xml")
    for name, file in (("backup", backup_path(project)), ("file", tmp_path / "old.json")):
        exported([file], tmp_path / name, "--partial", "--images", shapes.files[1].parent, *config)
        assert comparable(tmp_path / name) == comparable(tmp_path / "0.2.0")
