"""Pre-drawing a live project's first tasks with the classes that the proposer knows by name."""

from askbox.core.progress import Track
from askbox.detector.backbones.networks import Networks
from askbox.detector.known_classes import known_class_boxes
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.warm_boxes import KNOWN_CLASSES, NotedBoxes
from askbox.ml_backend.service.warm_start import requeue_teaching


def predraw_known_classes(project: Project, networks: Networks, track: Track) -> None:
    """Does its work once for each set of classes. The caller holds the project's "queue" lock."""
    state, classes = project.connected_state(), project.classes.keys
    if state.warm_start or not state.settings.uses_known_classes:
        return
    if NotedBoxes.of(project.ledger, KNOWN_CLASSES).classes == classes:
        return
    if not (loop_state := project.loop_state()).is_teaching:
        return
    images, titles = [ask.image for ask in loop_state.teaching_queue()], project.interface.titles
    boxes = known_class_boxes(networks.proposer, titles, images, project.picture, track)
    NotedBoxes(classes=classes, boxes=boxes).save(project.ledger, KNOWN_CLASSES)
    if boxes:
        requeue_teaching(project)
