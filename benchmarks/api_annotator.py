"""A simulated annotator that works through Label Studio's next-task API, as the editor does."""

import secrets
import time
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

import httpx
from label_studio_sdk import LabelStudio

from askbox.core.answers import Answer, Ask, Kind
from askbox.label_config.marker import image_url, read_marker
from askbox.label_config.work_config import work_interface
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.questions.boxes import rectangle
from askbox.questions.clicks import CLICK_IMAGE, POINT, POINT_LABEL
from askbox.questions.grid import GRID, GRID_IMAGE, TILE
from askbox.questions.grid import MODE as GRID_MODE
from askbox.questions.interface import Interface
from askbox.questions.kinds import read_answers
from askbox.questions.page import MODE, QUESTION_IMAGE
from askbox.questions.pick_class import CLASS, NOTHING
from askbox.questions.results import Json, regions
from askbox.questions.yes_no import NO, YES, YES_NO
from askbox.simulation.annotator import Annotator
from askbox.simulation.dataset import Split


@dataclass(frozen=True)
class Served:
    task: int
    ask: Ask  # as the editor would show it; its image is an id of the ground truth
    prediction: Json | None
    in_work: bool = False  # or else the task is one of the user's project


def _chosen(control: str, image: str, choices: list[str]) -> Json:
    return {
        "from_name": control,
        "to_name": image,
        "type": "choices",
        "value": {"choices": choices},
    }


class ApiAnnotator:
    def __init__(
        self, project: Project, truth: Split, seed: int = 0, user: Studio | None = None
    ) -> None:
        self.project, self.studio = project, user or project.studio
        self.annotator = Annotator(truth.objects, seed)
        self.by_name = {path.name: image for image, path in truth.files.items()}
        self.sizes_wh = truth.sizes_wh

    @property
    def stream(self) -> int:
        """The project to label in: the work project, while there is one."""
        self.project.reload()
        return self.project.work["id"] if self.project.is_connected else self.project.id

    def next(self, project_id: int | None = None) -> Served | None:
        """What "Label All Tasks" opens; None when no task is left."""
        try:
            task = self.studio.call(
                "POST", "dm/actions/", {}, id="next_task", project=project_id or self.stream
            )
        except StudioError as error:
            if error.status == 404:
                return None
            raise
        return self.read(task)

    def interface(self, in_work: bool) -> Interface:
        theirs = self.project.interface
        return work_interface(theirs, self.project.classes.keys) if in_work else theirs

    def read(self, task: Json) -> Served:
        marker, keys = read_marker(task["data"]), self.project.classes.keys
        interface = self.interface(marker is not None)
        image = self._named(
            marker.address if marker else image_url(task["data"], interface.image_key)
        )
        prediction = task["predictions"][0] if task["predictions"] else None
        result = prediction["result"] if prediction else []
        modes = [each["value"]["choices"][0] for each in result if each["from_name"] == MODE]
        kind = Kind.YES_NO if GRID_MODE in modes else Kind(modes[0] if modes else Kind.BOXES)
        if marker and marker.kind is not kind and not marker.is_first_pass:
            raise AssertionError(f"task {task['id']} is for {marker.kind} but opened for {kind}")
        if marker and kind.is_question:
            labels = {key: label for label, key in enumerate(keys)}
            ask = marker.ask(lambda each: self._named(each.address), labels.get)
        else:
            (shown,) = read_answers(result, Ask(kind, image), interface)
            ask = Ask(kind, image, shown.boxes if shown else ())
        return Served(task["id"], ask, prediction, marker is not None)

    def _named(self, url: str | None) -> int:
        return self.by_name[PurePosixPath(unquote(url or "")).name]

    def answers(self, served: Served) -> list[Answer]:
        """One for each tile of a grid, and otherwise one."""
        return [self.annotator.answer(part) for part in served.ask.parts]

    def submit(
        self, served: Served, answers: list[Answer] | None = None, seconds: float | None = None
    ) -> list[Answer]:
        answers = answers or self.answers(served)
        width, height = self.sizes_wh[served.ask.image]
        size = {"original_width": width, "original_height": height}
        body = {
            "result": [
                item if item["type"] == "choices" else item | size
                for item in self.result(served, answers)
            ],
            "lead_time": seconds,
            "parent_prediction": served.prediction and served.prediction["id"],
        }
        self.studio.call("POST", f"tasks/{served.task}/annotations/", body)
        return answers

    def skip(self, served: Served) -> None:
        self.studio.call(
            "POST", f"tasks/{served.task}/annotations/", {"result": [], "was_cancelled": True}
        )

    def result(self, served: Served, answers: list[Answer]) -> list[Json]:
        given, answer = served.prediction["result"] if served.prediction else [], answers[0]
        if served.ask.tiles:
            wrong = [TILE.format(i) for i, each in enumerate(answers) if each.denied]
            return given + [_chosen(GRID, GRID_IMAGE, wrong)] * bool(wrong)
        interface = self.interface(served.in_work)
        if answer.kind is Kind.BOXES:
            shapes = [item for item in given if item["type"] != "choices"]
            hidden = [item for item in given if item["type"] == "choices"]
            offered = dict(zip((b.xyxy for b in served.ask.boxes), regions(shapes), strict=True))
            drawn = (
                offered[box.xyxy].values()
                if box.xyxy in offered
                else [item | {"origin": "manual"} for item in rectangle(box, f"r{i}", interface)]
                for i, box in enumerate(answer.boxes)
            )
            return [item for region in drawn for item in region] + hidden
        if answer.kind is Kind.CLICKS:
            points = []
            for i, click in enumerate(answer.clicks):
                point = {"x": 100 * click.xy[0], "y": 100 * click.xy[1], "width": 1}
                common = {"id": f"p{i}", "to_name": CLICK_IMAGE}
                labelled = {**point, "labels": [interface.classes[click.label or 0]]}
                points.append({**common, "from_name": POINT, "type": "keypoint", "value": point})
                points.append(
                    {**common, "from_name": POINT_LABEL, "type": "labels", "value": labelled}
                )
            return given + points
        if answer.kind is Kind.YES_NO:
            control, choice = YES_NO, YES if answer.boxes else NO
        else:
            control = CLASS
            choice = interface.classes[answer.boxes[0].label or 0] if answer.boxes else NOTHING
        return [*given, _chosen(control, QUESTION_IMAGE, [choice])]


def colleague(admin: Studio) -> Studio:
    """Another user, who joins by invitation and works with a personal access token."""
    token = sign_up(str(admin.url.join(admin.call("GET", "invite")["invite_url"])))
    return Studio(LabelStudio(base_url=str(admin.url), api_key=token))


def sign_up(url: str) -> str | None:
    """The new user's personal access token, or None if they were turned away."""
    with httpx.Client() as browser:
        browser.get(url)
        form = {
            "email": f"colleague-{time.time_ns()}@example.com",
            "password": secrets.token_urlsafe(),
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
            "how_find_us": "Other",
        }
        browser.post(url, data=form)
        headers = {"X-CSRFToken": browser.cookies["csrftoken"]}
        return browser.post(httpx.URL(url).join("/api/token/"), headers=headers).json().get("token")
