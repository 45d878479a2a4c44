"""The task source that draws images at random, so that the model's accuracy can be measured."""

from collections.abc import Sequence

from askbox.core.answers import Ask, Kind, Purpose
from askbox.core.sampling import shuffled
from askbox.questions import boxes
from askbox.selectors.context import SelectionContext

SHARE = 0.1  # of the human time up to the end of the round
LOOK_AHEAD = 0.5  # of the time so far: a longer round does not start with hours of validation
# If there is no figure after this long, the first task may take this much of the time.
FIRST_SECONDS, FIRST_SHARE = 300, 0.25
ENOUGH_IMAGES = 100


class ValidationImages:
    """Empty box tasks on random images. The model has no say in them, but learns from them."""

    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        state = context.state
        waiting = {ask.image for ask in state.pending if ask.purpose is Purpose.VALIDATE}
        wanted = min(_affordable(context), ENOUGH_IMAGES - len(state.random_sample)) - len(waiting)
        closed = {*waiting, *state.skipped_images, *context.model.unreadable}
        # Not the teaching order, whose next images other task sources take too.
        images = shuffled(set(state.incomplete) - closed, state.settings.seed, -1)
        return [Ask(Kind.BOXES, image, (), Purpose.VALIDATE) for image in images[: max(wanted, 0)]]


def _affordable(context: SelectionContext) -> int:
    """How many validation tasks this round has time for."""
    state, stats = context.state, context.allocation.stats
    each = max(boxes.seconds(state.costs, stats.objects_per_image), 1)
    ahead = min(state.round_seconds, LOOK_AHEAD * state.seconds)
    horizon, spent = state.seconds + ahead, state.validation_seconds
    # A project with many earlier answers catches up over several rounds.
    seconds = min(SHARE * horizon - spent, max(2 * SHARE * ahead, each))
    is_overdue = stats.estimate is None and not spent and state.seconds >= FIRST_SECONDS
    return max(int(seconds / each), int(is_overdue and each <= FIRST_SHARE * horizon))
