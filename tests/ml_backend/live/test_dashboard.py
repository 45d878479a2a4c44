"""Auto-Annotation, the dashboard, its searches and the report, in Chromium."""

import csv
import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import httpx
from playwright.sync_api import expect

from askbox.core.answers import Answer, Ask, Kind
from askbox.core.boxes import match
from askbox.detector.head_learner import HeadLearner
from askbox.ml_backend.jobs.kinds import Executor, Job, Outcome
from askbox.ml_backend.service.diagnoses import stored_diagnosis
from askbox.ml_backend.service.searches import (
    Reply,
    Stage,
    request_search,
    stop_search,
    stored_searches,
)
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.web.dashboard.counts import read_counts
from askbox.ml_backend.web.server import listen, running_backend
from tests.commands import askbox
from tests.ml_backend.live.editor import SCREENSHOTS, open_editor
from tests.ml_backend.live.support import eventually, rounds

TITLE = "Shapes <sample>"
BROKEN_IMAGES = """async () => (await Promise.all([...document.images].map(image => {
    image.loading = "eager";
    return image.decode().then(() => 0, () => 1);
}))).filter(Boolean).length"""


def test_auto_annotation_and_the_dashboard(site, monkeypatch, tmp_path):
    monkeypatch.setattr("askbox.detector.heads.ensemble.MIN_STEPS", 120)
    _send_jobs_as_json(monkeypatch)
    project = site.project(images=20, title=TITLE)
    listener = listen("127.0.0.1", 0, site.environment)
    with ExitStack() as browser:
        with running_backend(listener, site.studio, site.environment, site.networks) as backend:
            askbox("connect", project.id)
            settings = "teach_objects=8", "round_minutes=600", "measure_costs=false"
            askbox("settings", project.id, *settings)
            person = site.teach(project)
            eventually(lambda: rounds(project), "the first round")
            for _ in range(7):
                person.submit(person.next())
            _overlook_an_object(person)
            askbox("settings", project.id, "hard_switch=true")
            askbox("train", project.id)
            editor = browser.enter_context(open_editor(site.local, person))
            url = f"{backend}/dashboard/{project.id}"
            _auto_annotate(editor, project)
            _use_the_dashboard(editor.page, url, project)
            _see_the_mistakes(editor.page, url, project)
            _find_more_like_a_box(editor.page, url, project)
        _serve_the_searches(site, project, person, monkeypatch)
        _read_the_report(editor.page, project, tmp_path)


def _send_jobs_as_json(monkeypatch):
    """As they travel to a worker and back."""
    execute = Executor.execute

    def by_way_of_json(self, job, track):
        outcome = execute(self, Job.model_validate_json(job.model_dump_json()), track)
        return Outcome.model_validate_json(outcome.model_dump_json())

    monkeypatch.setattr(Executor, "execute", by_way_of_json)


def _overlook_an_object(person):
    """The simulated annotator leaves out a box, so a model that is right has a false alarm."""
    served = person.next()
    ask = Ask(Kind.BOXES, served.ask.image)
    answer = Answer(ask.kind, ask.image, tuple(person.annotator.objects[ask.image][1:]))
    person.submit(replace(served, ask=ask, prediction=None), [answer])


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
    eventually(lambda: "Being drawn" not in httpx.get(url).text, "the pictures")
    page.goto(url)
    requests.clear()
    page.reload()
    assert all(each.startswith((url.rpartition("/")[0], "data:")) for each in requests)
    expect(page.get_by_text("admin@askbox.localhost")).to_be_visible()
    expect(page.get_by_text("because the hard switch has fired")).to_be_visible()
    expect(page.locator("h1")).to_have_text(TITLE)
    expect(page.locator(".samples img")).to_have_count(6)
    assert page.locator(".samples rect").count() and not page.evaluate(BROKEN_IMAGES)
    page.screenshot(path=SCREENSHOTS / "dashboard.png", full_page=True)

    page.fill("#delta", "7")
    page.click("#settings button")
    expect(page.get_by_role("alert")).to_contain_text("delta must be a number from 0 to 1")
    page.fill("#delta", "0")
    expect(page.locator("output")).to_contain_text(re.compile("^0 of|No clicked"))
    askbox("settings", project.id, "gamma=0.7")  # the open page must not undo this
    page.fill("#delta", "0.25")
    page.click("#settings button")
    expect(page.get_by_text("Saved.")).to_be_visible()
    project.reload()
    assert (project.state.settings.delta, project.state.settings.gamma) == (0.25, 0.7)
    assert httpx.post(url, data={"delta": 1}).status_code == 403


def _see_the_mistakes(page, url, project):
    """The matrix holds every boxed object, and leads to a picture that opens its task."""
    diagnosis, mistakes = stored_diagnosis(project), f"{url}/mistakes"
    eventually(lambda: "Being drawn" not in httpx.get(mistakes).text, "the pictures")
    assert diagnosis.samples.keys().isdisjoint(case.image for case in diagnosis.cases)
    page.goto(mistakes)
    assert not page.evaluate(BROKEN_IMAGES)
    page.screenshot(path=SCREENSHOTS / "mistakes.png", full_page=True)
    cell = page.locator(".matrix .wrong a").last
    count = int(cell.inner_text())
    cell.click()
    expect(page.locator(".tile")).to_have_count(count)

    picture = httpx.get(httpx.URL(url).join(page.locator(".tile img").first.get_attribute("src")))
    assert picture.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert httpx.get(f"{url}/pictures/..%2Fledger.sqlite").status_code == 404

    link = page.locator(".tile figcaption a").first
    task = int(link.inner_text().removeprefix("#"))
    assert task in {case.image for case in diagnosis.cases}
    page.goto(link.get_attribute("href"))
    page.wait_for_function(f"window.Htx?.task?.id == {task}")


def _find_more_like_a_box(page, url, project):
    page.goto(url)
    page.get_by_role("link", name="circle", exact=True).click()
    form = page.locator("#examples form").first
    fields = form.evaluate("form => Object.fromEntries(new FormData(form))")
    for wrong in ({"box": "0 0 2 nan"}, {"box": "0"}, {"key": "<cat>"}, {"digest": "old"}):
        refusal = httpx.post(f"{url}/searches", data=fields | wrong)
        assert refusal.status_code == 400 and "<cat>" not in refusal.text
    form.get_by_role("button").click()
    expect(page.get_by_role("status")).to_contain_text("at the head of the queue")
    assert httpx.post(f"{url}/searches", data=fields).status_code == 303  # a second press
    assert len(stored_searches(project)) == 1
    page.goto("about:blank")


def _serve_the_searches(site, project, person, monkeypatch):
    """Each step is a new backend's, as after a restart."""

    def step():
        supervisor = Supervisor(site.studio, site.environment, site.networks)
        supervisor.poll()
        project.reload()
        project.sync()
        assert project.ledger.note("last_error") is None
        return stored_searches(project)

    monkeypatch.setattr("askbox.ml_backend.service.schedule.is_due", lambda *_: False)
    person.submit(person.next())  # Label Studio first serves the task that the editor had opened
    (circles,) = step()
    while circles.stage is Stage.ASKING:
        served = person.next()
        assert served.task in {each.task for each in circles.asked}
        person.submit(served)
        (circles,) = step()
    assert circles.stage is Stage.SERVED and circles.count(Reply.YES)

    monkeypatch.setattr("askbox.ml_backend.service.searching.JOB_IMAGES", 4)
    request_search(project, "square")
    assert step()[1].searched == 4
    squares = eventually(lambda: (last := step()[1]).stage is Stage.ASKING and last)
    assert squares.searched == len(project.loop_state().incomplete) > 4

    learned, fit = {}, HeadLearner.fit

    def spying(self, classes, labels, *rest):
        learned.update(labels)
        return fit(self, classes, labels, *rest)

    monkeypatch.setattr(HeadLearner, "fit", spying)
    monkeypatch.setattr("askbox.detector.heads.ensemble.MIN_STEPS", 40)
    askbox("train", project.id)
    confirmed = {(image, box.xyxy) for image, each in learned.items() for box in each.confirmed}
    # The editor's open task may have boxed one of these images, and drawn boxes overrule a yes.
    agreed = [e for e in circles.asked if e.reply is Reply.YES and not learned[e.image].drawn]
    assert agreed and confirmed >= {(each.image, each.xyxy) for each in agreed}
    waiting = {each.task for each in squares.asked}
    assert person.next().task in waiting  # still first, after another round

    stop_search(project, squares.number)
    assert step()[1].count(Reply.NONE) == len(squares.asked)
    assert waiting.isdisjoint(project.tasks.open)


def _read_the_report(page, project, folder):
    """It needs no server, and no difference from Label Studio's counts goes unexplained."""
    askbox("report", project.id, "--out", folder / "report.html", "--csv", folder / "tables")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(TITLE)
    assert page.locator(".tile img").count() and not page.evaluate(BROKEN_IMAGES)
    assert page.locator("form, script").count() == 0
    assert all(each.startswith(("data:", page.url)) for each in requests)

    with (folder / "tables" / "classes.csv").open(encoding="utf-8-sig", newline="") as file:
        checked = {row["class"]: int(row["checked"]) for row in csv.DictReader(file)}
    boxes = [box for each in project.tasks.labels.values() for box in each.drawn or ()]
    assert checked == Counter(project.interface.titles[box.label] for box in boxes)
    reasons = [why for each in read_counts(project).tables for why, _ in each.differences]
    assert reasons and not [why for why in reasons if "not read yet" in why]
