"""The two kinds of job. Each holds all that it needs, and running one twice does no harm."""

import time
from statistics import mean

from pydantic import BaseModel, ConfigDict

from askbox.answers import Ask
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.pretrained import Pretrained
from askbox.detector.storage import model_files
from askbox.environment import Environment, feature_folder
from askbox.errors import AskboxError, UnreadableImage
from askbox.loop import Lesson, choose, study
from askbox.ml_backend.client import Studio
from askbox.ml_backend.fetch import TaskImages
from askbox.ml_backend.ledger import Insight
from askbox.progress import Track
from askbox.selectors.evidence import Evidence
from askbox.selectors.finishing import Finisher
from askbox.selectors.switches import gain_ratio
from askbox.situation import Situation

JOB_FORMAT = 2


class Extraction(BaseModel):
    """Features for the job's images in turn, as far as the time reaches."""

    recipe: Recipe
    seconds: float


class Round(BaseModel):
    situation: Situation
    categories: list[tuple[int, str]]
    compute_at_most: int


class Job(BaseModel):
    format: int = JOB_FORMAT
    networks: tuple[str, str]
    urls: dict[int, str]
    digests: dict[str, str] = {}
    work: Extraction | Round


class Trained(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    files: dict[str, bytes]  # the model's
    asks: list[Ask]
    evidence: Evidence
    hard_switch: bool
    insight: Insight


class Outcome(BaseModel):
    digests: dict[str, str] = {}
    unreadable: dict[int, str] = {}
    extracted: list[int] = []
    trained: Trained | None = None
    error: str | None = None  # from a worker; a job that runs here raises


class Performer:
    """Runs jobs in this process."""

    def __init__(self, studio: Studio, environment: Environment, networks: Pretrained) -> None:
        self.studio, self.environment, self.networks = studio, environment, networks

    def perform(self, job: Job, track: Track) -> Outcome:
        if (job.format, job.networks) != (JOB_FORMAT, self.networks.names):
            raise AskboxError(
                "It differs from the backend in its version, ASKBOX_ENCODER or ASKBOX_PROPOSER."
            )
        images = TaskImages(self.studio, self.environment.image_hosts, job.urls, job.digests)
        store = FeatureStore(feature_folder(), self.networks, images)
        if isinstance(job.work, Round):
            outcome = _round(job.work, store, track)
        else:
            outcome = _extract(job.work, list(job.urls), store)
        outcome.digests = images.found
        return outcome


def _extract(work: Extraction, images: list[int], store: FeatureStore) -> Outcome:
    outcome, deadline = Outcome(), time.monotonic() + work.seconds
    for image in images:
        try:
            store.get(image, work.recipe)
            outcome.extracted.append(image)
        except UnreadableImage as error:
            outcome.unreadable[image] = str(error)
        if time.monotonic() > deadline:
            break
    return outcome


def _round(work: Round, store: FeatureStore, track: Track) -> Outcome:
    lesson = study(work.situation, store, track)
    trained = Trained(
        asks=choose(work.situation, lesson, store, track, work.compute_at_most),
        files=model_files(lesson.trained.model, work.categories, store.networks),
        evidence=lesson.evidence,
        hard_switch=lesson.hard_switch,
        insight=_insight(work.situation, lesson),
    )
    return Outcome(unreadable=lesson.unreadable, trained=trained)


def _insight(situation: Situation, lesson: Lesson) -> Insight:
    mix, click_boxes = lesson.mix(situation), lesson.open_click_boxes(situation)
    return Insight(
        reason=None if situation.is_teaching else mix.reason,
        ap50={situation.classes[label]: ap for label, ap in lesson.evidence.ap50.items()},
        gain_ratio=gain_ratio(lesson.gains),
        click_confidences=[mean(b.score for b in boxes) for boxes in click_boxes.values() if boxes],
        hours_left=Finisher(situation, mix, click_boxes).hours_left if mix.is_finishing else None,
    )
