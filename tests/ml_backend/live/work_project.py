"""A bare work project, made through the API, for tests of what annotators see there."""

from PIL import Image

from askbox.label_config.instructions import with_examples
from askbox.label_config.interface import parse, read_interface
from askbox.label_config.label_stream import PROJECT_FIELDS
from askbox.label_config.work_config import page_data, work_config, work_interface
from askbox.ml_backend.service import folder
from askbox.questions.kinds import prediction_result, read_answers
from tests.ml_backend.live.editor import Editor

VERSION = "askbox-1"


class WorkProject:
    """Serves the asks in order. An ask's image is an id of `truth`."""

    def __init__(self, local, studio, truth, config, keys=None, source=lambda url: {"image": url}):
        self.local, self.studio, self.truth, self.source = local, studio, truth, source
        theirs = read_interface(parse(config))
        keys = keys or theirs.classes
        self.interface = work_interface(theirs, keys)
        fields = {
            "title": "work",
            "label_config": work_config(parse(config), keys),
            "expert_instruction": with_examples(""),
            **PROJECT_FIELDS,
        }
        self.id = studio.call("POST", "projects/", fields)["id"]
        self.link = folder.link_to(truth.files[1].parent, local.files)
        if not self.link.exists():
            self.link.symlink_to(truth.files[1].parent)
        studio.call("POST", "storages/localfiles/", {"project": self.id, "path": str(self.link)})
        self.asks = {}

    def source_of(self, image):
        return self.source(f"/data/local-files/?d={self.link.name}/{self.truth.files[image].name}")

    def add(self, *asks, predicted=True):
        tasks = []
        for ask in asks:
            data = page_data(ask, self.source_of(ask.image), self._picture, self.interface)
            prediction = {
                "model_version": VERSION,
                "score": (len(self.asks) + len(tasks)) / 100,
                "result": prediction_result(ask, self.interface),
            }
            tasks.append({"data": data, "predictions": [prediction] * predicted})
        ids = self.import_tasks(tasks[::-1])  # so that the order of ids is not the one wanted
        self.asks.update(zip(ids, asks[::-1], strict=True))
        if predicted:
            self.studio.call("PATCH", f"projects/{self.id}/", {"model_version": VERSION})

    def import_tasks(self, tasks):
        path = f"projects/{self.id}/import"
        return self.studio.call("POST", path, tasks, return_task_ids="true")["task_ids"]

    def _picture(self, image):
        with Image.open(self.truth.files[image]) as picture:
            return picture.convert("RGB")

    def open(self, page):
        editor = Editor(page, self)
        editor.open_stream(self.local, self.id)
        return editor

    def read(self, task):
        return self.asks[task["id"]]

    def answers(self, annotation):
        return read_answers(annotation["result"], self.asks[annotation["task"]], self.interface)
