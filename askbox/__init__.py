"""A Label Studio ML backend that trains an object detector from few boxes, clicks and questions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from askbox.api import Project
    from askbox.detector.standalone import Detection, Detector
    from askbox.errors import AskboxError, UnreadableImage
    from askbox.exports.writing import Exported
    from askbox.ml_backend.importing import Imported
    from askbox.ml_backend.status import Status
    from askbox.settings import Settings
else:

    def __getattr__(name: str) -> Any:
        """On first use, since PyTorch takes seconds to import."""
        if name not in _MODULES:
            raise AttributeError(f"module 'askbox' has no attribute {name!r}")
        return getattr(import_module(f"askbox.{_MODULES[name]}"), name)


_MODULES = {
    "AskboxError": "errors",
    "Detection": "detector.standalone",
    "Detector": "detector.standalone",
    "Exported": "exports.writing",
    "Imported": "ml_backend.importing",
    "Project": "api",
    "Settings": "settings",
    "Status": "ml_backend.status",
    "UnreadableImage": "errors",
}
__all__ = [
    "AskboxError",
    "Detection",
    "Detector",
    "Exported",
    "Imported",
    "Project",
    "Settings",
    "Status",
    "UnreadableImage",
]
