"""Pre-drawing another model's boxes, for as long as they save more time than our own model's."""

from collections.abc import Sequence
from dataclasses import replace

from askbox.core.answers import Ask, Kind, Purpose
from askbox.core.boxes import LIKELY
from askbox.core.sampling import shuffled
from askbox.evaluation.stats import PRIOR_MISSES, Predrawing, match_predrawn
from askbox.selectors.context import SelectionContext
from askbox.selectors.kind_rules import Always
from askbox.selectors.state import LoopState

RECENT_IMAGES = 50  # the other model may have been trained on earlier ones
ENOUGH_BOXES = 10  # objects and offered boxes, from which the other model is judged
WARM = Always(Kind.BOXES, "Boxes, pre-drawn by the warm start, since those save the most time.")


def with_warm_start(context: SelectionContext) -> SelectionContext:
    """The context with the warm start's prices and rule, where its boxes are the better ones."""
    state, own = context.state, context.allocation
    if state.warm_boxes.keys().isdisjoint({*state.incomplete} - state.skipped_images):
        return context
    if measured := _predrawing(state, own.stats.objects_per_image):
        min_score = own.predrawing.min_score if own.predrawing else LIKELY  # for other images
        warm = replace(own, predrawing=replace(measured, min_score=min_score))
        quickest = replace(own, predrawing=own.stats.predrawing)
        is_quicker = warm.image_seconds(Kind.BOXES) < quickest.image_seconds(Kind.BOXES)
        if not (is_quicker and warm.image_kind is Kind.BOXES):
            return context
        own = warm
    return replace(context, allocation=replace(own, rule=WARM))


def predrawn(context: SelectionContext, queue: Sequence[Ask]) -> list[Ask]:
    """The queue. While the warm start leads, the images that it knows come first, pre-drawn."""
    if context.allocation.rule is not WARM:
        return list(queue)
    state, incomplete = context.state, set(context.state.incomplete)

    def is_first_pass(ask: Ask) -> bool:
        return (ask.kind, ask.purpose) == (Kind.BOXES, Purpose.LEARN) and ask.image in incomplete

    others = [*state.pending, *(ask for ask in queue if not is_first_pass(ask))]
    closed = {ask.image for ask in others if not ask.kind.is_question}
    closed |= {*state.skipped_images, *context.model.unreadable}
    known = (incomplete & state.warm_boxes.keys()) - closed
    asked = list(filter(is_first_pass, queue))
    ranked = dict.fromkeys([*(ask.image for ask in asked), *shuffled(known, state.settings.seed)])
    warm = [Ask(Kind.BOXES, image, state.warm_boxes[image]) for image in ranked if image in known]
    tasks = iter([*warm, *(ask for ask in asked if ask.image not in known)])
    return [next(tasks) if is_first_pass(ask) else ask for ask in queue]


def _predrawing(state: LoopState, objects_per_image: float) -> Predrawing | None:
    """What to expect of the warm start's boxes, by the latest boxed images. None on too few."""
    boxed = dict.fromkeys(a.image for a in reversed(state.answers) if a.kind is Kind.BOXES)
    objects = shown = accepted = relabelled = 0
    for image in [each for each in boxed if each in state.warm_boxes][:RECENT_IMAGES]:
        known = state.labels[image]
        truth = known.drawn or ()
        offered = [box for box in state.warm_boxes[image] if box.label not in known.unknown]
        for box, place in zip(offered, match_predrawn(offered, truth), strict=True):
            accepted += place is not None and truth[place].label == box.label
            relabelled += place is not None and truth[place].label != box.label
        objects, shown = objects + len(truth), shown + len(offered)
    if objects + shown < ENOUGH_BOXES:
        return None
    found = objects_per_image / (objects + PRIOR_MISSES)
    per_image = objects_per_image / max(objects, 1)
    return Predrawing(0, shown * per_image, accepted * found, relabelled * found)
