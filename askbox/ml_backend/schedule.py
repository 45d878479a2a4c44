"""When to retrain."""

import hashlib

from pydantic import BaseModel

from askbox.situation import Situation

QUIET_SECONDS = 3  # a burst of answers is over after this pause
MAX_DELAY_SECONDS = 30  # annotators who never pause must not hold a round back for ever
IDLE_SECONDS = 120  # after this pause, less than a round's worth of answers is learned too
LOW_QUEUE = 10  # tasks


def fingerprint(situation: Situation) -> str:
    """Changes with the answers, classes and images, and the settings that can open new work."""
    content = situation.classes, situation.images, situation.answers, situation.skipped
    wishes = situation.settings.goal, situation.settings.policy, situation.settings.delta
    return hashlib.sha256(repr((content, wishes)).encode()).hexdigest()


class Learned(BaseModel, frozen=True):
    """What a round was trained on."""

    fingerprint: str
    taught: bool  # False: trained on request, while teaching went on
    human_seconds: float

    @staticmethod
    def of(situation: Situation) -> "Learned":
        return Learned(
            fingerprint=fingerprint(situation),
            taught=not situation.is_teaching,
            human_seconds=situation.seconds,
        )


def is_due(situation: Situation, last: Learned | None, queued: float, quiet_seconds: float) -> bool:
    """`queued` counts the ranked tasks left; `quiet_seconds` have passed since any change."""
    if not situation.can_train or situation.is_teaching:
        return False
    if last is None or not last.taught:
        return True
    if last.fingerprint == fingerprint(situation):
        return False
    return (
        abs(situation.seconds - last.human_seconds) >= situation.round_seconds
        or quiet_seconds >= IDLE_SECONDS
        or (queued < LOW_QUEUE and (queued == 0 or len(situation.incomplete) > LOW_QUEUE))
    )
