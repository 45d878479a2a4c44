"""Running the loop for a live project."""

import time

from askbox.core.environment import feature_folder
from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureStore
from askbox.detector.finetuned.checkpoint import Checkpoint, read_content
from askbox.detector.model import Model
from askbox.detector.storage import save_model, usable_model, with_measurements
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Executor, Job, Round
from askbox.ml_backend.service.cleanup import clean_up
from askbox.ml_backend.service.click_boxes import store_click_boxes
from askbox.ml_backend.service.copying import copy_answers
from askbox.ml_backend.service.diagnoses import store_diagnosis
from askbox.ml_backend.service.ledger import RoundRecord
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import close_moot_tasks, publish
from askbox.ml_backend.service.queue import Version, latest_version
from askbox.ml_backend.service.schedule import Learned
from askbox.ml_backend.service.settings import adopt_extra_params
from askbox.ml_backend.service.suggestions import publish_suggestions
from askbox.ml_backend.service.testset.scorer import Scorer
from askbox.selectors.observation import MIN_OBSERVED


def feature_store(project: Project, networks: Networks) -> FeatureStore:
    return FeatureStore(feature_folder(), networks, project.images, project.display_range)


def latest_model(project: Project, networks: Networks) -> Model | None:
    return usable_model(
        project.latest_model_folder(), project.classes.keys, networks, project.display_range
    )


def latest_checkpoint(project: Project) -> Checkpoint | None:
    content = read_content(project.checkpoint_file)
    return Checkpoint.of(content, project.loop_state(), project.display_range)


def train_now(project: Project, networks: Networks, track: Track) -> RoundRecord:
    dispatcher = Dispatcher(Executor(project.studio, project.environment, networks))
    with project.in_charge():
        record = train_and_publish(project, dispatcher, track, MIN_OBSERVED)
        clean_up(project)
    Scorer(project, networks).catch_up(track)
    return record


def train_and_publish(
    project: Project, dispatcher: Dispatcher, track: Track, compute_at_most: int
) -> RoundRecord:
    """The caller holds the project's "queue" lock."""
    started = time.monotonic()
    project.reload()
    adopt_extra_params(project)
    project.sync()
    close_moot_tasks(project)
    owner, published = project.connected_state().owner, latest_version(project) or Version(0)
    numbers = [record.number for record in project.ledger.rounds()]
    loop_state = project.loop_state(max([published.round, *numbers]) + 1)
    job = Job(
        networks=dispatcher.here.networks.names,
        urls=project.tasks.urls,
        digests=project.ledger.digests(),
        display_range=project.display_range,
        work=Round(
            loop_state=loop_state,
            categories=project.classes.categories,
            compute_at_most=compute_at_most,
            checkpoint=read_content(project.checkpoint_file),
        ),
    )
    (outcome,) = dispatcher.run([job], track)
    trained = outcome.trained
    assert trained
    project.add_digests(outcome.digests)
    project.report_unreadable(outcome.unreadable)

    project.reload()
    project.sync()
    if project.connected_state().owner != owner:
        raise AskboxError("Another backend took the project over, so this round was dropped.")
    strategy = project.connected_state().settings.strategy
    if (project.classes.keys, strategy) != (loop_state.classes, loop_state.settings.strategy):
        return train_and_publish(project, dispatcher, track, compute_at_most)
    store_click_boxes(project.ledger, loop_state, trained.click_boxes)
    files = with_measurements(trained.files, trained.stats.thresholds, trained.stats.estimate)
    save_model(files, project.model_folder(loop_state.round))
    store_diagnosis(project, trained.diagnosis, loop_state.round)
    if trained.hard_switch and not loop_state.settings.hard_switch:
        project.change_state(lambda state: state.with_settings({"hard_switch": True}))
        project.log.info("the hard switch fired, so box tasks replace click tasks")
    labelled = {image for image, each in loop_state.labels.items() if each.is_complete}
    publish(project, trained.asks, Version(loop_state.round), track, labelled)

    record = RoundRecord(
        **Learned.of(loop_state).model_dump(),
        **RoundRecord.fields_of(trained.stats.estimate),
        number=loop_state.round,
        hard_switch=trained.hard_switch,
        predraw_from=trained.summary.predraw_from,
        seconds=time.monotonic() - started,
    )
    project.ledger.set_note("insight", trained.summary.model_dump())
    project.ledger.add_round(record)
    copy_answers(project)
    publish_suggestions(project, trained.click_boxes)
    return record
