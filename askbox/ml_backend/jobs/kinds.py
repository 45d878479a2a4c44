"""The kinds of job. Each holds all that it needs, and running one twice does no harm."""

import time

from pydantic import BaseModel, ConfigDict

from askbox.core.answers import Ask, Box
from askbox.core.depth import DisplayRange
from askbox.core.environment import Environment, feature_folder
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.progress import Track
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.finetuned.checkpoint import Checkpoint
from askbox.detector.finetuned.learner import FusedLearner
from askbox.detector.head_learner import HeadLearner
from askbox.evaluation.diagnosis import Diagnosis, diagnose
from askbox.evaluation.stats import ValidationStats
from askbox.evaluation.summary import RoundSummary
from askbox.loop import fit, select, summarise
from askbox.ml_backend.jobs.search import Scan, Scanned, scan
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.fetch import TaskImages
from askbox.selectors.state import LoopState

JOB_FORMAT = 5
BINARY = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Extraction(BaseModel):
    """Features for the job's images in turn, as far as the time reaches."""

    feature_config: FeatureConfig
    seconds: float


class Round(BaseModel):
    model_config = BINARY

    loop_state: LoopState
    categories: list[tuple[int, str]]
    compute_at_most: int
    checkpoint: bytes | None = None  # of the fine-tuned detector


class Job(BaseModel):
    format: int = JOB_FORMAT
    networks: tuple[str, str]
    urls: dict[int, str]
    digests: dict[str, str] = {}
    display_range: DisplayRange | None = None
    work: Extraction | Round | Scan


class Trained(BaseModel):
    model_config = BINARY

    files: dict[str, bytes]  # the model's
    asks: list[Ask]
    click_boxes: dict[int, tuple[Box, ...]]
    stats: ValidationStats
    hard_switch: bool
    summary: RoundSummary
    diagnosis: Diagnosis


class Outcome(BaseModel):
    digests: dict[str, str] = {}
    unreadable: dict[int, str] = {}
    extracted: list[int] = []
    trained: Trained | None = None
    scanned: Scanned | None = None
    error: str | None = None  # from a worker; a job that runs here raises


class Executor:
    """Runs jobs in this process."""

    def __init__(self, studio: Studio, environment: Environment, networks: Networks) -> None:
        self.studio, self.environment, self.networks = studio, environment, networks

    def execute(self, job: Job, track: Track) -> Outcome:
        if (job.format, job.networks) != (JOB_FORMAT, self.networks.names):
            raise AskboxError(
                "It differs from the backend in its version, ASKBOX_ENCODER or ASKBOX_PROPOSER."
            )
        images = TaskImages(self.studio, self.environment.image_hosts, job.urls, job.digests)
        store = FeatureStore(feature_folder(), self.networks, images, job.display_range)
        if isinstance(job.work, Round):
            outcome = _round(job.work, store, track)
        elif isinstance(job.work, Scan):
            outcome = Outcome(scanned=scan(job.work, store))
        else:
            outcome = _extract(job.work, list(job.urls), store)
        outcome.digests = images.found
        return outcome


def _extract(work: Extraction, images: list[int], store: FeatureStore) -> Outcome:
    outcome, deadline = Outcome(), time.monotonic() + work.seconds
    for image in images:
        try:
            store.get(image, work.feature_config)
            outcome.extracted.append(image)
        except UnreadableImage as error:
            outcome.unreadable[image] = str(error)
        if time.monotonic() > deadline:
            break
    return outcome


def _round(work: Round, store: FeatureStore, track: Track) -> Outcome:
    state = work.loop_state
    checkpoint = Checkpoint.of(work.checkpoint, state, store.display_range)
    fitted = fit(state, FusedLearner(HeadLearner(store), checkpoint), track)
    asks = select(state, fitted, track, work.compute_at_most)
    diagnosis = diagnose(state, fitted.model, fitted.stats.thresholds, asks, track)
    digests = {i: digest for i in diagnosis.pictured if (digest := store.images.digest(i))}
    trained = Trained(
        diagnosis=diagnosis.model_copy(update={"digests": digests}),
        asks=asks,
        click_boxes=dict(fitted.model.click_boxes),
        files=fitted.model.files(work.categories),
        stats=fitted.stats,
        hard_switch=fitted.hard_switch,
        summary=summarise(state, fitted),
    )
    return Outcome(unreadable=dict(fitted.model.unreadable), trained=trained)
