"""Objects without a class, and images that were labelled before a class was added."""

from dataclasses import replace

import pytest

from askbox.core.answers import Answer, Box, Click, Kind, Purpose
from askbox.core.boxes import match
from askbox.core.settings import Settings
from askbox.detector.features.store import FeatureStore
from askbox.detector.head_learner import HeadLearner
from askbox.loop import fit, select
from askbox.selectors.state import LoopState
from askbox.simulation.annotator import Annotator

TRIANGLE, EARLY, LATE = 2, range(1, 13), range(13, 17)


def centre(box):
    x0, y0, x1, y1 = box.xyxy
    return (x0 + x1) / 2, (y0 + y1) / 2


@pytest.fixture(scope="module")
def trained(home, networks, shapes, short_training):
    """Triangles were added after the early images. One box and one click have no class."""
    answers = [
        Answer(
            Kind.BOXES,
            image,
            tuple(box for box in shapes.objects[image] if box.label != TRIANGLE),
            unknown=(TRIANGLE,),
        )
        for image in EARLY
    ]
    answers += [Answer(Kind.BOXES, image, tuple(shapes.objects[image])) for image in LATE]
    first, *others = shapes.objects[17]
    answers.append(Answer(Kind.BOXES, 17, (Box(first.xyxy, None), *others)))
    first, *others = (Click(centre(box), box.label) for box in shapes.objects[18])
    answers.append(Answer(Kind.CLICKS, 18, clicks=(replace(first, label=None), *others)))
    settings = Settings(policy="boxes", mirror=False, round_minutes=60, proposer="off")
    state = LoopState(shapes.classes, range(1, 21), answers, settings)
    return state, fit(state, HeadLearner(FeatureStore(home / "features", networks, shapes)))


def test_unlabelled_objects_of_a_new_class_are_not_learned_as_background(trained, shapes):
    model, missed = trained[1].model, []
    for image in EARLY:
        triangles = [box for box in shapes.objects[image] if box.label == TRIANGLE]
        missed += [i is None for i in match(triangles, model.detect(image).confident(0.4), 0.5)]
    assert sum(missed) <= len(missed) / 4 and len(missed) > 5


def test_the_images_that_hold_the_new_class_come_back_first(trained, shapes):
    state, fitted = trained
    asks = [ask for ask in select(state, fitted) if ask.purpose is Purpose.NEW_CLASS]
    holding = {i for i in EARLY if any(box.label == TRIANGLE for box in shapes.objects[i])}
    assert {ask.image for ask in asks[: len(holding)]} == holding
    assert {state.state_of(image) for image in EARLY} == {"partial"}
    done = replace(state, answers=[*state.answers, *map(Annotator(shapes.objects, 0).answer, asks)])
    assert {done.state_of(image) for image in holding} == {"boxed"}

    everything = replace(state, settings=state.settings.changed({"goal": "dataset"}))
    assert {a.image for a in select(everything, fitted) if a.purpose is Purpose.NEW_CLASS} == {
        *EARLY
    }


def test_an_object_without_a_class_comes_back_once_as_a_question(trained, shapes):
    state, fitted = trained
    asks = [ask for ask in select(state, fitted) if ask.kind is Kind.CLASS]
    assert [ask.image for ask in asks] == [17, 18]
    assert not [a for a in select(replace(state, pending=asks), fitted) if a.kind is Kind.CLASS]
    done = replace(state, answers=[*state.answers, *map(Annotator(shapes.objects, 0).answer, asks)])
    assert done.labels[17].drawn[0].label == shapes.objects[17][0].label
    assert done.labels[18].clicks[0].label == shapes.objects[18][0].label
