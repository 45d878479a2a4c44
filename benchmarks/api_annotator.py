"""A simulated annotator that works through Label Studio's next-task API, as the editor does."""

import secrets
import time
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

import httpx
from label_studio_sdk import LabelStudio

from askbox.core.answers import Answer, Ask, Box, Kind
from askbox.label_config.own_tasks import image_url, read_marker
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.questions.clicks import CLICK_IMAGE, POINT, POINT_LABEL
from askbox.questions.grid import GRID, GRID_IMAGE, TILE
from askbox.questions.grid import MODE as GRID_MODE
from askbox.questions.kinds import read_answers
from askbox.questions.page import MODE, QUESTION_IMAGE
from askbox.questions.pick_class import CLASS, NOTHING
from askbox.questions.results import Json
from askbox.questions.yes_no import NO, YES, YES_NO
from askbox.simulation.annotator import Annotator
from askbox.simulation.dataset import Split


@dataclass(frozen=True)
class Served:
    task: int
    ask: Ask  # as the editor would show it; its image is an id of the ground truth
    prediction: Json | None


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
        self.classes, self.sizes_wh = truth.classes, truth.sizes_wh

    def next(self) -> Served | None:
        """What "Label All Tasks" opens; None when no task is left."""
        try:
            task = self.studio.call(
                "POST", "dm/actions/", {}, id="next_task", project=self.project.id
            )
        except StudioError as error:
            if error.status == 404:
                return None
            raise
        return self.read(task)

    def read(self, task: Json) -> Served:
        interface, marker = self.project.interface, read_marker(task["data"])
        image = (
            self._image(marker.source_task)
            if marker
            else self._named(image_url(task["data"], interface.image_key))
        )
        prediction = task["predictions"][0] if task["predictions"] else None
        result = prediction["result"] if prediction else []
        modes = [each["value"]["choices"][0] for each in result if each["from_name"] == MODE]
        kind = Kind.YES_NO if GRID_MODE in modes else Kind(modes[0] if modes else Kind.BOXES)
        if marker and marker.kind is not kind:
            raise AssertionError(f"task {task['id']} is for {marker.kind} but opened for {kind}")
        ask = None
        if marker and kind.is_question:
            ask = marker.ask(lambda each: self._image(each.source_task), interface)
        return Served(
            task["id"],
            ask or Ask(kind, image, read_answers(result, Ask(kind, image), interface)[0].boxes),
            prediction,
        )

    def _image(self, task: int) -> int:
        if task not in self.project.work.urls:
            self.project.sync()
        return self._named(self.project.work.urls[task])

    def _named(self, url: str | None) -> int:
        return self.by_name[PurePosixPath(unquote(url or "")).name]

    def answers(self, served: Served) -> list[Answer]:
        """One for each tile of a grid, and otherwise one."""
        return [self.annotator.answer(part) for part in served.ask.parts]

    def submit(self, served: Served, answers: list[Answer] | None = None) -> list[Answer]:
        answers = answers or self.answers(served)
        width, height = self.sizes_wh[served.ask.image]
        size = {"original_width": width, "original_height": height}
        body = {
            "result": [
                item if item["type"] == "choices" else item | size
                for item in self.result(served, answers)
            ],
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
        if answer.kind is Kind.BOXES:
            offered = {box.xyxy: each for box, each in zip(served.ask.boxes, given, strict=True)}
            return [
                offered.get(box.xyxy) or self._rectangle(i, box)
                for i, box in enumerate(answer.boxes)
            ]
        if answer.kind is Kind.CLICKS:
            points = []
            for i, click in enumerate(answer.clicks):
                point = {"x": 100 * click.xy[0], "y": 100 * click.xy[1], "width": 1}
                common = {"id": f"p{i}", "to_name": CLICK_IMAGE}
                labelled = {**point, "labels": [self.classes[click.label or 0]]}
                points.append({**common, "from_name": POINT, "type": "keypoint", "value": point})
                points.append(
                    {**common, "from_name": POINT_LABEL, "type": "labels", "value": labelled}
                )
            return given + points
        if answer.kind is Kind.YES_NO:
            control, choice = YES_NO, YES if answer.boxes else NO
        else:
            control = CLASS
            choice = self.classes[answer.boxes[0].label or 0] if answer.boxes else NOTHING
        return [*given, _chosen(control, QUESTION_IMAGE, [choice])]

    def _rectangle(self, index: int, box: Box) -> Json:
        x0, y0, x1, y1 = (100 * value for value in box.xyxy)
        return {
            "id": f"r{index}",
            "from_name": self.project.interface.box_control,
            "to_name": self.project.interface.image,
            "type": "rectanglelabels",
            "origin": "manual",
            "value": {
                "x": x0,
                "y": y0,
                "width": x1 - x0,
                "height": y1 - y0,
                "rectanglelabels": [self.classes[box.label or 0]],
            },
        }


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
