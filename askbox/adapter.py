"""askbox as a label-studio-ml 2.x model. Nothing else imports this module."""

import threading
from functools import cache
from typing import Any

from label_studio_ml.model import LabelStudioMLBase

from askbox.core.environment import Environment
from askbox.detector.backbones.networks import Networks
from askbox.label_config.interface import parse, read_interface
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.web.predict import results

_starting = threading.Lock()


@cache
def _supervisor() -> Supervisor:
    """The one supervisor. The first request starts it, which is after a server has forked."""
    environment = Environment.load()
    started = Supervisor(
        Studio.from_environment(environment), environment, Networks.of(environment)
    )
    started.start()
    return started


class AskboxModel(LabelStudioMLBase):  # type: ignore[misc]
    """The backend's protocol methods. label-studio-ml makes an instance for each request."""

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
