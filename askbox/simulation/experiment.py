"""A folder of simulated runs. Each is saved after every round, and resumes from there."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from askbox.core.answers import Ask, Box, Kind
from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.core.files import write_atomically
from askbox.core.images import choose_display_range, content_digest
from askbox.core.progress import Track
from askbox.core.settings import Settings
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureStore
from askbox.loop import RoundResult, fit
from askbox.selectors.state import LoopState
from askbox.simulation import scoring
from askbox.simulation.annotator import Annotator, CarelessAnnotator
from askbox.simulation.compute import ComputeLedger, MeteredStore
from askbox.simulation.dataset import Split, SplitImages
from askbox.simulation.finetuning import FILE, Finetuning
from askbox.simulation.runner import Budget, Stage, advance
from askbox.simulation.scoring import Result
from askbox.simulation.warm_start import started_warm

# Format 2 has no validation tasks. In format 1, every budget also has a number of rounds, and no
# computing is counted.
RUN_FORMAT = 3
FULL = "full"  # every pool image boxed: not a policy of the product, but its ceiling


class RunInUse(AskboxError):
    """Another process is at work on it."""


class Conditions(BaseModel):
    """What all the runs in a folder share, so that they can be compared."""

    dataset: str  # a digest of the ground truth
    networks: tuple[str, str]
    settings: Settings
    wrong: float
    warm: str | None = None  # a digest of the warm start's boxes


class Run(BaseModel):
    format: int = RUN_FORMAT
    conditions: Conditions
    budget: Budget | None  # None for `full`
    results: list[Result] = []
    steps: int = 0
    computed: ComputeLedger = ComputeLedger()
    stage: Stage | None  # None once it is over


@dataclass(frozen=True)
class Experiment:
    folder: Path
    pool: Split
    test: Split
    settings: Settings
    wrong: float  # the share of wrong answers
    networks: Networks
    cache: Path
    warm: Mapping[int, tuple[Box, ...]] = field(default_factory=dict)  # a warm start's boxes

    @property
    def conditions(self) -> Conditions:
        truth = [(s.classes, s.objects, s.ignored) for s in (self.pool, self.test)]
        return Conditions(
            dataset=content_digest(repr(truth).encode()),
            networks=self.networks.names,
            settings=self.settings,
            wrong=self.wrong,
            warm=content_digest(repr(self.warm).encode()) if self.warm else None,
        )

    def check_folder(self) -> None:
        ours = self.conditions.model_dump()
        for run in read_runs(self.folder):
            if other := [k for k, v in run.conditions.model_dump().items() if v != ours[k]]:
                raise AskboxError(
                    f"The runs in {self.folder} differ from this one in: {', '.join(other)}. "
                    "Choose another --out folder."
                )
        if (self.folder / "results.json").exists() and not (self.folder / "runs").exists():
            raise AskboxError(f"{self.folder} holds other results. Choose another --out folder.")

    def run(self, policy: str, seed: int, budget: Budget, track: Track) -> Iterator[Result]:
        """Yields the rounds that were still to do."""
        path = self.folder / "runs" / f"{policy}-{seed}" / "run.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(path.with_suffix(".lock")).acquire(blocking=False)
        except Timeout:
            raise RunInUse(f"Another askbox is working on {path.parent}.") from None
        with lock:
            fresh = self._start(policy, seed, budget)
            run = _read_run(path) if path.exists() else fresh
            if run.budget != fresh.budget:
                raise AskboxError(
                    f"{path.parent} was run with other --hours or --rounds. "
                    "Delete it, or choose another --out folder."
                )
            if run.stage and run is fresh and policy != FULL:
                start = started_warm(run.stage.state, self.warm, self.pool, self.networks, track)
                run.stage = Stage(start, start.teaching_queue())
            images = SplitImages(self.pool, self.test)
            while run.stage:
                run.format, run.steps = RUN_FORMAT, run.steps + 1
                stage, fitted = self._step(run, path.parent, images, track)
                if fitted:
                    result = self._measure(policy, stage.state, fitted, images, track)
                    result.core_seconds = run.computed.seconds or None
                    run.results = [*(r for r in run.results if r.round != result.round), result]
                run.stage = stage if stage.queue else None
                write_atomically(path, run.model_dump_json(by_alias=True).encode())
                if fitted:
                    yield run.results[-1]
            for checkpoint in path.parent.glob(FILE.format(step="*")):
                checkpoint.unlink()

    def _start(self, policy: str, seed: int, budget: Budget) -> Run:
        settings = self.settings.changed(
            {"policy": "boxes" if policy == FULL else policy, "seed": seed}
        )
        start = LoopState(self.pool.classes, list(self.pool.files), [], settings)
        return Run(
            conditions=self.conditions,
            budget=None if policy == FULL else budget,
            stage=Stage(start, start.teaching_queue()),
        )

    def _step(
        self, run: Run, folder: Path, images: SplitImages, track: Track
    ) -> tuple[Stage, RoundResult | None]:
        assert run.stage
        state = run.stage.state
        seed = state.settings.seed, run.steps
        annotator = (
            CarelessAnnotator(self.pool.objects, seed, len(self.pool.classes), self.wrong)
            if self.wrong
            else Annotator(self.pool.objects, seed)
        )
        display_range = choose_display_range(self.pool.read, sorted(self.pool.files))
        meter = None
        if run.budget and run.budget.rounds is None:
            meter = MeteredStore(self.cache, self.networks, images, run.computed, display_range)
        store = meter or FeatureStore(self.cache, self.networks, images, display_range)
        finetuning = Finetuning.resume(folder, run.steps, state, store)
        if run.budget:
            stage, fitted = advance(
                run.stage, annotator, finetuning.learner, run.budget, track, meter
            )
        else:
            answers = [annotator.answer(Ask(Kind.BOXES, image)) for image in state.images]
            stage = Stage(replace(state, answers=answers, round=1), [])
            fitted = fit(stage.state, finetuning.learner, track)
        fitted = finetuning.follow(stage, fitted, run.budget, track)
        if meter:
            meter.stop()
        return stage, fitted

    def _measure(
        self, policy: str, state: LoopState, fitted: RoundResult, images: SplitImages, track: Track
    ) -> Result:
        found = scoring.detect_all(fitted.model, self.test, images.test_ids, track)
        seed = state.settings.seed
        name = f"runs/{policy}-{seed}/detections-{state.round}.json"
        write_atomically(
            self.folder / name, json.dumps(scoring.coco_results(found, self.test)).encode()
        )
        return Result(
            policy=policy,
            seed=seed,
            detections=name,
            **scoring.accuracy_figures(found, self.test),
            **scoring.labelling_figures(state, fitted, self.pool),
        )


def read_runs(folder: Path) -> list[Run]:
    return [_read_run(path) for path in sorted(folder.glob("runs/*/run.json"))]


def _read_run(path: Path) -> Run:
    try:
        run = Run.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise AskboxError(f"{path} is damaged. Delete its folder to run it again.") from error
    if run.format > RUN_FORMAT:
        raise from_newer_askbox(f"{path} was written by")
    if "known_classes" not in (settings := run.conditions.settings).model_fields_set:
        run.conditions.settings = settings.changed({"known_classes": "off"})  # it had none then
    return run
