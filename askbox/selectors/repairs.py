"""The task sources that complete earlier answers. Every policy starts its queue with them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from askbox.core.answers import Ask, Box, Kind, Purpose
from askbox.core.boxes import LIKELY, SHORTLIST, corners, distinct, iou
from askbox.core.labels import SAME_OBJECT_IOU, click_of
from askbox.core.sampling import shuffled
from askbox.questions import boxes as box_question
from askbox.questions.pricing import within
from askbox.selectors.context import SelectionContext

MAX_SEARCHED = 400  # images in a round; more of them rotate through
POSSIBLE = 0.1  # the score from which an image may well hold an object of a new class
ROUND_SHARE = 0.3  # of a round's time at most, for each of the two sources


class UnnamedObjects:
    """A class question for each box or click that has no class, or more than one."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        unnamed = []
        for image, labels in context.state.labels.items():
            unnamed += [(image, box) for box in labels.drawn or () if box.label is None]
            clicks = [click for click in labels.clicks or () if click.label is None]
            made = context.model.click_boxes.get(image, ()) if clicks else ()
            unnamed += [(image, box) for box in made if click_of(box, clicks) is not None]
        asked, first = context.observed.asked, tuple(range(len(context.state.classes)))[:SHORTLIST]
        asks = [
            Ask(Kind.CLASS, image, (Box(box.xyxy, box.label or 0),), Purpose.SECOND_LOOK, first)
            for image, box in unnamed
            if not _overlaps(box, asked.get(image, ()))
            and not context.state.labels[image].is_ground_truth
        ]
        return within(asks, ROUND_SHARE * context.state.round_seconds, context.state.costs)


class AddedClasses:
    """Box tasks on images that were labelled before a class was added, the likeliest first.

    A task shows the image's boxes and the model's detections of the new class. Under the dataset
    goal every such image gets its turn; otherwise only those where the model suspects an object.
    """

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        state, model = context.state, context.model
        busy = state.sent_back | {ask.image for ask in queued if ask.kind is Kind.BOXES}
        images = [i for i, each in model.labels.items() if each.unknown and i not in busy]
        if not images:
            return []
        ranked = []
        for image in context.track(shuffled(images, state.round)[:MAX_SEARCHED], "Searching"):
            labels = model.labels[image]
            old = labels.drawn or model.click_boxes.get(image, ())
            found = model.calibrated(model.detect(image).confident(0))
            found = tuple(box for box in found if box.label in labels.unknown)
            new = [
                box for box in distinct(found) if box.score >= LIKELY and not _overlaps(box, old)
            ]
            chance = max((box.score for box in found), default=0)
            if chance >= POSSIBLE or state.settings.goal == "dataset":
                shown = (*(replace(box, score=1) for box in old), *new)
                ranked.append((chance, Ask(Kind.BOXES, image, shown, Purpose.NEW_CLASS)))
        ranked.sort(key=lambda pair: -pair[0])
        return [ask for _, ask in ranked[: _room(context)]]


def _room(context: SelectionContext) -> int:
    """How many such tasks to add. They get the whole round once no new image is left."""
    state, objects = context.state, context.allocation.stats.objects_per_image
    share = ROUND_SHARE if set(state.incomplete) - state.skipped_images else 1
    each = box_question.seconds(state.costs, objects + 1, objects, objects)
    waiting = sum(ask.purpose is Purpose.NEW_CLASS for ask in state.pending)
    return max(math.ceil(share * state.round_seconds / each) - waiting, 0)


def _overlaps(box: Box, others: Sequence[Box]) -> bool:
    return bool((iou(corners([box]), corners(others)) >= SAME_OBJECT_IOU).any())
