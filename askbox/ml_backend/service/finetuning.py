"""Training a project's fine-tuned detector between rounds, a few seconds at a time."""

import time
from collections.abc import Iterator
from typing import ClassVar

from askbox.core.errors import AskboxError
from askbox.detector.finetuned.spell import Spell
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.service.click_boxes import stored_click_boxes
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.rounds import feature_store, latest_checkpoint, latest_model

SLICE_SECONDS = 4  # the backend looks at the answers between two slices
SAVED_EVERY = 250  # steps, so that a restart loses little
TURN_SECONDS = 600  # a project that has not worked on its spell for this long blocks no other


class Finetuner:
    # When each project last worked on its spell. They take turns, since a spell holds many images.
    _worked_at: ClassVar[dict[int, float]] = {}

    def __init__(self, project: Project, dispatcher: Dispatcher) -> None:
        self.project, self.dispatcher = project, dispatcher
        self.has_news = False  # it has finished training that the latest model lacks
        self._running: tuple[Spell, Iterator[str]] | None = None
        self._planned_for: object = None

    def step(self, is_idle: bool) -> str | None:
        """Works for a few seconds, and says on what. `is_idle`: nobody is answering."""
        project = self.project
        if self._running and self._running[0].material.classes != project.classes.keys:
            self._end()
        if self._running is None:
            self._plan(is_idle)
        if self._running is None:
            return None
        self._worked_at[project.id] = time.monotonic()
        with self.dispatcher.free_core() as is_free:
            try:
                return self._work(*self._running) if is_free else None
            except AskboxError as error:  # it is tried again once something has changed
                project.log.warning("%s", error)
                self._end()
            except Exception:
                self._end()
                raise
        return None

    def _plan(self, is_idle: bool) -> None:
        project, networks = self.project, self.dispatcher.here.networks
        circumstances = project.latest_model_folder(), is_idle
        if circumstances == self._planned_for:
            return
        self.has_news = False
        others = [at for number, at in list(self._worked_at.items()) if number != project.id]
        if any(time.monotonic() - at < TURN_SECONDS for at in others):
            return
        self._planned_for = circumstances
        self._worked_at.pop(project.id, None)
        if (model := latest_model(project, networks)) is None or not model.needs_finetuning:
            return
        state, checkpoint = project.loop_state(), latest_checkpoint(project)
        click_boxes, store = (
            stored_click_boxes(project.ledger, state),
            feature_store(project, networks),
        )
        if spell := Spell.due(state, click_boxes, model, store, checkpoint, is_last=is_idle):
            self._running = spell, spell.work()
        elif checkpoint:
            self.has_news = not model.has_finetuned(checkpoint.model)

    def _work(self, spell: Spell, work: Iterator[str]) -> str:
        deadline = time.monotonic() + SLICE_SECONDS
        for activity in work:
            is_done = spell.done == spell.steps
            if (is_done or spell.done % SAVED_EVERY == 0) and (checkpoint := spell.checkpoint()):
                checkpoint.write(self.project.checkpoint_file)
            if time.monotonic() > deadline:
                return activity
        self._running = self._planned_for = None  # it keeps its turn, to plan what follows
        return "Fine-tuning has finished"

    def _end(self) -> None:
        self._running = None
        self._worked_at.pop(self.project.id, None)
