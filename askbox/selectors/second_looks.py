"""Questions about answers that the model disputes, and about objects that were probably missed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from askbox.core.answers import Ask, Box, Kind, Purpose
from askbox.core.boxes import Detections, Floats, corners, iou, shortlist
from askbox.core.labels import SAME_OBJECT_IOU, ImageLabels, click_of
from askbox.core.sampling import first_objects, shuffled
from askbox.detector.learner import TrainedModel
from askbox.questions.pricing import within
from askbox.selectors.context import SelectionContext
from askbox.selectors.observation import asked_boxes
from askbox.selectors.questions import run_of
from askbox.selectors.state import LoopState

MIN_IMAGES, MAX_IMAGES = 10, 400  # complete ones; more of them rotate through
MAX_OBJECTS = 1500  # in the images that a round searches for missed objects
DISPUTED, RIVAL = 0.15, 0.5  # the chances of the given class and of another
MISSED = 0.7  # the chance that a detection is right
UNEXPLAINED_IOU = 0.3
ROUND_SHARE = 0.15  # of a round's time, while second looks find enough
ENOUGH_FOUND = 0.25  # corrections for each look


class SecondLooks:
    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        state, model = context.state, context.model
        drawn = {i: each.drawn for i, each in model.labels.items() if each.drawn is not None}
        objects = {**drawn, **context.click_boxes(queued)}
        images = [image for image in objects if not state.labels[image].is_ground_truth]
        if not state.settings.second_look or len(images) < MIN_IMAGES:
            return []
        if (seconds := _seconds_to_spend(state)) <= 0:
            return []
        objects = {i: objects[i] for i in shuffled(images, state.round)[:MAX_IMAGES]}
        searched = list(first_objects(objects, MAX_OBJECTS))
        found = model.map_images(
            partial(_found, model), searched, context.track, "Checking the answers"
        )
        asks = [
            Ask(Kind.YES_NO, image, (box,), Purpose.SECOND_LOOK)
            for image, each in found.items()
            for box in model.calibrated(each.confident(0.3))
            if box.score >= MISSED and _is_unexplained(box, objects[image], state.labels[image])
        ]
        if len(state.classes) > 1 and any(objects.values()):
            asks += disputed(objects, model.classes_out_of_fold(objects, context.track))
        asked = asked_boxes(replace(state, pending=[*state.pending, *queued]))
        asks = [
            ask
            for ask in sorted(asks, key=lambda ask: -ask.boxes[0].score)
            if (iou(corners(ask.boxes), corners(asked.get(ask.image, ()))) < SAME_OBJECT_IOU).all()
        ]
        return sorted(within(asks, seconds, state.costs), key=run_of)


def _found(model: TrainedModel, image: int) -> Detections:
    """Out of fold where that can be, since a model learns a missed object as background."""
    return model.detect_out_of_fold(image) if image in model.folds else model.observe(image)[0]


def _seconds_to_spend(state: LoopState) -> float:
    """The fewer mistakes second looks have found so far, the less time they get."""
    looks = sum(len(each.reviewed) for each in state.labels.values())
    found = (sum(each.corrections for each in state.labels.values()) + 1) / (looks + 2)
    waiting = sum(ask.purpose is Purpose.SECOND_LOOK for ask in state.pending)
    seconds = ROUND_SHARE * state.round_seconds * min(found / ENOUGH_FOUND, 1)
    return seconds - state.costs.pick * waiting


def disputed(objects: Mapping[int, Sequence[Box]], chances: Floats) -> list[Ask]:
    """Class questions about the boxes whose label is unlikely. A box's score is the doubt."""
    labelled = [(image, box) for image, boxes in objects.items() for box in boxes]
    asks = []
    for (image, box), each in zip(labelled, chances, strict=True):
        if box.label is not None and each[box.label] < DISPUTED and each.max() > RIVAL:
            shown = replace(box, score=1 - float(each[box.label]))
            each[box.label] = 1  # so that it is on the shortlist
            asks.append(Ask(Kind.CLASS, image, (shown,), Purpose.SECOND_LOOK, shortlist(each)))
    return asks


def _is_unexplained(box: Box, objects: Sequence[Box], known: ImageLabels) -> bool:
    overlap = float(iou(corners([box]), corners(objects)).max(initial=0))
    return overlap < UNEXPLAINED_IOU and click_of(box, known.clicks or ()) is None
