"""The label stream in Chromium. Screenshots land in screenshots/."""

import pytest

from askbox.core.answers import Kind
from askbox.core.boxes import corners
from askbox.ml_backend.service.queue import Queue
from tests.commands import askbox
from tests.ml_backend.live.editor import open_editor
from tests.ml_backend.live.support import backend_of, eventually, rounds, status

PROMPTS = {
    Kind.BOXES: "box every circle, square and triangle",
    Kind.CLICKS: "Click once on the centre",
    Kind.YES_NO: "Does the box fit one",
    Kind.CLASS: "Which object does the box fit",
}


class Session:
    """Checks each task's template, and that askbox reads back what was entered."""

    def __init__(self, editor, project):
        self.editor, self.project = editor, project
        self.seen = []
        self.backend_paused = project.lock("queue")  # so that rounds come only on request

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
        read = self.project.tasks.answers[-1]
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
        askbox("settings", project.id, *settings)
        before = rounds(project)
        project.studio.call("POST", f"ml/{backend_of(project)['id']}/train", {})
        self.backend_paused.release()
        eventually(lambda: rounds(project) > before, "the round")
        self.backend_paused.acquire()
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


def test_one_stream_leads_through_every_template_and_both_switches(site, monkeypatch):
    monkeypatch.setattr("askbox.detector.heads.ensemble.MIN_STEPS", 120)
    project = site.project(images=30)
    site.serve()
    askbox("connect", project.id)
    askbox(
        "settings",
        project.id,
        "teach_objects=10",
        "policy=hard-switch",  # on shapes, auto may find the model's boxes cheaper than clicks
        "round_minutes=0.5",
        "delta=0",
        "grid=false",
        "segmenter=off",
        "measure_costs=false",
        "gain_minutes=6000",
    )
    project.reload()
    teaching_order = list(Queue.of(project).asks)

    with open_editor(site.local, site.annotator(project)) as editor:
        session = Session(editor, project)
        while project.loop_state().is_teaching:
            session.answer()
        assert [served.task for served in session.seen] == teaching_order[: len(session.seen)]
        eventually(lambda: rounds(project), "the first round, which nobody asked for")
        session.backend_paused.acquire()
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
        session.next_round("policy=auto", "delta=1", "round_minutes=0.5")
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

    session.backend_paused.release()
    assert {served.ask.kind for served in session.seen} == set(Kind)
    assert status(project)["queued"]["clicks"] == 0
