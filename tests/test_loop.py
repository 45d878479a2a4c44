"""The offline loop, with the real networks, on generated images."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageEnhance
from pycocotools.coco import COCO

from askbox import Detector
from askbox.core.answers import Answer, Ask, Box, Kind
from askbox.core.boxes import LIKELY, click_near_centre, corners, iou
from askbox.core.costs import PROFILES
from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.labels import ImageLabels, merge_answers
from askbox.core.progress import silently
from askbox.core.settings import Settings
from askbox.detector import folds
from askbox.detector.features.choice import choose_feature_config
from askbox.detector.features.feature_map import signature
from askbox.detector.features.store import LAYERS, FeatureConfig, FeatureStore, compute_features
from askbox.detector.features.zoom import choose_zoom
from askbox.detector.fitting import Fitter
from askbox.detector.head_learner import HeadLearner
from askbox.detector.heads.appearance import SHAPE_INPUTS
from askbox.detector.heads.classifier import Classifier
from askbox.detector.learner import NEAR_COPY
from askbox.detector.model import Model
from askbox.detector.storage import load_model, model_files, save_model
from askbox.detector.training import train
from askbox.detector.weak.click_spread import measure_click_spread
from askbox.detector.weak.synthetic_clicks import PRIOR_SPREAD
from askbox.evaluation.metrics import accuracy
from askbox.evaluation.validation import validate
from askbox.loop import fit, select
from askbox.selectors.scenes import SAME_SCENE
from askbox.selectors.state import LoopState
from askbox.simulation.annotator import Annotator
from askbox.simulation.runner import Budget, Stage, advance
from tests.commands import askbox, refusal

pytestmark = pytest.mark.usefixtures("short_training")

POOL, HELD_OUT = list(range(1, 37)), list(range(37, 49))


@pytest.fixture(scope="module")
def store(home, networks, shapes):
    return FeatureStore(home / "features", networks, shapes)


@pytest.fixture(scope="module")
def history(shapes, store):
    settings = Settings(teach_objects=8, policy="hard-switch", profile="hq")
    start = LoopState(shapes.classes, POOL, [], settings)
    stage, person = Stage(start, start.teaching_queue()), Annotator(shapes.objects, 0)
    rounds = []
    while stage.queue:
        stage, fitted = advance(stage, person, HeadLearner(store), Budget(hours=0.24, rounds=3))
        rounds.append((stage.state, fitted))
    return rounds


def score(model, store, split, images):
    part = split.part(images)
    found = {image: model.detect(model.feature_map(store, image)).guesses() for image in images}
    return accuracy(found, part.objects)


def boxed(shapes, *images):
    return [Answer(Kind.BOXES, image, tuple(shapes.objects[image])) for image in images]


def test_a_few_boxes_and_then_clicks_give_a_good_detector(history, shapes, store):
    state, fitted = history[-1]
    assert {Kind.BOXES, Kind.CLICKS} <= {answer.kind for answer in state.answers}
    assert state.seconds <= 0.24 * 3600
    assert score(fitted.model.model, store, shapes, HELD_OUT).map50 > 90


def test_clicks_become_boxes(history, shapes):
    made = history[-1][1].model.click_boxes
    overlaps = [iou(corners(made[i]), corners(shapes.objects[i])).diagonal() for i in made]
    assert np.mean(np.concatenate(overlaps) >= 0.5) > 0.9


def test_the_spread_of_clicks_is_measured_on_the_answers(history, shapes, store):
    model, random = history[-1][1].model, np.random.default_rng(0)
    drawn = {image: each for image, each in model.labels.items() if each.drawn}
    assert history[0][1].model.click_spread == PRIOR_SPREAD > model.click_spread
    for spread in (0.05, 0.2):
        clicked = {
            i: ImageLabels(clicks=tuple(click_near_centre(b, spread, random) for b in boxes))
            for i, boxes in shapes.part(POOL).objects.items()
        }
        found = measure_click_spread(model.parts.unclicked, clicked | drawn, model.folds, store)
        assert spread / 1.5 < found < spread * 1.5


def test_no_box_is_asked_about_twice(history, shapes, store):
    state, fitted = history[0]
    state = replace(state, settings=Settings(teach_objects=8, policy="toa", round_minutes=1))
    answers = map(Annotator(shapes.objects, 0).answer, select(state, fitted)[:40])
    state = replace(state, answers=[*state.answers, *answers])
    asks = select(state, replace(fitted, model=replace(fitted.model, labels=state.labels)))
    assert any(ask.image in state.labels for ask in asks)
    for ask in asks:
        known = state.labels.get(ask.image, ImageLabels())
        assert not known.is_complete
        assert (iou(corners(ask.boxes), corners(known.confirmed + known.denied)) < 0.5).all()


def test_a_saved_model_gives_the_same_boxes_on_its_own(history, shapes, store, tmp_path):
    model, folder, out = history[-1][1].model.model, tmp_path / "model", tmp_path / "boxes.json"
    save_model(model_files(model, list(enumerate(shapes.classes, 5)), store.networks), folder)
    expected = model.likely(model.detect_fused(store, 40), LIKELY)
    found = Detector.load(folder).detect(Image.open(shapes.files[40]))
    assert [each.label for each in found] == [shapes.classes[box.label] for box in expected] != []
    assert np.array([each.xyxy for each in found]) == pytest.approx(
        corners(expected) * [336, 252, 336, 252], abs=0.1
    )

    (tmp_path / "in" / "a b").mkdir(parents=True)
    shutil.copy(shapes.files[40], tmp_path / "in" / "a b" / "猫.JPG")
    (tmp_path / "in" / "broken.png").touch()
    done = askbox("detect", folder, tmp_path / "in", "--out", out, "--draw", tmp_path / "drawn")
    assert "broken.png: not an image" in done.stderr
    scores = [each["score"] for each in COCO(out).anns.values()]
    assert [each["category_id"] - 5 for each in COCO(out).anns.values()] == [
        b.label for b in expected
    ]
    assert scores == pytest.approx([box.score for box in expected], abs=0.01)
    assert Image.open(tmp_path / "drawn" / "a b" / "猫.JPG.boxes.jpg").size == (336, 252)
    assert "not written by" in refusal("detect", folder, tmp_path, "--out", folder / "model.json")
    (folder / "weights.safetensors").write_bytes(b"cut short")
    assert "damaged" in refusal("detect", folder, tmp_path / "in", "--out", out)


def test_training_works_with_a_set_number_of_threads(shapes, store, brief_training, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    known = merge_answers(boxed(shapes, 1))
    model = train(shapes.classes, known, store, FeatureConfig(), Settings(mirror=False)).model
    assert score(model, store, shapes, [1]).map50 > 50


def test_validation_leaves_the_model_as_it_was(shapes, store, brief_training, monkeypatch):
    monkeypatch.setattr("askbox.evaluation.validation.FEW_IMAGES", 3)
    labels = merge_answers(boxed(shapes, 1, 2, 3))
    model = HeadLearner(store).fit(shapes.classes, labels, Settings(mirror=False), silently, False)
    before = model.files([])
    scaling = validate(model, PROFILES["hq"], silently).scaling
    assert model.with_scaling(scaling).files([]) != before == model.files([])


def test_validation_never_sees_its_own_labels(shapes, store):
    """Each image gets a class of its own, which only a model that saw the image could name."""
    answers = [
        replace(answer, boxes=tuple(Box(box.xyxy, label) for box in answer.boxes))
        for label, answer in enumerate(boxed(shapes, 1, 2, 3))
    ]
    outcome = fit(LoopState(shapes.classes, POOL, answers, Settings()), HeadLearner(store))
    relabelled = replace(shapes, objects={answer.image: answer.boxes for answer in answers})
    held_out = {image: outcome.model.detect_out_of_fold(image).guesses() for image in (1, 2, 3)}
    assert accuracy(held_out, relabelled.objects).map50 < 35
    assert outcome.stats.estimate is None
    assert score(outcome.model.model, store, relabelled, [1, 2, 3]).map50 > 80


@pytest.mark.parametrize(
    "options", [{"nop": "aspect"}, {"click_rule": "nearest", "nop_epsilon": 0.01}]
)
def test_one_class_with_the_other_forms_of_nop_and_of_clicks(shapes, store, options):
    objects = {i: [replace(box, label=0) for box in boxes] for i, boxes in shapes.objects.items()}
    person, single = Annotator(objects, 0), replace(shapes, objects=objects)
    answers = [
        *boxed(single, 1, 2),
        *(person.answer(Ask(Kind.CLICKS, image)) for image in (3, 4)),
        *(person.answer(Ask(Kind.YES_NO, image, (objects[image][0],))) for image in (5, 6)),
    ]
    trained = train(["shape"], merge_answers(answers), store, FeatureConfig(), Settings(**options))
    assert score(trained.model, store, single, HELD_OUT).map50 > 70


def test_an_unreadable_image_is_reported_and_skipped(shapes, store, tmp_path):
    (tmp_path / "bad.jpg").write_text("not a picture")
    images = replace(
        shapes, files={**shapes.files, 98: tmp_path / "bad.jpg", 99: tmp_path / "gone.jpg"}
    )
    answers = [*boxed(shapes, 1, 2, 3), Answer(Kind.BOXES, 98, tuple(shapes.objects[1]))]
    state = LoopState(shapes.classes, [1, 2, 3, 4, 98, 99], answers, Settings(teach_objects=1))
    store = FeatureStore(store.folder.parent, store.networks, images)
    fitted = fit(state, HeadLearner(store))
    asked = {ask.image for ask in select(state, fitted)}
    assert (set(fitted.model.unreadable), asked) == ({98, 99}, {4})
    with pytest.raises(AskboxError, match="Nothing to train on"):
        fit(replace(state, answers=answers[3:]), HeadLearner(store))


def test_the_cache_goes_by_content_and_mends_a_damaged_entry(shapes, networks, tmp_path):
    images = replace(shapes, files={1: shapes.files[1], 2: shapes.files[1]})
    store = FeatureStore(tmp_path, networks, images)
    expected = store.get(1, FeatureConfig()).patches
    assert FeatureStore(tmp_path, networks, images).get(2, FeatureConfig()).patches.equal(expected)
    entries = list(tmp_path.rglob("*.safetensors"))
    assert len(entries) == len(LAYERS)
    whole = entries[0].read_bytes()
    for damaged in (whole[:100], whole[:-1000] + bytes(1000)):
        for entry in entries:
            entry.write_bytes(damaged)
        assert store.get(1, FeatureConfig()).patches.equal(expected)


def test_textures_cost_no_second_download_or_pass(shapes, networks, tmp_path, monkeypatch):
    images, feature_config = Mock(wraps=shapes), FeatureConfig(textures=True)
    store = FeatureStore(tmp_path, networks, images)
    monkeypatch.setattr(networks.encoder, "encode", Mock(wraps=networks.encoder.encode))
    plain = store.get(1, FeatureConfig()).patches
    last, middle = store.get(1, feature_config).patches.chunk(2, -1)
    assert last.equal(plain)
    assert not middle.equal(plain)

    cached = store.get(2, feature_config).patches
    assert (networks.encoder.encode.call_count, images.read.call_count) == (2, 2)
    picture = Image.open(shapes.files[2])
    assert compute_features(picture, networks, feature_config).patches.equal(cached)


def test_lost_images_train_from_a_cache_that_has_no_textures(
    shapes, networks, tmp_path, brief_training
):
    images = Mock(wraps=shapes)
    store = FeatureStore(tmp_path, networks, images)
    store.get(1, FeatureConfig(proposer=True))
    assert not store.has(1, FeatureConfig(textures=True))
    images.read.side_effect = UnreadableImage("gone")
    state = LoopState(shapes.classes, [1], boxed(shapes, 1), Settings(proposer="off"))
    fitted = fit(state, HeadLearner(store))
    assert (fitted.model.model.feature_config, list(fitted.model.labels)) == (FeatureConfig(), [1])

    tiny = replace(state.answers[0], boxes=(Box((0.5, 0.5, 0.525, 0.53), 0),))
    unzoomed = fit(replace(state, answers=[tiny]), HeadLearner(store))
    assert unzoomed.model.model.feature_config == FeatureConfig()
    with pytest.raises(AskboxError, match=r"Nothing to train on.*gone"):
        fit(replace(state, answers=boxed(shapes, 2)), HeadLearner(store))


@pytest.mark.parametrize(
    ("version", "recipe"),
    [(2, {"zoom": 1.0, "proposer": True}), (3, {"zoom": 2.0, "proposer": False, "textures": True})],
)
def test_a_model_of_an_older_format_still_opens(networks, tmp_path, version, recipe):
    saved = Model(["cat"], FeatureConfig(**recipe), channels=384)
    save_model(model_files(saved, [(1, "cat")], networks), tmp_path)
    card = json.loads((tmp_path / "model.json").read_text())
    del card["fine_encoder"]
    (tmp_path / "model.json").write_text(json.dumps(card | {"format": version, "recipe": recipe}))
    config = load_model(tmp_path)[0].feature_config
    assert (config, config.encoder_zoom) == (FeatureConfig(**recipe, fine=False), recipe["zoom"])


def test_a_model_of_format_6_keeps_its_encoder_at_full_size(networks, tmp_path):
    recipe = {"zoom": 2.0, "proposer": False, "textures": True, "fine": True}
    saved = Model(["cat"], FeatureConfig(**recipe, context_zoom=0.6), channels=1216)
    save_model(model_files(saved, [(1, "cat")], networks), tmp_path)
    assert load_model(tmp_path)[0].feature_config.encoder_zoom == 0.6
    card = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(card | {"format": 6, "recipe": recipe}))
    assert load_model(tmp_path)[0].feature_config.encoder_zoom == 1


def test_a_model_of_format_5_classifies_as_it_did_without_shapes(networks, tmp_path):
    saved = Model(["cat", "dog"], FeatureConfig(textures=True, fine=True), channels=1216)
    old = saved.region_head.classifier = Classifier(1218, 2)
    old.weights, old.centre = torch.randn(old.weights.shape) / 30, torch.randn(1218)
    save_model(model_files(saved, [(1, "cat"), (2, "dog")], networks), tmp_path)
    card = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(card | {"format": 5}))
    looks = torch.randn(9, 1218 + SHAPE_INPUTS)
    loaded = load_model(tmp_path)[0].region_head.classifier.cpu()
    assert loaded(looks, 0).numpy() == pytest.approx(old(looks[:, :1218], 0).numpy(), abs=1e-4)


def test_small_objects_get_a_finer_grid(store):
    tiny = ImageLabels(drawn=(Box((0.5, 0.5, 0.525, 0.53), 0),))
    feature_config = choose_feature_config({1: tiny}, store)
    assert feature_config == FeatureConfig(zoom=3, textures=True, fine=True, context_zoom=0.6)
    assert store.get(1, feature_config).patches.shape[:2] == (54, 72)
    assert (
        choose_feature_config({1: ImageLabels(drawn=(Box((0, 0, 0.3, 0.3), 0),))}, store).zoom == 1
    )


def test_the_zoom_follows_small_objects_that_come_later_until_it_settles(store):
    def zoom(*crowds):
        """Only the first image exists."""
        known = {
            1 + 100 * place: ImageLabels((Box((0, 0, side, side), 0),) * count)
            for place, (count, side) in enumerate(crowds)
        }
        return choose_feature_config(known, store, try_proposer=False).zoom

    assert zoom((60, 0.3)) == 1
    assert zoom((60, 0.3), (40, 0.05)) == 2
    assert zoom((60, 0.3), (140, 0.3), (500, 0.05)) == 1


@pytest.mark.parametrize(("count", "side", "zoom"), [(4, 1.1, 1), (5, 1.1, 1.5), (5, 0.3, 2)])
def test_a_rare_class_of_small_objects_raises_the_zoom_of_fine_features(count, side, zoom):
    objects = [(0, 6)] * 100 + [(1, side)] * count
    assert (choose_zoom(objects, is_fine=True), choose_zoom(objects, is_fine=False)) == (zoom, 1)


def test_a_near_copy_is_told_from_other_images(history, shapes, store, tmp_path):
    moved = Image.open(shapes.files[1]).crop((4, 3, 336, 252))
    ImageEnhance.Brightness(moved).enhance(1.05).save(tmp_path / "copy.jpg", quality=85)
    images = replace(shapes, files={**shapes.files, 0: tmp_path / "copy.jpg"})
    store, model = (
        FeatureStore(store.folder.parent, store.networks, images),
        history[0][1].model.model,
    )
    signatures = [signature(model.feature_map(store, image).reduced) for image in range(20)]
    assert [i for i in range(20) if signatures[i] @ signatures[1] >= NEAR_COPY] == [0, 1]
    before_training = folds.signatures(
        list(range(6)), store, model.feature_config, model.projection, silently
    )
    alike = dict.fromkeys(range(6), ImageLabels(tuple(shapes.objects[1])))
    clusters = folds.cluster(alike, before_training.__getitem__)
    assert list(clusters.values()) == [0, 0, 1, 2, 3, 4]


def test_a_photo_among_drawn_shapes_is_of_another_scene(history, shapes, store):
    photo = Path(get_sample_data("grace_hopper.jpg", asfileobj=False))
    images = replace(shapes, files={**shapes.files, 0: photo})
    store = FeatureStore(store.folder.parent, store.networks, images)
    model = replace(history[0][1].model, store=store)
    alike = [i for i in range(8) if model.scene(i) @ model.scene(1) >= SAME_SCENE]
    assert alike == list(range(1, 8))


def test_no_model_that_saw_an_images_group_validates_it(shapes, store, brief_training, monkeypatch):
    taught, unspied = [], Fitter.fit
    monkeypatch.setattr(Fitter, "fit", lambda *args: taught.append(args[1]) or unspied(*args))
    clicked = Annotator(shapes.objects, 0).answer(Ask(Kind.CLICKS, 5))
    settings = Settings(mirror=False, segmenter="off")
    state = LoopState(shapes.classes, POOL, [*boxed(shapes, 1, 2, 3, 4), clicked], settings)
    fit(replace(state, groups={1: "a", 2: "a", 5: "a"}), HeadLearner(store))
    assert {each.image: each.fold for each in taught[-2]} == {1: 0, 2: 0, 3: 1, 4: 2, 5: 0}

    one_group = replace(state, answers=state.answers[:4], groups=dict.fromkeys(POOL[:-1], "a"))
    stats = fit(one_group, HeadLearner(store)).stats
    assert (stats.estimate, stats.thresholds) == (None, {}) and stats.click_right > 0
