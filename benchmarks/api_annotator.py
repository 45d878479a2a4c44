"""A simulated annotator that works through Label Studio's next-task API, as the editor does."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

from askbox.answers import Answer, Ask, Box, Kind
from askbox.label_config import interface as names
from askbox.label_config.annotations import read_image_answer
from askbox.label_config.own_tasks import image_url, read_marker
from askbox.label_config.predictions import Json
from askbox.ml_backend.client import Studio, StudioError
from askbox.ml_backend.project import Project
from askbox.simulation.annotator import Annotator
from askbox.simulation.dataset import Split


@dataclass(frozen=True)
class Served:
    task: int
    ask: Ask  # as the editor would show it; its image is an id of the ground truth
    prediction: Json | None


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
        source = marker.source_task if marker else task["id"]
        if source not in self.project.work.urls:
            self.project.sync()
        url = (
            self.project.work.urls[source]
            if marker
            else image_url(task["data"], interface.image_key)
        )
        image = self.by_name[PurePosixPath(unquote(url or "")).name]
        prediction = task["predictions"][0] if task["predictions"] else None
        result = prediction["result"] if prediction else []
        modes = [each["value"]["choices"][0] for each in result if each["from_name"] == names.MODE]
        kind = Kind(modes[0]) if modes else Kind.BOXES
        if marker and marker.kind is not kind:
            raise AssertionError(f"task {task['id']} is for {marker.kind} but opened for {kind}")
        ask = marker.ask(image, interface) if marker and kind.is_question else None
        return Served(
            task["id"],
            ask or Ask(kind, image, read_image_answer(result, image, interface).boxes),
            prediction,
        )

    def submit(self, served: Served, answer: Answer | None = None) -> Answer:
        answer = answer or self.annotator.answer(served.ask)
        width, height = self.sizes_wh[served.ask.image]
        size = {"original_width": width, "original_height": height}
        body = {
            "result": [
                item if item["type"] == "choices" else item | size
                for item in self._result(served, answer)
            ],
            "parent_prediction": served.prediction and served.prediction["id"],
        }
        self.studio.call("POST", f"tasks/{served.task}/annotations/", body)
        return answer

    def skip(self, served: Served) -> None:
        self.studio.call(
            "POST", f"tasks/{served.task}/annotations/", {"result": [], "was_cancelled": True}
        )

    def _result(self, served: Served, answer: Answer) -> list[Json]:
        given = served.prediction["result"] if served.prediction else []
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
                common = {"id": f"p{i}", "to_name": names.CLICK_IMAGE}
                labelled = {**point, "labels": [self.classes[click.label or 0]]}
                points.append(
                    {**common, "from_name": names.POINT, "type": "keypoint", "value": point}
                )
                points.append(
                    {**common, "from_name": names.POINT_LABEL, "type": "labels", "value": labelled}
                )
            return given + points
        if answer.kind is Kind.YES_NO:
            control, choice = names.YES_NO, names.YES if answer.boxes else names.NO
        else:
            control = names.CLASS
            choice = self.classes[answer.boxes[0].label or 0] if answer.boxes else names.NOTHING
        chosen = {
            "from_name": control,
            "to_name": names.QUESTION_IMAGE,
            "type": "choices",
            "value": {"choices": [choice]},
        }
        return [*given, chosen]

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
