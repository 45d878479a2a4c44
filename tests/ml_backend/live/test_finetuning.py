"""The fine-tuned detector of a live project, for a few steps."""

import json
import threading

import pytest

from askbox import Detector
from askbox.core.progress import silently
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Executor
from askbox.ml_backend.service import adoption
from askbox.ml_backend.service.finetuning import Finetuner
from askbox.ml_backend.service.reconciler import ProjectReconciler
from askbox.ml_backend.service.rounds import latest_checkpoint, latest_model, train_now
from askbox.ml_backend.service.settings import change_settings
from askbox.ml_backend.service.shipping import ship
from askbox.ml_backend.service.status import read_status


@pytest.fixture
def taught(site, monkeypatch):
    """Makes a project whose first answers are in, and which fine-tunes for three steps."""
    monkeypatch.setenv("ASKBOX_FINETUNE_STEPS", "3")
    monkeypatch.setattr("askbox.detector.finetuned.schedule.MIN_OBJECTS", 1)
    monkeypatch.setattr("askbox.ml_backend.service.finetuning.SLICE_SECONDS", 0)
    monkeypatch.setattr("askbox.ml_backend.service.schedule.QUIET_SECONDS", 0)
    monkeypatch.setattr(Finetuner, "_worked_at", {})

    def make():
        project = site.project(images=9)
        adoption.connect(project, None)
        change_settings(project, {"proposer": "off", "segmenter": "off", "mirror": False})
        site.teach(project)
        return project

    return make


@pytest.mark.slow
def test_it_trains_between_rounds_and_reaches_the_model_once_people_pause(
    site, taught, shapes, networks, monkeypatch, tmp_path
):
    project = taught()
    dispatcher = Dispatcher(Executor(site.studio, site.environment, networks))
    reconciler, activities = ProjectReconciler(project, dispatcher, threading.Event()), set()
    while reconciler.step():
        activities.add(project.ledger.note("activity")[0])
    assert "Fine-tuning (step 2 of 3)" in activities
    assert (len(project.ledger.rounds()), latest_checkpoint(project).record.steps) == (1, 3)
    assert "fine-tuned" not in read_status(project).learner

    monkeypatch.setattr("askbox.ml_backend.service.schedule.IDLE_SECONDS", 0)
    for _ in range(3):
        reconciler.step()
    assert len(project.ledger.rounds()) == 2
    assert latest_model(project, networks).has_finetuned(latest_checkpoint(project).model)
    assert "fine-tuned" in read_status(project).learner

    project.report_unreadable({next(iter(project.loop_state().labels)): "its file is gone"})
    assert latest_checkpoint(project).record.steps == 3

    ship(project, tmp_path, silently, small=True)
    card = json.loads((tmp_path / "model.json").read_text())
    assert card["accuracy"] is None and card["agreement"] is not None
    assert (tmp_path / "model.onnx").stat().st_size < 20e6
    assert Detector.load(tmp_path).classes == shapes.classes


@pytest.mark.slow
def test_two_projects_take_turns_and_a_finished_detector_does_not_wait(site, taught, networks):
    dispatcher = Dispatcher(Executor(site.studio, site.environment, networks))
    first, second = (Finetuner(taught(), dispatcher) for _ in range(2))
    for each in first, second:
        train_now(each.project, networks, silently)

    while first.step(is_idle=False):
        assert second.step(is_idle=False) is None
    assert first.has_news and latest_checkpoint(second.project) is None

    while second.step(is_idle=False):
        assert first.step(is_idle=False) is None
        assert first.has_news
    assert second.has_news and latest_checkpoint(second.project).record.steps == 3
