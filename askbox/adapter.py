"""askbox as a label-studio-ml 2.x model. Nothing else imports this module."""

import threading
from functools import cache
from typing import Any

from label_studio_ml.model import LabelStudioMLBase

from askbox.detector.pretrained import Pretrained
from askbox.environment import Environment
from askbox.label_config.interface import parse, read_interface
from askbox.ml_backend.client import Studio
from askbox.ml_backend.predict import results
from askbox.ml_backend.supervisor import Supervisor

_starting = threading.Lock()


@cache
def _supervisor() -> Supervisor:
    """Started by the first request, and so after a server has forked."""
    environment = Environment.load()
    started = Supervisor(
        Studio.from_environment(environment), environment, Pretrained.of(environment)
    )
    started.start()
    return started


class AskboxModel(LabelStudioMLBase):  # type: ignore[misc]
    """label-studio-ml makes one for each request."""

    def setup(self) -> None:
        with _starting:
            self.supervisor = _supervisor()
        self.number = int(self.project_id) if self.project_id.isdecimal() else None
        if self.label_config:
            read_interface(parse(self.label_config))
        self.set("model_version", self.supervisor.model_version(self.number))

    def set_extra_params(self, extra_params: Any) -> None:
        self.supervisor.notice_extra_params(self.number, extra_params)

    def predict(self, tasks: list[dict[str, Any]], context: Any = None, **_: Any) -> Any:
        return results(self.supervisor, self.number, [task["id"] for task in tasks], context)

    def fit(self, event: str, data: Any, **_: Any) -> None:
        self.supervisor.notice_event(self.number, event)
