"""The label stream in Chromium. Screenshots land in screenshots/."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from askbox.answers import Kind
from askbox.boxes import corners, match
from askbox.ml_backend.queue import Queue
from tests.commands import askbox
from tests.live.editor import SCREENSHOTS, open_editor
from tests.live.support import eventually, rounds, status

PROMPTS = {
    Kind.BOXES: "Box every circle, square and triangle",
    Kind.CLICKS: "Click once on the centre",
    Kind.YES_NO: "Does the box fit one",
    Kind.CLASS: "Which object does the box fit",
}


class Session:
    """Checks each task's template, and that askbox reads back what was entered."""

    def __init__(self, editor, project):
        self.editor, self.project = editor, project
        self.seen = []

    def answer(self, screenshot=None):
        editor, served = self.editor, self.editor.served
        assert [kind for kind, prompt in PROMPTS.items() if prompt in editor.text] == [
            served.ask.kind
        ]
        (entered,) = editor.fill_in()
        if screenshot or served.ask.kind not in {each.ask.kind for each in self.seen}:
            editor.screenshot(screenshot or served.ask.kind)
        editor.submit()
        self.seen.append(served)

        self.project.sync()
        read = self.project.work.answers[-1]
        assert (read.kind, read.denied) == (entered.kind, entered.denied)
        for got, wanted in zip(_objects(read), _objects(entered), strict=True):
            assert got == pytest.approx(wanted, abs=0.02)

    def answer_until(self, wanted):
        for _ in range(30):
            if wanted(self.editor.served):
                return
            self.answer()
        pytest.fail("the stream never got there")

    def next_round(self, *settings):
        """Start Training, while a task is open in the browser; that task is then submitted."""
        project = self.project
        with project.lock("queue"):  # so that no round is under way with the old settings
            askbox("settings", project.id, *settings)
            before = rounds(project)
            project.studio.call("POST", f"ml/{project.our_backend()['id']}/train", {})
        eventually(lambda: rounds(project) > before, "the round")
        # A round that starts by itself, as when the queue runs low, must add no questions.
        askbox("settings", project.id, "round_minutes=600", "policy=hard-switch")
        self.answer()


def _objects(answer):
    boxes = [
        (box.label, *xyxy) for box, xyxy in zip(answer.boxes, corners(answer.boxes), strict=True)
    ]
    return sorted(
        boxes + [(click.label, *click.xy) for click in answer.clicks],
        key=lambda o: (o[0], o[1] + 7 * o[2]),
    )


def version_of(served):
    return served.prediction["model_version"]


def _auto_annotate(editor, project):
    """A click on an object gives its box, with its class."""
    page, wanted = editor.page, editor.person.annotator.objects[editor.served.ask.image][0]
    editor.delete_all_regions()
    page.get_by_text("Auto-Annotation").click()
    page.get_by_text("Auto-Accept Suggestions").click()
    page.keyboard.press("m")
    x0, y0, x1, y1 = wanted.xyxy
    with page.expect_response(lambda response: "interactive-annotating" in response.url):
        page.mouse.click(*editor.at((x0 + x1) / 2, (y0 + y1) / 2))
    page.wait_for_function(
        "Htx.annotationStore.selected.regions.some(r => r.type == 'rectangleregion')"
    )
    editor.screenshot("auto-annotation")
    editor.submit()
    project.sync()
    assert match(project.work.answers[-1].boxes, [wanted]) == [0]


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


def test_one_stream_leads_through_every_template_and_both_switches(site):
    project = site.project()
    backend = site.serve()
    askbox("connect", project.id)
    askbox(
        "settings",
        project.id,
        "teach_objects=10",
        "round_minutes=0.5",
        "delta=0",
        "grid=false",
        "measure_costs=false",
        "gain_minutes=6000",
    )
    project.reload()
    teaching_order = list(Queue.of(project).asks)

    with open_editor(site.local, site.annotator(project)) as editor:
        session = Session(editor, project)
        while project.situation().is_teaching:
            session.answer()
        assert [served.task for served in session.seen] == teaching_order[: len(session.seen)]
        eventually(lambda: rounds(project), "the first round, which nobody asked for")
        askbox("settings", project.id, "round_minutes=600")  # from here, rounds come on request
        session.answer()  # it has been open since before the round

        ranked = list(Queue.of(project).remaining(project))
        start = len(session.seen)
        session.answer_until(lambda served: served.ask.kind is Kind.CLICKS)
        editor.delete_all_regions()  # the template must survive that
        session.answer()
        session.answer()
        assert [served.task for served in session.seen[start:]] == ranked[
            : len(session.seen) - start
        ]
        assert {version_of(served) for served in session.seen[:start]} == {"askbox-0"}
        assert {version_of(served) for served in session.seen[start:]} == {"askbox-1"}
        images = [task for task in ranked if task in teaching_order]
        assert images != [task for task in teaching_order if task in images]

        # The soft switch: a clicked image comes back for boxes, with its click-made ones drawn.
        clicked = {served.ask.image for served in session.seen if served.ask.kind is Kind.CLICKS}
        session.next_round("delta=1", "round_minutes=0.5")
        session.answer_until(lambda served: served.ask.kind is Kind.BOXES)
        assert editor.served.ask.image in clicked
        assert editor.served.ask.boxes
        editor.screenshot("soft-switch")

        session.next_round("policy=toa", "round_minutes=0.1", "cem_hard_mu=0")
        session.answer_until(lambda served: served.ask.kind is Kind.YES_NO)
        session.answer()

        # Class questions come once labels are dense; these constants say that they are.
        session.next_round("policy=toa", "round_minutes=0.2", "cem_hard_mu=10", "cem_rep_mu=10")
        session.answer_until(lambda served: served.ask.kind is Kind.CLASS)
        session.answer()

        assert not status(project)["hard_switch"]
        session.next_round("policy=hard-switch", "gamma=1", "gain_minutes=0.2")
        assert status(project)["hard_switch"]
        session.answer_until(lambda served: served.task in teaching_order)
        assert editor.served.ask.kind is Kind.BOXES
        assert version_of(editor.served) == f"askbox-{rounds(project)}"
        session.answer("hard-switch")

        _auto_annotate(editor, project)
        _use_the_dashboard(editor.page, f"{backend}/dashboard/{project.id}", project)

    assert {served.ask.kind for served in session.seen} == set(Kind)
    assert status(project)["queued"]["clicks"] == 0
