"""The fine-tuned detector: its geometry, its targets, and a real training on generated images."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from askbox import Detector
from askbox.core.answers import Answer, Box, Click, Kind
from askbox.core.boxes import LIKELY, Detections, corners, iou
from askbox.core.labels import ImageLabels, ProjectLabels
from askbox.core.progress import silently
from askbox.core.settings import Settings
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.detector.finetuned import fusion
from askbox.detector.finetuned.checkpoint import Checkpoint, Record
from askbox.detector.finetuned.crops import SIDE, CropSampler, TrainingImage
from askbox.detector.finetuned.learner import with_finetuned
from askbox.detector.finetuned.material import Material
from askbox.detector.finetuned.pyramid import Pyramid
from askbox.detector.finetuned.schedule import labels_digest, steps_due
from askbox.detector.finetuned.spell import Spell
from askbox.detector.finetuned.targets import Targets, all_objects, corrected
from askbox.detector.head_learner import HeadLearner
from askbox.detector.shipping.card import ShippedCard
from askbox.detector.storage import model_files, save_model
from askbox.detector.training import train
from askbox.distillation import Student, write_small
from askbox.evaluation.metrics import accuracy
from tests.detector.test_shipping import assert_ships_the_same_detections

EVEN = torch.tensor([0.5, 0.5])
SHARES = st.floats(0.002, 1)  # of an image's long side
LEFT, MIDDLE, RIGHT = ((x, 0.1, x + 0.2, 0.3) for x in (0.0, 0.4, 0.8))


def found(*rows):
    xyxy, scores = (np.array([row[i] for row in rows], dtype=np.float32) for i in (0, 1))
    return Detections(xyxy.reshape(-1, 4), scores.reshape(-1, 2), np.zeros((len(rows), 0)))


@given(st.lists(st.tuples(SHARES, SHARES), min_size=1, max_size=8), SHARES)
def test_an_object_of_any_size_has_a_level(sizes, side):
    assert 1 <= len(Pyramid.for_objects(np.array(sizes), 800).levels_of(side)) <= 2


@pytest.mark.parametrize(("own", "expected"), [(400, 900), (1000, 1000), (4000, 1300)])
def test_small_objects_keep_their_detail_but_are_enlarged_only_a_little(own, expected):
    assert Pyramid.for_objects(np.full((1, 2), 0.02), own).long_side == expected


@given(st.integers(0, 10_000), st.sampled_from([(300, 200), (90, 400), (1200, 900)]))
def test_a_crop_keeps_each_box_on_its_object(seed, size_wh):
    random = np.random.default_rng(seed)
    low = random.uniform(0, 0.6, 2)
    xyxy = np.array([*low, *(low + random.uniform(0.15, 0.4, 2))])
    picture = Image.new("RGB", size_wh)
    ImageDraw.Draw(picture).rectangle(list(xyxy * (size_wh * 2) - [0, 0, 1, 1]), "white")
    image = TrainingImage(picture, Targets.answered([Box(tuple(xyxy), 0)], [], 1), True)
    sampler = CropSampler([image], Pyramid(256, levels=1), only_answered=True)
    pixels, _, _, boxes, *_ = sampler.crop(random)
    ys, xs = (pixels.mean(0) > 0.6).nonzero().T.numpy()
    if len(xs) > 100:
        expected = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
        assert boxes[0].clamp(0, SIDE).tolist() == pytest.approx(expected, abs=3.5)


def test_answers_overrule_the_teacher_and_the_rest_stays_its_guess():
    faint = (0.4, 0.6, 0.6, 0.8), (0.3, 0.1)
    teacher = found((LEFT, (0.8, 0)), (MIDDLE, (0.8, 0)), (RIGHT, (0.6, 0.2)), faint)
    labels = ImageLabels(confirmed=[Box(LEFT, 1)], denied=[Box(MIDDLE, None)])
    targets = corrected(teacher, 0.8, labels, ())
    assert targets.xyxy == pytest.approx(np.array([LEFT, MIDDLE, RIGHT, faint[0]]))
    assert targets.chances == pytest.approx([1, 0, 1, 0.25])
    assert targets.classes[[0, 2]] == pytest.approx(np.array([[0, 1], [0.75, 0.25]]))
    assert targets.is_answered.tolist() == [True, False, False, False]


def test_an_image_is_background_only_where_people_looked_for_every_class():
    boxes, clicks = (Box(LEFT, 0),), (Click((0.1, 0.2), 0),)
    assert all_objects(ImageLabels(boxes), ()) == all_objects(ImageLabels(clicks=clicks), boxes)
    assert all_objects(ImageLabels(()), ()) == ()
    assert all_objects(ImageLabels(boxes, unknown=(1,)), ()) is None
    assert all_objects(ImageLabels(clicks=clicks), ()) is None
    assert all_objects(ImageLabels(confirmed=list(boxes)), ()) is None


@given(st.integers(0, 1000), st.integers(0, 9), st.integers(0, 9), st.floats(0.1, 0.9))
def test_fusion_keeps_each_models_share_of_the_scores(seed, first, second, weight):
    random = np.random.default_rng(seed)
    quick, finetuned = (
        found(*(((*low, *low + 0.4), random.uniform(0.2, 0.5, 2)) for low in lows))
        for lows in (random.uniform(0, 0.3, (count, 2)) for count in (first, second))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fusion, "CLASS_POWER", 1)  # which has a test of its own
        weights = np.array([weight, 0.5], dtype=np.float32)
        merged = fusion.fused(quick, finetuned, torch.tensor(weights))
    expected = (1 - weights) * quick.scores.sum(0) + weights * finetuned.scores.sum(0)
    assert merged.scores.sum(0) == pytest.approx(expected, abs=1e-4)
    assert max(first, second) <= len(merged) <= first + second
    assert (np.diff(merged.scores.max(1)) <= 0).all()


def test_a_sure_object_of_doubtful_class_outranks_a_doubtful_object():
    both = found((LEFT, (0.6, 0.2)), (RIGHT, (0, 0.25)))
    merged = fusion.fused(both, both, EVEN)
    assert merged.xyxy == pytest.approx(both.xyxy)
    assert merged.scores[1, 1] == pytest.approx(0.25)
    assert merged.scores[0, 0] > merged.scores[0, 1] > merged.scores[1, 1]


def test_scores_are_the_same_whether_the_other_model_finds_nothing_or_something_else():
    doubtful, elsewhere = found((LEFT, (0.6, 0.3))), found((RIGHT, (0.1, 0)))
    expected = fusion.fused(doubtful, elsewhere, EVEN).scores[0]
    for pair in ((doubtful, found()), (found(), doubtful)):
        assert fusion.fused(*pair, EVEN).scores[0] == pytest.approx(expected)


def test_the_model_that_does_better_on_held_out_images_weighs_more():
    truth = {image: [Box(LEFT, 0)] for image in range(30)}
    right, wrong = (dict.fromkeys(truth, found((xyxy, (0.9, 0)))) for xyxy in (LEFT, RIGHT))
    assert fusion.fusion_weight(right, wrong, truth, {0}) == fusion.MIN_WEIGHT
    assert fusion.fusion_weight(wrong, right, truth, {0}) == fusion.MAX_WEIGHT
    assert fusion.fusion_weight(right, right, truth, {0}) == 0.5
    assert fusion.fusion_weight(right, wrong, truth, {1}) == 0.5  # the proposer has class 0


def test_a_spell_is_due_when_the_labels_have_grown_or_people_have_stopped(monkeypatch):
    def boxed(count):
        return {1: ImageLabels((Box(LEFT, 0),) * count)}

    assert not steps_due(None, boxed(100), is_last=True)  # the tests switch it off
    monkeypatch.delenv("ASKBOX_FINETUNE_STEPS")
    assert not steps_due(None, boxed(10), is_last=True)
    record = Record(
        classes=["a"],
        display_range=None,
        pyramid=Pyramid(256, 1),
        steps=steps_due(None, boxed(100), is_last=False),
        learned=labels_digest(boxed(100)),
        objects=100,
    )
    assert not steps_due(record, boxed(100), is_last=True)
    assert not steps_due(record, boxed(110), is_last=False)
    assert 0 < steps_due(record, boxed(110), is_last=True) < record.steps
    assert steps_due(record, boxed(400), is_last=False) == record.steps


def project_of(shapes, boxed):
    answers = [Answer(Kind.BOXES, image, tuple(shapes.objects[image])) for image in boxed]
    settings = Settings(proposer="off", mirror=False, segmenter="off")
    return ProjectLabels(shapes.classes, [*range(1, 7), 37, 38], answers, settings)


@pytest.fixture(scope="module")
def heads(home, networks, shapes, short_training):
    store, project = (
        FeatureStore(home / "features", networks, shapes),
        project_of(shapes, range(1, 7)),
    )
    heads = HeadLearner(store).fit(
        shapes.classes, project.labels, project.settings, silently, False
    )
    heads.prepare(project.images, silently)
    return heads


@pytest.fixture(scope="module")
def checkpoint(heads, shapes):
    """It has learned four of the six boxed images."""
    material = Material.of(project_of(shapes, range(1, 5)), {}, heads.model, heads.store)
    return Spell(material, None, 70).finish(silently)


@pytest.mark.parametrize(("boxed", "crops"), [(1, 4), (6, 2), (36, 0)])
def test_a_few_unlabelled_images_do_not_fill_half_of_each_batch(heads, shapes, boxed, crops):
    material = Material.of(project_of(shapes, range(1, boxed + 1)), {}, heads.model, heads.store)
    work = replace(material, unlabelled=[37, 38]).samplers(Pyramid(256, 1), turn=0)
    with pytest.raises(StopIteration) as done:
        while True:
            next(work)
    assert sum(not each.anywhere[0].is_complete for each in done.value.value) == crops


def test_after_an_import_a_first_spell_leaves_images_to_measure_it_on(heads, shapes, monkeypatch):
    monkeypatch.setenv("ASKBOX_FINETUNE_STEPS", "10")
    monkeypatch.setattr("askbox.detector.finetuned.schedule.MIN_OBJECTS", 1)
    monkeypatch.setattr("askbox.detector.finetuned.schedule.BULK_IMAGES", 6)
    due = partial(Spell.due, project_of(shapes, range(1, 7)), {}, heads.model, heads.store)
    first = due(None, is_last=True).finish(silently)
    second = due(first, is_last=True).finish(silently)
    assert [(len(c.record.seen), c.record.steps) for c in (first, second)] == [(5, 7), (6, 10)]
    assert due(second, is_last=True) is None
    assert (
        with_finetuned(heads, second, silently).held_out.keys()
        == {*range(1, 7)} - first.record.seen
    )


def test_it_learns_and_resumes_from_its_file(checkpoint, heads, shapes):
    project = project_of(shapes, range(1, 7))
    unreadable = replace(project, images=range(2, 9))
    assert Checkpoint.of(checkpoint.content(), unreadable, None)
    left = replace(unreadable, answers=project.answers[1:])
    for changed in (replace(project, classes=["another"]), left):
        assert Checkpoint.of(checkpoint.content(), changed, None) is None
    assert Checkpoint.of(checkpoint.content()[:-9], project, None) is None
    loaded = Checkpoint.of(checkpoint.content(), project, None)
    material = Material.of(project, {}, heads.model, heads.store)
    resumed = Spell(material, loaded, 1).finish(silently)
    truth = {image: shapes.objects[image] for image in range(39, 45)}
    guesses = {image: resumed.model.detect(heads.store, image).guesses() for image in truth}
    assert accuracy(guesses, truth).map50 > 60
    assert (resumed.record.steps, resumed.model.name != loaded.model.name) == (71, True)

    # Validation never uses what it finds on an image that it has learned.
    for each in (checkpoint, resumed):
        held_out = with_finetuned(heads, each, silently).held_out
        assert held_out.keys() == {5, 6}
        assert held_out[5].xyxy[0] == pytest.approx(checkpoint.model.detect(heads.store, 5).xyxy[0])
    related = replace(heads, parts=replace(heads.parts, related={4, 5}))
    assert with_finetuned(related, resumed, silently).held_out.keys() == {6}


def test_a_fused_model_gives_the_same_boxes_saved_and_shipped(checkpoint, heads, shapes, tmp_path):
    model = heads.model.with_finetuned(checkpoint.model, 0.3)
    fused = replace(heads, parts=replace(heads.parts, model=model))
    save_model(fused.files(list(enumerate(shapes.classes))), tmp_path)
    expected, alone = (model.likely(each.detect(40), LIKELY) for each in (fused, heads))
    saved = Detector.load(tmp_path).detect(shapes.files[40])
    assert [each.score for each in saved] == pytest.approx([b.score for b in expected], abs=1e-3)
    assert expected[0].score != pytest.approx(alone[0].score, abs=1e-3)

    picture = Image.open(shapes.files[40])
    pictures = [picture, *map(picture.resize, [(401, 283), (40, 30), (3000, 2)])]
    shipped = assert_ships_the_same_detections(tmp_path, tmp_path / "out", pictures)
    assert shipped.detect(Image.new("RGB", (336, 60), picture.getpixel((0, 0)))) == []


def test_it_has_no_say_in_a_class_that_the_proposer_finds(
    checkpoint, heads, shapes, tmp_path, monkeypatch
):
    reliance = torch.tensor([0.0, 1.0, 1.0])
    monkeypatch.setattr("askbox.detector.training.learned_proposal_weights", lambda *_: reliance)
    config = FeatureConfig(proposer=True, textures=True, fine=True)
    settings, store = Settings(mirror=False, segmenter="off"), heads.store
    quick = train(shapes.classes, heads.labels, store, config, settings).model
    monkeypatch.setattr(fusion, "CLASS_POWER", 1)
    monkeypatch.setattr(fusion, "MIN_SCORE", 0)
    own, other = quick.detect_fused(store, 40), checkpoint.model.detect(store, 40)
    model = quick.with_finetuned(checkpoint.model, 0.5)
    merged = model.detect_fused(store, 40)
    expected = own.scores.sum(0) * [1, 0.5, 0.5] + other.scores.sum(0) * [0, 0.5, 0.5]
    assert other.scores[:, 0].max() > 0.3
    assert merged.scores.sum(0) == pytest.approx(expected, abs=1e-3)

    save_model(model_files(model, list(enumerate(shapes.classes)), store.networks), tmp_path)
    assert_ships_the_same_detections(tmp_path, tmp_path / "out", [Image.open(shapes.files[40])])


def test_a_saved_model_lists_a_box_for_each_class_that_it_may_be(heads, shapes, tmp_path):
    unsure = heads.with_scaling((1.0, 0.0))  # a copy
    unsure.model.region_head.classifier.weights.zero_()
    save_model(unsure.files(list(enumerate(shapes.classes))), tmp_path)
    found = Detector.load(tmp_path).detect(shapes.files[40], min_score=0)
    assert len({each.xyxy for each in found}) < len(found)


def test_a_small_model_ships_the_same_boxes_at_any_size(checkpoint, shapes, tmp_path):
    card = ShippedCard(classes=shapes.classes, category_ids=[1, 2, 3], thresholds=[0] * 3, tiles="")
    model = Checkpoint.of(checkpoint.content(), project_of(shapes, ()), None).model
    model.pyramid = replace(model.pyramid, levels=3)
    write_small(Student(model, (1.0, 0.0), {1: 0.25}, 90), card, tmp_path)
    shipped = Detector.load(tmp_path)
    assert shipped.thresholds == [LIKELY, 0.25, LIKELY]
    for size_wh in [(336, 252), (700, 611), (130, 252)]:
        picture = Image.open(shapes.files[40]).resize(size_wh)
        with torch.no_grad():
            best, *_ = fusion.as_detections(model(picture)).confident(0)
        boxes = shipped.detect(picture, min_score=best.score - 0.05)
        overlaps = iou(corners([best]) * (size_wh * 2), np.array([each.xyxy for each in boxes]))
        assert overlaps.max() > 0.93
