"""Class questions about the objects whose class the model doubts.

A whole image holds mostly objects of kinds that the model knows. One question goes straight to an
object of a rare or new kind, in any image of the pool.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from askbox.core.answers import Answer, Ask, Kind, Purpose
from askbox.core.boxes import Detections, Floats
from askbox.selectors.context import SelectionContext
from askbox.selectors.coverage import directions, likeness, nearest_likeness, object_chances
from askbox.selectors.duplicates import copies_ahead
from askbox.selectors.questions import pending_seconds

MIN_SHARE, MAX_SHARE = 0.02, 0.85  # of a round's time; a few questions notice a change
AMPLE_RATE = 0.4  # if this share of the answers corrects the model, the questions get all of that
RECENT_ANSWERS, PRIOR_ANSWERS = 30, 6
FIRST_RATE, SOME_CLASSES = 0.5, 6  # the rate to expect with many classes; these few halve it
MIN_DOUBT = 0.15
MAX_CANDIDATES = 3000


class DoubtfulObjects:
    def select(self, context: SelectionContext, queued: Sequence[Ask]) -> list[Ask]:
        state, allocation, observed = context.state, context.allocation, context.observed
        share = round_share(state.answers, len(state.classes))
        seconds = share * allocation.seconds - pending_seconds(context)
        # A question is wasted on an image that is about to be labelled whole, or on a copy.
        images = context.ranking[allocation.images_per_round :]
        copies = copies_ahead(images, observed)
        taken = state.taken_images(queued)
        found = {i: observed.candidates[i] for i in images if not copies[i] and i not in taken}
        if len(state.classes) < 2 or seconds <= 0 or not any(found.values()):
            return []
        objects = allocation.stats.objects_per_image
        picks = by_doubt(found, observed.labelled.embeddings, objects, MIN_DOUBT)
        return [
            Ask(Kind.CLASS, image, (found[image].box(i),), shortlist=found[image].shortlist(i))
            for image, i in islice(picks, int(seconds / state.costs.pick))
        ]


def by_doubt(
    found: Mapping[int, Detections], labelled: Floats, objects_per_image: float, min_doubt: float
) -> Iterator[tuple[int, int]]:
    """Yields each pick's image and detection. A pick makes those that resemble it less wanted.

    A detection's doubt is its chance of being an object, times how near its second class comes to
    its first, times how unlike it is to every labelled object. `labelled` holds their embeddings.
    """
    places = [(image, i) for image, each in found.items() for i in range(len(each))]
    scores = np.concatenate([each.scores for each in found.values()])
    embeddings = np.concatenate([each.embeddings for each in found.values()])
    chance = object_chances(scores.sum(1), objects_per_image * len(found))
    second, first = np.sort(scores / scores.sum(1, keepdims=True))[:, -2:].T
    doubt = chance * (1 - first + second)
    centre = np.average(embeddings, axis=0, weights=chance)
    kept = np.argsort(-doubt, kind="stable")[:MAX_CANDIDATES]
    doubt, embeddings = doubt[kept], directions(embeddings[kept] - centre)
    covered = nearest_likeness(directions(labelled - centre), embeddings).astype(float)
    while (left := doubt * (1 - covered)).max() >= min_doubt:
        best = int(left.argmax())
        covered = np.maximum(covered, likeness(embeddings[best : best + 1], embeddings)[0])
        covered[best] = 1
        yield places[kept[best]]


def round_share(answers: Sequence[Answer], classes: int) -> float:
    """The share of a round for these questions, by how often the last ones corrected the model.

    Where it already knows the classes, or its boxes fit no object, whole images teach more.
    """
    asked = [a for a in answers if a.kind is Kind.CLASS and a.purpose is Purpose.LEARN]
    recent = [answer.relabelled for answer in asked[-RECENT_ANSWERS:]]
    expected = FIRST_RATE * classes / (classes + SOME_CLASSES)
    rate = (sum(recent) + PRIOR_ANSWERS * expected) / (len(recent) + PRIOR_ANSWERS)
    return max(MAX_SHARE * min(rate / AMPLE_RATE, 1) ** 2, MIN_SHARE)
