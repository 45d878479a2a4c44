"""Auto-Annotation and the dashboard, in Chromium."""

import re

import httpx
from playwright.sync_api import expect

from askbox.core.boxes import match
from tests.commands import askbox
from tests.ml_backend.live.editor import SCREENSHOTS, open_editor
from tests.ml_backend.live.support import eventually, rounds


def test_auto_annotation_and_the_dashboard(site, monkeypatch):
    monkeypatch.setattr("askbox.detector.heads.ensemble.MIN_STEPS", 120)
    project = site.project(images=20)
    backend = site.serve()
    askbox("connect", project.id)
    askbox("settings", project.id, "teach_objects=8", "round_minutes=600", "measure_costs=false")
    person = site.teach(project)
    eventually(lambda: rounds(project), "the first round")
    for _ in range(8):
        person.submit(person.next())
    askbox("settings", project.id, "hard_switch=true")
    askbox("train", project.id)
    with open_editor(site.local, person) as editor:
        _auto_annotate(editor, project)
        _use_the_dashboard(editor.page, f"{backend}/dashboard/{project.id}", project)


def _auto_annotate(editor, project):
    """A click on an object gives its box, with its class."""
    page, wanted = editor.page, editor.person.annotator.objects[editor.served.ask.image][0]
    editor.delete_all_regions()
    page.get_by_text("Auto-Annotation").click()
    page.get_by_text("Auto-Accept Suggestions").click()
    page.locator(".lsf-tool_smart:visible").first.click()
    x0, y0, x1, y1 = wanted.xyxy
    with page.expect_response(lambda response: "interactive-annotating" in response.url):
        page.mouse.click(*editor.at((x0 + x1) / 2, (y0 + y1) / 2))
    page.wait_for_function(
        "Htx.annotationStore.selected.regions.some(r => r.type == 'rectangleregion')"
    )
    editor.screenshot("auto-annotation")
    editor.submit()
    project.sync()
    assert match(project.tasks.answers[-1].boxes, [wanted]) == [0]


def _use_the_dashboard(page, url, project):
    page.unroute_all()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    requests.clear()
    page.reload()
    assert all(each.startswith((url.rpartition("/")[0], "data:")) for each in requests)
    expect(page.get_by_text("admin@askbox.localhost")).to_be_visible()
    expect(page.get_by_text("because the hard switch has fired")).to_be_visible()
    page.screenshot(path=SCREENSHOTS / "dashboard.png", full_page=True)

    page.fill("#delta", "7")
    page.click("button")
    expect(page.get_by_role("alert")).to_contain_text("delta must be a number from 0 to 1")
    page.fill("#delta", "0")
    expect(page.locator("output")).to_contain_text(re.compile("^0 of|No clicked"))
    askbox("settings", project.id, "gamma=0.7")  # the open page must not undo this
    page.fill("#delta", "0.25")
    page.click("button")
    expect(page.get_by_text("Saved.")).to_be_visible()
    project.reload()
    assert (project.state.settings.delta, project.state.settings.gamma) == (0.25, 0.7)
    assert httpx.post(url, data={"delta": 1}).status_code == 403
