"""The fine-tuning that a live backend would do between two rounds, and after the last one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from askbox.core.progress import Track
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.checkpoint import Checkpoint, read_content
from askbox.detector.finetuned.learner import FusedLearner, with_finetuned
from askbox.detector.finetuned.schedule import steps_due
from askbox.detector.finetuned.spell import Spell
from askbox.detector.head_learner import HeadLearner, TrainedHeads
from askbox.loop import RoundResult, fit, measure
from askbox.selectors.state import LoopState
from askbox.simulation.compute import GRACE_SECONDS, MeteredStore
from askbox.simulation.runner import CHECKPOINT_MINUTES, Budget, Stage

FILE = "finetuned-{step}.safetensors"  # by the run's step, so that a resumed run repeats itself


@dataclass
class Finetuning:
    """Of one step of a run."""

    store: FeatureStore
    checkpoint: Checkpoint | None
    file: Path  # where the step leaves its checkpoint

    @classmethod
    def resume(cls, folder: Path, step: int, state: LoopState, store: FeatureStore) -> Self:
        (folder / FILE.format(step=step - 2)).unlink(missing_ok=True)
        content = read_content(folder / FILE.format(step=step - 1))
        checkpoint = Checkpoint.of(content, state, store.display_range)
        return cls(store, checkpoint, folder / FILE.format(step=step))

    @property
    def learner(self) -> FusedLearner:
        return FusedLearner(HeadLearner(self.store), self.checkpoint)

    def follow(
        self, stage: Stage, fitted: RoundResult | None, budget: Budget | None, track: Track
    ) -> RoundResult | None:
        """Trains after a round, for the next one's model. The last round's model waits for it."""
        state = stage.state
        if stage.queue:
            if fitted and budget:
                self._train(state, fitted, _next_round(state, budget), False, track)
            if self.checkpoint:
                self.checkpoint.write(self.file)
            return fitted
        record = self.checkpoint.record if self.checkpoint else None
        if not (state.round and steps_due(record, state.labels, is_last=True)):
            return fitted
        # There is no new model if the step's first task did not fit into the budget.
        last = fitted or fit(state, self.learner, track)
        if not self._train(state, last, state.seconds + GRACE_SECONDS, True, track):
            return fitted
        assert isinstance(last.model, TrainedHeads)
        return measure(state, with_finetuned(last.model, self.checkpoint, track), track)

    def _train(
        self, state: LoopState, fitted: RoundResult, until: float, is_last: bool, track: Track
    ) -> bool:
        """Returns whether it trained. A metered run stops at `until`, in human seconds."""
        heads = fitted.model
        assert isinstance(heads, TrainedHeads)
        meter = self.store if isinstance(self.store, MeteredStore) else None
        before = self.checkpoint
        while spell := Spell.due(
            state, heads.click_boxes, heads.model, self.store, self.checkpoint, is_last
        ):
            spell.run(track, lambda: meter is None or meter.done_at < until)
            self.checkpoint = spell.checkpoint() or self.checkpoint
            if spell.done < spell.steps:
                break
        return self.checkpoint is not before


def _next_round(state: LoopState, budget: Budget) -> float:
    """The human time at which the next round starts, at the earliest."""
    fixed = [60 * minutes for minutes in CHECKPOINT_MINUTES if 60 * minutes > state.seconds]
    return min(state.seconds + state.round_seconds, 3600 * budget.hours, *fixed)
