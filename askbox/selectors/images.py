"""The task sources that ask for boxes or clicks on new images."""

from collections.abc import Sequence

from askbox.core.answers import Ask, Kind
from askbox.core.boxes import distinct
from askbox.core.sampling import shuffled
from askbox.selectors.context import SelectionContext

MAX_BEST_PREDRAWN = 40  # images; the later ones get the quick detections that ranked them


class RandomImages:
    """Empty box tasks on random images. The model has no say, so no image is scored."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        return context.state.teaching_queue(context.allocation.queue_length)


class RankedImages:
    """The head of the ranking. While few features are ready, random images fill the queue."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        state, allocation = context.state, context.allocation
        closed = state.skipped_images | state.taken_images(queued)
        ranked = [image for image in context.ranking if image not in closed]
        soon = min(allocation.images_per_round, MAX_BEST_PREDRAWN)
        asks = [
            self._task(context, image, is_soon=place < soon)
            for place, image in enumerate(ranked[: allocation.queue_length])
        ]
        seen = {*ranked, *context.model.unreadable, *closed}
        unseen = shuffled(set(state.incomplete) - seen, state.settings.seed)
        room = allocation.queue_length - len(asks)
        return asks + [Ask(allocation.image_kind, image) for image in unseen[:room]]

    def _task(self, context: SelectionContext, image: int, is_soon: bool) -> Ask:
        kind, predrawing = context.allocation.image_kind, context.allocation.predrawing
        if kind is not Kind.BOXES or not (predrawing and predrawing.shown):
            return Ask(kind, image)
        found = context.model.detect(image) if is_soon else context.observed.found[image]
        likely = distinct(context.model.calibrated(found.confident(predrawing.min_score)))
        return Ask(kind, image, tuple(b for b in likely if b.label not in predrawing.left_out))
