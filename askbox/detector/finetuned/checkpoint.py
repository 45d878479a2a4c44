"""The fine-tuned detector's state between two spells of training, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, frombuffer, uint8

from askbox.core.answers import Box
from askbox.core.boxes import Detections, corners
from askbox.core.depth import DisplayRange
from askbox.core.files import write_atomically
from askbox.core.labels import ProjectLabels
from askbox.detector.backbones.hub import device
from askbox.detector.finetuned.model import FinetunedModel
from askbox.detector.finetuned.pyramid import Pyramid

CHECKPOINT_FORMAT = 1
RECORD = "record"  # the entry of the file that holds JSON


class Record(BaseModel, frozen=True):
    format: int = CHECKPOINT_FORMAT
    classes: list[str]
    display_range: DisplayRange | None
    pyramid: Pyramid
    steps: int = 0
    learned: str = ""  # a digest of the labels on which it last finished a spell
    objects: int = 0  # in those labels
    seen: frozenset[int] = frozenset()  # the labelled images that it may have trained on
    first_sight: dict[int, tuple[Box, ...]] = {}  # what it found on some of them before that


@dataclass(frozen=True)
class Checkpoint:
    model: FinetunedModel
    record: Record

    def content(self) -> bytes:
        tensors = {name: each.cpu().contiguous() for name, each in self.model.state_dict().items()}
        text = bytearray(self.record.model_dump_json().encode())
        return save({**tensors, RECORD: frombuffer(text, dtype=uint8)})

    def write(self, file: Path) -> None:
        write_atomically(file, self.content())

    @classmethod
    def of(
        cls, content: bytes | None, project: ProjectLabels, display_range: DisplayRange | None
    ) -> Self | None:
        """None unless it loads, and was trained for the project's classes and this range.

        Nor may it have learned an image that has left the project, perhaps to become a test image.
        An image that cannot be read has not left, since it keeps its labels.
        """
        try:
            tensors: dict[str, Tensor] = load(content or b"")
            record = Record.model_validate_json(tensors.pop(RECORD).numpy().tobytes())
            model = FinetunedModel(len(record.classes), record.pyramid)
            model.load_state_dict(tensors)
        except SafetensorError, ValidationError, KeyError, RuntimeError:  # it is trained anew
            return None
        wanted = CHECKPOINT_FORMAT, project.classes, display_range
        is_usable = (record.format, record.classes, record.display_range) == wanted
        is_usable &= record.seen <= {*project.images, *project.labels}
        return cls(model.to(device()), record) if is_usable else None

    def first_sight(self, image: int) -> Detections | None:
        """What it found on a boxed image before it learned that image's boxes, if that was kept."""
        if (boxes := self.record.first_sight.get(image)) is None:
            return None
        scores = np.zeros((len(boxes), len(self.record.classes)), dtype=np.float32)
        for row, box in zip(scores, boxes, strict=True):
            row[box.label] = box.score
        return Detections(corners(boxes).astype(np.float32), scores, np.zeros((len(boxes), 0)))


def read_content(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
