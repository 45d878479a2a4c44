"""A Label Studio ML backend that trains an object detector from few boxes, clicks and questions."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# PyTorch's threads spin while they wait for each other, by default for milliseconds. That slows
# training several times over once another program uses a core. OpenMP reads this as it loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

if TYPE_CHECKING:
    from askbox.api import Project
    from askbox.core.errors import AskboxError, UnreadableImage
    from askbox.core.settings import Settings
    from askbox.core.videos import UnreadableVideo
    from askbox.datasets.scoring import evaluate
    from askbox.datasets.writing import Exported
    from askbox.detector.standalone import Detection, Detector
    from askbox.evaluation.scorecard import Scorecard
    from askbox.ml_backend.service.importing import Imported
    from askbox.ml_backend.service.status import Status
    from askbox.ml_backend.service.testset.report import TestSetReport
else:

    def __getattr__(name: str) -> Any:
        """Imports a public name on first use, since PyTorch takes seconds to import."""
        if name not in _MODULES:
            raise AttributeError(f"module 'askbox' has no attribute {name!r}")
        return getattr(import_module(f"askbox.{_MODULES[name]}"), name)


_MODULES = {
    "AskboxError": "core.errors",
    "Detection": "detector.standalone",
    "Detector": "detector.standalone",
    "Exported": "datasets.writing",
    "Imported": "ml_backend.service.importing",
    "Project": "api",
    "Scorecard": "evaluation.scorecard",
    "Settings": "core.settings",
    "Status": "ml_backend.service.status",
    "TestSetReport": "ml_backend.service.testset.report",
    "UnreadableImage": "core.errors",
    "UnreadableVideo": "core.videos",
    "evaluate": "datasets.scoring",
}
__all__ = [
    "AskboxError",
    "Detection",
    "Detector",
    "Exported",
    "Imported",
    "Project",
    "Scorecard",
    "Settings",
    "Status",
    "TestSetReport",
    "UnreadableImage",
    "UnreadableVideo",
    "evaluate",
]
