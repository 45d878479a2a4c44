"""When the fine-tuned detector trains, and for how many steps."""

from collections.abc import Mapping

from askbox.core.environment import Environment
from askbox.core.images import content_digest
from askbox.core.labels import ImageLabels
from askbox.core.sampling import shuffled
from askbox.detector.finetuned.checkpoint import Record

MIN_OBJECTS = 40  # with fewer, its teacher is too poor
GROWTH = 1.4  # while people label, a new spell starts once there are this many times the objects
STEPS_PER_ROOT = 150  # the steps in all grow with the square root of the objects
MIN_SPELL_SHARE = 0.3  # of those steps, so that the newest answers are learned too
BULK_IMAGES = 50  # boxed; with this many before the first spell, no later ones may come
HELD_BACK_SHARE = 0.2
MAX_HELD_OUT = 40  # images that the fine-tuned detector is run on in one round, to weigh it


def count_objects(labels: Mapping[int, ImageLabels]) -> int:
    return sum(len(each.objects) for each in labels.values())


def labels_digest(labels: Mapping[int, ImageLabels]) -> str:
    return content_digest(repr(sorted(labels.items())).encode())


def held_back(labels: Mapping[int, ImageLabels]) -> set[int]:
    """The boxed images that a first spell leaves to the second, so that it can be measured."""
    boxed = shuffled(image for image, each in labels.items() if each.drawn)
    if len(boxed) < BULK_IMAGES:
        return set()
    return set(boxed[: min(round(HELD_BACK_SHARE * len(boxed)), MAX_HELD_OUT)])


def steps_due(record: Record | None, labels: Mapping[int, ImageLabels], is_last: bool) -> int:
    """The length of the spell to start now, or 0. `is_last`: no more answers are expected soon."""
    objects = count_objects(labels)
    wanted = min(round(STEPS_PER_ROOT * objects**0.5), Environment.load().askbox_finetune_steps)
    if objects < MIN_OBJECTS:
        return 0
    if record is None:
        return wanted
    has_grown = objects >= GROWTH * record.objects
    if not (has_grown or is_last) or record.learned == labels_digest(labels):
        return 0
    return max(wanted - record.steps, round(MIN_SPELL_SHARE * wanted))
