"""One round: answers -> model -> next tasks. The live backend and the simulator both run this."""

from dataclasses import dataclass, replace

from askbox.answers import Ask, Box
from askbox.detector.features import FeatureStore, Recipe
from askbox.detector.recipe import choose_recipe
from askbox.detector.training import Trained, train
from askbox.errors import AskboxError
from askbox.knowledge import SAME_OBJECT_IOU, Knowledge
from askbox.observation import (
    MAX_OBSERVED,
    asked_boxes,
    images_to_observe,
    labelled_nodes,
    observe,
    readable,
)
from askbox.outlook import NOISE
from askbox.progress import Track, silently
from askbox.second_look import second_looks
from askbox.selectors.evidence import Evidence
from askbox.selectors.finishing import Finisher
from askbox.selectors.gain import Tally
from askbox.selectors.mix import Mix
from askbox.selectors.planner import Planner
from askbox.selectors.policies import POLICIES
from askbox.selectors.switches import gains, hard_switch
from askbox.selectors.teaching import shuffled, training_sample
from askbox.situation import Situation
from askbox.validation import validate


@dataclass(frozen=True)
class Lesson:
    known: dict[int, Knowledge]  # what was trained on
    trained: Trained
    evidence: Evidence
    gains: list[float]  # as the hard switch saw them
    hard_switch: bool
    unreadable: dict[int, str]  # images that were skipped, and why; `choose` adds to them

    def mix(self, situation: Situation) -> Mix:
        return Mix(
            situation.settings.changed({"hard_switch": self.hard_switch}),
            self.evidence,
            Tally.of(situation.known, situation.answers, len(situation.classes)),
            situation.round_seconds,
            situation.costs,
        )

    def open_click_boxes(self, situation: Situation) -> dict[int, tuple[Box, ...]]:
        """Of the clicked images that have not been sent back for boxes."""
        made = self.trained.click_boxes
        return {image: boxes for image, boxes in made.items() if image not in situation.sent_back}


def study(situation: Situation, store: FeatureStore, track: Track = silently) -> Lesson:
    """The first half of a round: trains a model and measures it."""
    unreadable: dict[int, str] = {}
    known, trained = learn(situation, store, track, unreadable)
    settings, policy = situation.settings, POLICIES[situation.settings.policy]
    evidence = validate(trained, known, store, situation.costs, track)
    rises = []
    if policy.hard_switch and settings.goal == "detector" and evidence.map50 is not None:
        curve = [*situation.curve, (situation.seconds, evidence.map50)]
        rises = gains(curve, 60 * settings.gain_minutes, NOISE * evidence.error * policy.careful)
    switched = settings.hard_switch or hard_switch(rises, settings.gamma)
    return Lesson(known, trained, evidence, rises, switched, unreadable)


def choose(
    situation: Situation,
    lesson: Lesson,
    store: FeatureStore,
    track: Track = silently,
    compute_at_most: int = MAX_OBSERVED,
) -> list[Ask]:
    """The second half: the tasks that follow the pending ones, in order."""
    if situation.is_teaching:
        return situation.teaching_queue()
    known, trained, model = lesson.known, lesson.trained, lesson.trained.model
    mix = lesson.mix(situation)
    if mix.settings.policy == "boxes":  # the model has no say
        return situation.teaching_queue(mix.queue_length)
    pool = images_to_observe(situation, mix, store, model.recipe, compute_at_most)
    pool = readable(pool, store, model.recipe, track, lesson.unreadable)
    found, signatures = observe(model, store, pool, track)

    asked, click_boxes = asked_boxes(situation), lesson.open_click_boxes(situation)
    uses_cem = mix.policy.questions == "cem" and not mix.is_finishing
    planner = Planner(
        mix,
        situation.round,
        found,
        {i: each.without(asked.get(i, ()), SAME_OBJECT_IOU) for i, each in found.items()},
        signatures,
        labelled_nodes(situation, known, asked, trained, store, embed=uses_cem),
        click_boxes,
        model.reliance.cpu().numpy(),
        situation.pending,
        situation.skipped_images,
    )
    asks = planner.follow_ups()
    sent_back = {ask.image for ask in asks}  # a question about these would be wasted
    click_boxes = {image: each for image, each in click_boxes.items() if image not in sent_back}
    if mix.policy.careful and mix.settings.second_look:
        objects = {i: each.drawn for i, each in known.items() if each.drawn is not None}
        asks += second_looks(situation, model, objects | click_boxes, asked, store, track)
    images = [replace(ask, boxes=model.calibrated(ask.boxes)) for ask in planner.images()]
    if not mix.policy.only_questions:  # while few features are ready, random images fill the queue
        taken = {*found, *lesson.unreadable, *situation.skipped_images}
        unseen = shuffled(set(situation.incomplete) - taken, mix.settings.seed)
        images += [Ask(mix.image_kind, i) for i in unseen[: mix.queue_length - len(images)]]
    if mix.is_finishing:
        queued = replace(situation, pending=[*situation.pending, *asks])
        return asks + Finisher(queued, mix, click_boxes).plan(images)
    return asks + planner.questions() + images


def learn(
    situation: Situation, store: FeatureStore, track: Track, unreadable: dict[int, str]
) -> tuple[dict[int, Knowledge], Trained]:
    """Trains on the answers whose images can be read, and notes the others in `unreadable`."""
    sample = training_sample(situation.known, situation.round)
    boxed = [image for image in sample if situation.known[image].drawn]
    boxed = readable(boxed, store, Recipe(), track, unreadable)
    _require(boxed, unreadable)
    recipe = choose_recipe(
        {image: situation.known[image] for image in boxed},
        store,
        situation.settings.proposer == "auto",
    )
    if recipe.textures and 2 * len(readable(boxed, store, recipe, track, {})) <= len(boxed):
        recipe = replace(recipe, textures=False)  # the images are gone, but the rest may be cached
    known = {i: situation.known[i] for i in readable(sample, store, recipe, track, unreadable)}
    _require([image for image in boxed if image in known], unreadable)
    return known, train(situation.classes, known, store, recipe, situation.settings, track)


def _require(boxed: list[int], unreadable: dict[int, str]) -> None:
    if not boxed:
        cause = f" that can be read ({next(iter(unreadable.values()))})" if unreadable else ""
        raise AskboxError(f"Nothing to train on yet: there is no image with a drawn box{cause}.")
