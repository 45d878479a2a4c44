"""Running a shipped model's graph in ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from askbox.core.boxes import Floats, Ints
from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.detector.shipping.card import INPUT, OUTPUTS

MAX_THREADS = 8
FATAL = 4  # ONNX Runtime's log level; its errors also arrive as exceptions


class Graph:
    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise AskboxError(f"{file} is missing. Copy the model's whole folder.")
        # ONNX Runtime sends usage reports to its makers unless this is set before it starts.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # in case the program had started it already
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL
        options.intra_op_num_threads = _threads()
        options.enable_mem_pattern = False  # it would reserve memory again for each image size
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between images
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        except Exception as error:  # its exceptions have no narrower class in common
            cause = str(error).strip().rpartition("failed:")[2].partition("\n")[0].strip(". ")
            raise AskboxError(f"{file} is damaged or incomplete ({cause}).") from error

    def __call__(self, image: Image.Image | NDArray[np.uint8]) -> tuple[Floats, Floats, Ints]:
        """From an RGB image to boxes (N, 4) in its pixels, scores (N,) and labels (N,)."""
        boxes, scores, labels = self._session.run(OUTPUTS, {INPUT: np.asarray(image)})
        return boxes, scores, labels


def _threads() -> int:
    """ASKBOX_THREADS, or else as many as PyTorch would take."""
    if chosen := Environment.load().askbox_threads:
        return chosen
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return min(int(limit), MAX_THREADS)
    return min(os.process_cpu_count() or 1, MAX_THREADS)
