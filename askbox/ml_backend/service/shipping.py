"""Shipping a live project's model."""

from pathlib import Path

from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.detector.backbones.networks import Networks
from askbox.detector.head_learner import HeadLearner
from askbox.detector.shipping.card import ShippedCard, check_replaceable
from askbox.detector.shipping.conversion import convert
from askbox.detector.storage import save_model, usable_model, with_measurements
from askbox.label_config.classes import checked_categories
from askbox.loop import fit
from askbox.ml_backend.service.classes import class_questions
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.rounds import feature_store
from askbox.ml_backend.service.schedule import fingerprint

UNPUBLISHED = "unpublished"  # the model that shipping trained: its folder, and the ledger's note


def ship(project: Project, out: Path, track: Track) -> ShippedCard:
    """Writes a model that has learned every answer, under the names that the classes have now."""
    check_replaceable(out)
    with project.lock("shipping"):
        folder = up_to_date_model(project, track)
        return convert(folder, out, track, checked_categories(project.classes))


def up_to_date_model(project: Project, track: Track) -> Path:
    """The latest round's model, or a newly trained one if that has missed some answers.

    Training here publishes no task. So it leaves annotators and a running backend alone, and works
    on a disconnected project too. The caller holds the project's "shipping" lock.
    """
    project.reload()
    project.sync(thorough=True)
    for question in class_questions(project):
        project.log.warning("%s", question)
    networks, rounds = Networks.of(project.environment), project.ledger.rounds()
    state = project.loop_state(rounds[-1].number + 1 if rounds else 1)
    if not state.can_train:
        raise AskboxError(f"Project {project.id} has no model yet. Box some objects first.")

    unpublished = project.model_folder(0).with_name(UNPUBLISHED)
    learned = [(project.model_folder(each.number), each.fingerprint) for each in rounds[-1:]]
    learned.append((unpublished, project.ledger.note(UNPUBLISHED)))
    for folder, answers in learned:
        is_current = answers == fingerprint(state)
        if is_current and usable_model(folder, state.classes, networks, project.display_range):
            return folder

    project.log.info("training on the answers that the latest model has not learned")
    fitted = fit(state, HeadLearner(feature_store(project, networks)), track)
    for image, problem in fitted.model.unreadable.items():
        project.log.warning("task %d: image skipped: %s", image, problem)
    files = fitted.model.files(project.classes.categories)
    project.ledger.set_note(UNPUBLISHED, None)
    save_model(
        with_measurements(files, fitted.stats.thresholds, fitted.stats.estimate), unpublished
    )
    if not fitted.model.unreadable:  # or else the next call tries those images again
        project.ledger.set_note(UNPUBLISHED, fingerprint(state))
    return unpublished
