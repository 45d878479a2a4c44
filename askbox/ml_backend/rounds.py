"""Running the loop for a live project."""

import logging
import time
from functools import lru_cache
from pathlib import Path
from statistics import mean

from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.model import Model, OutdatedModel
from askbox.detector.pretrained import Pretrained
from askbox.environment import home
from askbox.errors import UnreadableImage
from askbox.loop import Lesson, choose, study
from askbox.ml_backend.ledger import Insight, RoundRecord
from askbox.ml_backend.project import Project
from askbox.ml_backend.publish import Version, latest_version, publish
from askbox.ml_backend.schedule import fingerprint
from askbox.observation import MIN_OBSERVED
from askbox.progress import Track
from askbox.selectors.finishing import Finisher
from askbox.selectors.policies import POLICIES
from askbox.selectors.switches import gain_ratio
from askbox.selectors.teaching import shuffled
from askbox.situation import Situation

MAX_PREFETCHED = 3000  # unlabelled images of one project; each takes up to 1.7 MB at zoom 1

log = logging.getLogger(__name__)


def feature_store(project: Project, networks: Pretrained) -> FeatureStore:
    return FeatureStore(home() / "features", networks, project)


def latest_model(project: Project, networks: Pretrained) -> Model | None:
    """None unless one exists for today's classes and encoder."""
    rounds = project.ledger.rounds()
    if not rounds or not project.model_folder(rounds[-1].number).exists():
        return None
    try:
        model = _loaded(project.model_folder(rounds[-1].number), rounds[-1])
    except OutdatedModel:
        return None
    fits = model.classes == project.interface.classes and model.encoder == networks.encoder_name
    return model if fits else None


@lru_cache(maxsize=8)
def _loaded(folder: Path, _record: RoundRecord) -> Model:
    """The record tells apart two rounds that got one number, as after a lost ledger."""
    return Model.load(folder)


def train_and_publish(
    project: Project, networks: Pretrained, track: Track, compute_at_most: int = MIN_OBSERVED
) -> RoundRecord:
    """The caller holds the project's "queue" lock."""
    started = time.monotonic()
    project.reload()
    project.adopt_extra_params()
    project.change_state(lambda state: state)
    project.sync()
    published = latest_version(project) or Version(0)
    trained = [record.number for record in project.ledger.rounds()]
    situation = project.situation(max([published.round, *trained]) + 1)
    store = feature_store(project, networks)
    lesson = study(situation, store, track)
    asks = choose(situation, lesson, store, track, compute_at_most)
    lesson.trained.model.save(project.model_folder(situation.round))
    project.report_unreadable(lesson.unreadable)

    if lesson.hard_switch and not situation.settings.hard_switch:
        project.change_state(lambda state: state.with_settings({"hard_switch": True}))
        log.info("Project %d: the hard switch fired, so box tasks replace click tasks", project.id)
    project.reload()
    project.connected_state()
    if project.interface.classes != situation.classes:
        return train_and_publish(project, networks, track, compute_at_most)
    project.sync()
    publish(project, asks, Version(situation.round), track)

    evidence = lesson.evidence
    predraws = evidence.predrawn and POLICIES[situation.settings.policy].predraw
    record = RoundRecord(
        number=situation.round,
        fingerprint=fingerprint(situation),
        taught=not situation.is_teaching,
        human_seconds=situation.seconds,
        map50=evidence.map50,
        hard_switch=lesson.hard_switch,
        predraw_from=evidence.sure if predraws else None,
        seconds=time.monotonic() - started,
        error=evidence.error,
    )
    project.ledger.set_note("insight", _insight(situation, lesson).model_dump())
    project.ledger.add_round(record)
    return record


def _insight(situation: Situation, lesson: Lesson) -> Insight:
    mix, click_boxes = lesson.mix(situation), lesson.open_click_boxes(situation)
    return Insight(
        reason=None if situation.is_teaching else mix.reason,
        ap50={situation.classes[label]: ap for label, ap in lesson.evidence.ap50.items()},
        gain_ratio=gain_ratio(lesson.gains),
        click_confidences=[mean(b.score for b in boxes) for boxes in click_boxes.values() if boxes],
        hours_left=Finisher(situation, mix, click_boxes).hours_left if mix.is_finishing else None,
    )


def prefetch(project: Project, networks: Pretrained, seconds: float) -> tuple[int, int]:
    """Computes missing features for a while. Returns how many images are ready, and of how many."""
    situation, store = project.situation(), feature_store(project, networks)
    model = latest_model(project, networks)
    recipe = model.recipe if model else Recipe()
    readable = set(situation.images)
    labelled = [image for image in situation.known if image in readable]
    wanted = list(
        dict.fromkeys(
            labelled + shuffled(situation.incomplete, situation.settings.seed)[:MAX_PREFETCHED]
        )
    )
    missing = [image for image in reversed(wanted) if not store.has(image, recipe)]
    deadline = time.monotonic() + seconds
    while missing and time.monotonic() < deadline:
        image = missing.pop()
        try:
            store.get(image, recipe)
        except UnreadableImage as error:
            project.report_unreadable({image: str(error)})
    return len(wanted) - len(missing), len(wanted)
