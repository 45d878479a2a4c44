"""What the model finds in a sample of the pool, in the form that the selectors need."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice

import numpy as np

from askbox.core.answers import Box
from askbox.core.boxes import Detections, Floats
from askbox.core.labels import SAME_OBJECT_IOU
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.detector.learner import TrainedModel
from askbox.selectors.allocation import TaskAllocation
from askbox.selectors.cem import Labelled
from askbox.selectors.state import LoopState

MIN_OBSERVED, MAX_OBSERVED = 150, 1000  # images scored in a round; a larger pool rotates through
FIRST_OBSERVED = 24  # a round waits for this many images' features, and no more
OBSERVED_PER_PICK = 4
MAX_EMBEDDED_IMAGES = 600  # whose labelled objects become nodes of CEM's graph

# Gives the incomplete images in the order in which to sample them, and the sample's size.
PoolSampler = Callable[[LoopState, TaskAllocation], tuple[list[int], int]]


def queue_sample(state: LoopState, allocation: TaskAllocation) -> tuple[list[int], int]:
    """Just the images that a queue in random order starts with."""
    return shuffled(state.incomplete, state.settings.seed), allocation.queue_length


def ranking_sample(state: LoopState, allocation: TaskAllocation) -> tuple[list[int], int]:
    """Several images for each one that the round has time for."""
    return _rotating(state, OBSERVED_PER_PICK * allocation.images_per_round)


def question_sample(state: LoopState, allocation: TaskAllocation) -> tuple[list[int], int]:
    """An image for each question that the round has time for."""
    return _rotating(state, int(allocation.seconds / allocation.costs.yes_no))


def _rotating(state: LoopState, size: int) -> tuple[list[int], int]:
    order = shuffled(state.incomplete, state.settings.seed, state.round)
    return order, min(max(size, MIN_OBSERVED), MAX_OBSERVED)


@dataclass(frozen=True)
class Observation:
    """Each part is computed when a selector first needs it."""

    state: LoopState
    model: TrainedModel
    order: list[int]  # these two are from a PoolSampler
    size: int
    compute_at_most: int  # images without cached features fill the sample up to this size
    track: Track

    @cached_property
    def found(self) -> dict[int, Detections]:
        """The detections on the sampled images."""
        return {image: found for image, (found, _) in self._observed.items()}

    @cached_property
    def signatures(self) -> dict[int, Floats]:
        return {image: signature for image, (_, signature) in self._observed.items()}

    @cached_property
    def candidates(self) -> dict[int, Detections]:
        """The detections that nobody has been asked about."""
        return {
            image: each.without(self.asked.get(image, ()), SAME_OBJECT_IOU)
            for image, each in self.found.items()
        }

    @cached_property
    def asked(self) -> dict[int, list[Box]]:
        return asked_boxes(self.state)

    @cached_property
    def labelled(self) -> Labelled:
        """The labelled nodes of CEM's graph. A pending question counts as labelled."""
        model, state = self.model, self.state
        drawn = {image: each.drawn for image, each in model.labels.items() if each.drawn}
        whole = {**drawn, **model.click_boxes}
        positives = defaultdict(
            list, {i: list(whole.get(i, each.confirmed)) for i, each in model.labels.items()}
        )
        for ask in state.pending:
            if ask.kind.is_question:
                positives[ask.image] += ask.boxes
        labels = [b.label for boxes in positives.values() for b in boxes if b.label is not None]
        nodes = {**self.asked, **whole}
        usable = [image for image, boxes in nodes.items() if boxes and model.is_prepared(image)]
        embedded = shuffled(usable, state.round)[:MAX_EMBEDDED_IMAGES]
        vectors = model.map_images(
            lambda image: model.embed(image, nodes[image]), embedded, self.track, "Embedding boxes"
        )
        none = np.zeros((0, next(iter(self.found.values())).embeddings.shape[1]))
        return Labelled(
            np.concatenate([none, *vectors.values()]),
            np.bincount(np.array(labels, dtype=int), minlength=len(state.classes)),
            {image: len(boxes) for image, boxes in positives.items()},
        )

    @cached_property
    def _observed(self) -> Mapping[int, tuple[Detections, Floats]]:
        order = sorted(self.order, key=lambda image: image in self.state.skipped_images)
        cached = list(islice(filter(self.model.is_prepared, order), self.size))
        room = max(min(self.size, self.compute_at_most) - len(cached), 0)
        others = islice(filterfalse(set(cached).__contains__, order), room)
        images = self.model.prepare([*cached, *others], self.track)
        return self.model.map_images(self.model.observe, images, self.track, "Scoring images")


def asked_boxes(state: LoopState) -> dict[int, list[Box]]:
    """The boxes of every question so far, by image, whatever the answer was."""
    asked: dict[int, list[Box]] = defaultdict(list)
    for answer in state.answers:
        if answer.kind.is_question:
            asked[answer.image] += answer.boxes + answer.denied
    for ask in (*state.pending, *state.skipped):
        if ask.kind.is_question:
            asked[ask.image] += ask.boxes
    return asked
