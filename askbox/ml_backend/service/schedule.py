"""When to retrain."""

import hashlib

from pydantic import BaseModel

from askbox.selectors.state import LoopState

QUIET_SECONDS = 3  # a burst of answers is over after this pause
MAX_DELAY_SECONDS = 30  # annotators who never pause must not hold a round back for ever
IDLE_SECONDS = 120  # after this pause, less than a round's worth of answers is learned too
LOW_QUEUE = 10  # tasks


def fingerprint(loop_state: LoopState) -> str:
    """Changes with the answers, classes and images, and the settings that can open new work."""
    content = loop_state.classes, loop_state.images, loop_state.answers, loop_state.skipped
    wishes = loop_state.settings.goal, loop_state.settings.policy, loop_state.settings.delta
    return hashlib.sha256(repr((content, wishes)).encode()).hexdigest()


class Learned(BaseModel, frozen=True):
    """What a round was trained on."""

    fingerprint: str
    taught: bool  # False: trained on request, while teaching went on
    human_seconds: float
    strategy: str | None = None  # None in the records of askbox 0.2.0

    @staticmethod
    def of(loop_state: LoopState) -> Learned:
        return Learned(
            fingerprint=fingerprint(loop_state),
            taught=not loop_state.is_teaching,
            human_seconds=loop_state.seconds,
            strategy=loop_state.settings.strategy,
        )


def is_due(
    loop_state: LoopState, last: Learned | None, queued: float, quiet_seconds: float
) -> bool:
    """`queued` counts the ranked tasks left; `quiet_seconds` have passed since any change."""
    if not loop_state.can_train or loop_state.is_teaching:
        return False
    if last is None or not last.taught or last.strategy != loop_state.settings.strategy:
        return True
    if last.fingerprint == fingerprint(loop_state):
        return False
    return (
        abs(loop_state.seconds - last.human_seconds) >= loop_state.round_seconds
        or quiet_seconds >= IDLE_SECONDS
        or (queued < LOW_QUEUE and (queued == 0 or len(loop_state.incomplete) > LOW_QUEUE))
    )
