"""Running the loop for a live project."""

import time

from askbox.detector.features import FeatureStore
from askbox.detector.model import Model
from askbox.detector.pretrained import Pretrained
from askbox.detector.storage import save_model, usable_model
from askbox.environment import feature_folder
from askbox.errors import AskboxError
from askbox.jobs.dispatch import Dispatcher
from askbox.jobs.kinds import Job, Performer, Round
from askbox.label_config.templates import categories
from askbox.ml_backend.ledger import RoundRecord
from askbox.ml_backend.project import Project
from askbox.ml_backend.publish import publish
from askbox.ml_backend.queue import Version, latest_version
from askbox.ml_backend.schedule import Learned
from askbox.ml_backend.tidy import tidy
from askbox.observation import MIN_OBSERVED
from askbox.progress import Track
from askbox.selectors.policies import POLICIES


def feature_store(project: Project, networks: Pretrained) -> FeatureStore:
    return FeatureStore(feature_folder(), networks, project.images)


def latest_model(project: Project, networks: Pretrained) -> Model | None:
    return usable_model(project.latest_model_folder(), project.interface.classes, networks)


def train_now(project: Project, networks: Pretrained, track: Track) -> RoundRecord:
    dispatcher = Dispatcher(Performer(project.studio, project.environment, networks))
    with project.in_charge():
        record = train_and_publish(project, dispatcher, track, MIN_OBSERVED)
        tidy(project)
    return record


def train_and_publish(
    project: Project, dispatcher: Dispatcher, track: Track, compute_at_most: int
) -> RoundRecord:
    """The caller holds the project's "queue" lock."""
    started = time.monotonic()
    project.reload()
    project.adopt_extra_params()
    project.change_state(lambda state: state)
    project.sync()
    owner, published = project.connected_state().owner, latest_version(project) or Version(0)
    numbers = [record.number for record in project.ledger.rounds()]
    situation = project.situation(max([published.round, *numbers]) + 1)
    job = Job(
        networks=dispatcher.here.networks.names,
        urls=project.work.urls,
        digests=project.ledger.digests(),
        work=Round(
            situation=situation, categories=_categories(project), compute_at_most=compute_at_most
        ),
    )
    (outcome,) = dispatcher.run([job], track)
    trained = outcome.trained
    assert trained
    project.add_digests(outcome.digests)
    project.report_unreadable(outcome.unreadable)

    project.reload()
    if project.connected_state().owner != owner:
        raise AskboxError("Another backend took the project over, so this round was dropped.")
    if project.interface.classes != situation.classes:
        return train_and_publish(project, dispatcher, track, compute_at_most)
    save_model(trained.files, project.model_folder(situation.round))
    if trained.hard_switch and not situation.settings.hard_switch:
        project.change_state(lambda state: state.with_settings({"hard_switch": True}))
        project.log.info("the hard switch fired, so box tasks replace click tasks")
    project.sync()
    clicked = {image for image, each in situation.known.items() if each.clicks is not None}
    publish(project, trained.asks, Version(situation.round), track, clicked)

    evidence = trained.evidence
    predraws = evidence.predrawn and POLICIES[situation.settings.policy].predraw
    record = RoundRecord(
        **Learned.of(situation).model_dump(),
        number=situation.round,
        map50=evidence.map50,
        hard_switch=trained.hard_switch,
        predraw_from=evidence.sure if predraws else None,
        seconds=time.monotonic() - started,
        error=evidence.error,
    )
    project.ledger.set_note("insight", trained.insight.model_dump())
    project.ledger.add_round(record)
    return record


def _categories(project: Project) -> list[tuple[int, str]]:
    try:
        return categories(project.fields["label_config"])
    except AskboxError:  # clashing ids stop an export, but need not stop the training
        return list(enumerate(project.interface.titles))
