"""Shipping a live project's model."""

from pathlib import Path

from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.core.sampling import training_sample
from askbox.detector.backbones.networks import Networks
from askbox.detector.finetuned.checkpoint import Checkpoint
from askbox.detector.finetuned.learner import with_finetuned
from askbox.detector.finetuned.schedule import steps_due
from askbox.detector.finetuned.spell import Spell
from askbox.detector.head_learner import HeadLearner
from askbox.detector.model import Model
from askbox.detector.saved import SavedModel
from askbox.detector.shipping.card import ShippedCard, check_replaceable, write_card
from askbox.detector.shipping.conversion import convert
from askbox.detector.storage import save_model, usable_model, with_measurements
from askbox.distillation import distil, write_small
from askbox.label_config.classes import checked_categories
from askbox.loop import measure
from askbox.ml_backend.service.classes import class_questions
from askbox.ml_backend.service.click_boxes import stored_click_boxes
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.rounds import feature_store, latest_checkpoint
from askbox.ml_backend.service.schedule import fingerprint
from askbox.ml_backend.service.testset.shipped import accuracy_on_test_set
from askbox.selectors.state import LoopState

UNPUBLISHED = "unpublished"  # the model that shipping trained: its folder, and the ledger's note


def ship(project: Project, out: Path, track: Track, small: bool = False) -> ShippedCard:
    """Writes a model that has learned every answer, under the names that the classes have now."""
    check_replaceable(out)
    with project.lock("shipping"):
        folder = up_to_date_model(project, track)
        categories = checked_categories(project.classes)
        if small:
            card = _small(project, SavedModel.load(folder).renamed(categories), out, track)
        else:
            card = convert(folder, out, track, categories)
    if tested := accuracy_on_test_set(project, out, track):
        write_card(card := card.model_copy(update={"accuracy": tested}), out)
    return card


def _small(project: Project, teacher: SavedModel, out: Path, track: Track) -> ShippedCard:
    state, store = project.loop_state(), feature_store(project, Networks.of(project.environment))
    click_boxes = stored_click_boxes(project.ledger, state)
    student = distil(state, click_boxes, teacher.model, store, latest_checkpoint(project), track)
    return write_small(student, teacher.shipped_card, out)


def up_to_date_model(project: Project, track: Track) -> Path:
    """The latest round's model, or a newly trained one if that has more to learn.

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

    checkpoint, store = latest_checkpoint(project), feature_store(project, networks)
    unpublished = project.model_folder(0).with_name(UNPUBLISHED)
    learned = [(project.model_folder(each.number), each.fingerprint) for each in rounds[-1:]]
    learned.append((unpublished, project.ledger.note(UNPUBLISHED)))
    for folder, answers in learned:
        if answers != fingerprint(state):
            continue
        model = usable_model(folder, state.classes, networks, project.display_range)
        if model and _is_finished(model, checkpoint, state):
            return folder

    project.log.info("training on the answers that the latest model has not learned")
    labels = training_sample(state.labels, state.round)
    heads = HeadLearner(store).fit(state.classes, labels, state.settings, track, False)
    while spell := Spell.due(
        state, heads.click_boxes, heads.model, store, checkpoint, is_last=True
    ):
        checkpoint = spell.finish(track)
        checkpoint.write(project.checkpoint_file)
    fitted = measure(state, with_finetuned(heads, checkpoint, track), track)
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


def _is_finished(model: Model, checkpoint: Checkpoint | None, state: LoopState) -> bool:
    """Whether fine-tuning has nothing to add to the model."""
    if not model.needs_finetuning:
        return True
    is_due = steps_due(checkpoint.record if checkpoint else None, state.labels, is_last=True)
    return not is_due and (checkpoint is None or model.has_finetuned(checkpoint.model))
