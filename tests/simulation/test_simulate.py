"""`askbox simulate`, its inputs and its figures."""

import json
from dataclasses import replace
from itertools import islice

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from typer.testing import CliRunner

from askbox.cli import app
from askbox.core.answers import Ask, Box, Kind
from askbox.core.errors import AskboxError
from askbox.core.progress import silently
from askbox.core.settings import Settings
from askbox.detector.finetuned.fusion import EVEN
from askbox.detector.finetuned.learner import MATURE_STEPS
from askbox.evaluation.metrics import log_average_miss_rate
from askbox.simulation.annotator import Annotator, CarelessAnnotator
from askbox.simulation.curves import Curve, describe_t90
from askbox.simulation.dataset import load_dataset
from askbox.simulation.experiment import Experiment, read_runs
from askbox.simulation.runner import Budget
from askbox.simulation.sample import write_sample

pytestmark = pytest.mark.usefixtures("short_training")

NAME = "<script>$x$"
OPTIONS = ("--hours", 0.2, "--rounds", 3, "--set", "teach_objects=8", "--set", "mirror=false")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    for name, count in (("pool", 30), ("test", 12)):
        path = write_sample(folder, name, count, (336, 252))
        path.write_text(path.read_text().replace("circle", NAME))
    return folder


def simulate(*arguments):
    done = CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output


@pytest.fixture(scope="module")
def out(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    simulate(dataset, "--out", folder, "--policy", "AUTO", "--profile", "hq", *OPTIONS)
    simulate(dataset, "--out", folder, "--policy", "boxes,full", *OPTIONS)
    return folder


def last_round(out, policy):
    return [r for r in json.loads((out / "results.json").read_text()) if r["policy"] == policy][-1]


def test_auto_learns_from_more_images_than_boxes_does_in_the_same_time(out):
    auto, boxes, full = (last_round(out, policy) for policy in ("auto", "boxes", "full"))
    assert max(auto["hours"], boxes["hours"]) <= 0.2 < full["hours"]
    assert full["eltr"] == pytest.approx(1)
    assert auto["map50"] > 0.9 * full["map50"] > 85
    assert sum(auto["answers"].values()) > 2 * boxes["answers"]["boxes"]


def test_each_policy_states_its_accuracy_and_only_auto_pays_for_that(out):
    auto, full = (last_round(out, policy) for policy in ("auto", "full"))
    assert full["validation_low"] < full["validation_map50"] < full["validation_high"]
    assert full["validation_map50"] == pytest.approx(full["map50"], abs=10)
    assert auto["validation_share"] <= 0.25
    assert full["validation_share"] == last_round(out, "boxes")["validation_share"] == 0


def test_a_folder_keeps_its_profile_whatever_the_default(out):
    assert Settings().profile == "fast"
    assert [run.conditions.settings.profile for run in read_runs(out)] == ["hq"] * 3


def test_a_folder_of_format_1_resumes_with_its_own_rounds(out, dataset, tmp_path):
    saved = json.loads((out / "runs/auto-0/run.json").read_text())
    del saved["computed"]
    for result in saved["results"]:
        del result["core_seconds"]
    (tmp_path / "runs/auto-0").mkdir(parents=True)
    (tmp_path / "runs/auto-0/run.json").write_text(json.dumps(saved | {"format": 1}))
    simulate(dataset, "--out", tmp_path, *OPTIONS[:2], *OPTIONS[4:])
    assert last_round(tmp_path, "auto") == last_round(out, "auto")


def test_pycocotools_finds_the_same_accuracy_in_the_detections(out, dataset):
    result, truth = last_round(out, "auto"), COCO(dataset / "test.json")
    evaluation = COCOeval(truth, truth.loadRes(str(out / result["detections"])), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert 100 * evaluation.stats[:2] == pytest.approx([result["map"], result["map50"]], abs=0.2)


def test_the_report_is_self_contained_and_keeps_names_as_text(out):
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;$x$" in page and "T90, hours" in page
    assert "<script" not in page and "http" not in page.split("base64,")[0]


def test_an_interrupted_run_goes_on_as_an_unbroken_one(out, dataset, networks, home, tmp_path):
    pool, test = load_dataset(dataset, hold_out=False, only=None)
    settings = Settings(teach_objects=8, mirror=False, profile="hq")
    experiment = Experiment(tmp_path, pool, test, settings, 0, networks, home / "features")
    rounds = experiment.run("auto", 0, Budget(0.2, 3), silently)
    assert [each.round for each in islice(rounds, 1)] == [1]
    rounds.close()
    assert next(experiment.run("auto", 0, Budget(0.2, 3), silently)).round == 2
    assert read_runs(tmp_path)[0].results == read_runs(out)[0].results[:2]


def test_the_fine_tuned_detector_joins_the_next_round_and_the_last(
    dataset, networks, home, tmp_path, monkeypatch, brief_training
):
    monkeypatch.setenv("ASKBOX_FINETUNE_STEPS", "4")
    monkeypatch.setattr("askbox.detector.finetuned.schedule.MIN_OBJECTS", 1)
    steps, measure = [], Experiment._measure

    def spy(self, policy, state, fitted, *others):
        steps.append(round(MATURE_STEPS * fitted.model.finetuned_weight / EVEN))
        return measure(self, policy, state, fitted, *others)

    monkeypatch.setattr(Experiment, "_measure", spy)
    monkeypatch.setattr("askbox.detector.finetuned.learner.fusion_weight", lambda *_: EVEN)
    pool, test = load_dataset(dataset, hold_out=False, only=None)
    pool, test = pool.part(list(pool.files)[:9]), test.part(list(test.files)[:1])
    settings = Settings(teach_objects=4, mirror=False, proposer="off", segmenter="off")
    experiment = Experiment(tmp_path, pool, test, settings, 0, networks, home / "features")
    list(experiment.run("boxes", 0, Budget(0.04, 2), silently))
    assert steps == [0, 5]
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--profile", "fast"), "differ from this one in: settings"),
        (("--hold-out",), "differ from this one in: dataset"),
        (("--hours", 1), "other --hours"),
        (("--hours", "nan"), "above 0"),
        (("--policy", "best"), "policy must be one of auto"),
        (("--only", "cat"), "no class 'cat'"),
        (("--set", "seed=1"), "Use --seeds"),
        (("--set", "round_minutes=1"), "leave out --set round_minutes"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(out, dataset, arguments, message):
    before = read_runs(out)
    with pytest.raises(AskboxError, match=message):
        simulate(dataset, "--out", out, *OPTIONS, *arguments)
    assert read_runs(out) == before


def test_holding_out_never_opens_the_test_split(dataset):
    pool, held = load_dataset(dataset, hold_out=True, only=" Square")
    assert sorted([*pool.files, *held.files]) == list(range(1, 31))
    assert all(path.name.startswith("pool") for path in held.files.values())
    assert pool.classes == held.classes == ["square"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(dataset, tmp_path, encoding):
    text = json.dumps(json.loads((dataset / "pool.json").read_text()), indent=1)
    (tmp_path / "Annotations.JSON").write_text(text, encoding, newline="\r\n")
    expected = load_dataset(dataset / "pool.json", False, None)
    assert [s.objects for s in load_dataset(tmp_path, False, None)] == [s.objects for s in expected]


def test_t90_is_interpolated_and_admits_a_miss():
    slow, stuck = Curve([1, 2, 4, 8], [40, 60, 80, 70]), Curve([1, 9], [10, 20])
    assert (slow.time_to(72), slow.time_to(30), slow.time_to(81)) == (3.2, 1, None)
    assert describe_t90([slow, stuck], full=80) == "over 6.10 (1 of 2 never got there)"


def test_miss_rate_by_hand():
    a, b, crowd, nothing = (Box((x, 0, x + 0.1, 0.1), 0) for x in (0, 0.2, 0.4, 0.6))
    truth = {i: [] for i in range(10)} | {0: [a, b], 1: [a, b]}
    guesses = {i: [] for i in truth} | {
        0: [replace(box, score=s) for box, s in ((crowd, 1), (a, 0.9), (nothing, 0.8), (b, 0.7))]
    }
    # Three in four are missed at the four rates under 0.1, and half at the other five.
    found = log_average_miss_rate(guesses, truth, {i: [crowd] for i in truth})
    assert found == pytest.approx(100 * (0.75**4 * 0.5**5) ** (1 / 9))


@pytest.mark.parametrize("kind", list(Kind))
def test_a_careless_annotator_errs_as_often_as_told(kind):
    box = Box((0.1, 0.1, 0.5, 0.5), 1)
    person = CarelessAnnotator({0: [box]}, seed=0, classes=3, wrong=0.1)
    answers = [person.answer(Ask(kind, 0, (box,))) for _ in range(1500)]
    right = [[each.label for each in (*a.boxes, *a.clicks)] == [1] for a in answers]
    assert sum(right) / len(right) == pytest.approx(0.9, abs=0.025)


def test_a_predrawn_box_of_the_wrong_class_is_relabelled_and_not_redrawn():
    a, b, c = (Box((x, 0, x + 0.2, 0.2), 0) for x in (0, 0.3, 0.6))
    near_b = (0.31, 0, 0.5, 0.2)
    shown = (Box(a.xyxy, 1), a, Box(near_b, 1), Box((0, 0.5, 0.2, 0.7), 0))
    answer = Annotator({0: [a, b, c]}, seed=0).answer(Ask(Kind.BOXES, 0, shown))
    assert answer.boxes == (a, Box(near_b, 0), c)
    assert (answer.predrawn, answer.accepted, answer.relabelled) == (4, 1, 1)
