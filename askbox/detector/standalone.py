"""A saved model, run without Label Studio."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from PIL import Image

from askbox.core.answers import Xyxy
from askbox.core.boxes import LIKELY, in_pixels
from askbox.core.depth import ToEightBits, high_byte
from askbox.core.environment import Environment
from askbox.core.images import decode, read_image_file
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import compute_features
from askbox.detector.model import Model
from askbox.detector.storage import FIRST_WITH_DISPLAY_RANGE, load_model


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    xyxy: Xyxy  # pixels of the upright image


class Detector:
    def __init__(
        self,
        model: Model,
        categories: list[tuple[int, str]],
        networks: Networks,
        to_8_bits: ToEightBits | None = None,
    ) -> None:
        self.categories = categories
        self.classes = [name for _, name in categories]
        self._model, self._networks, self._to_8_bits = model, networks, to_8_bits

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """ASKBOX_ENCODER, ASKBOX_FINE_ENCODER and ASKBOX_PROPOSER can point to local copies."""
        model, card = load_model(Path(path).expanduser())
        chosen = Environment.load().model_dump(exclude_unset=True)
        networks = Networks.named(
            chosen.get("askbox_encoder", card.encoder),
            chosen.get("askbox_proposer", card.proposer),
            fine_encoder=chosen.get("askbox_fine_encoder", card.fine_encoder),
        )
        to_8_bits = card.display_range if card.format >= FIRST_WITH_DISPLAY_RANGE else high_byte
        return cls(model, card.categories, networks, to_8_bits)

    def picture(self, image: str | os.PathLike[str] | bytes | Image.Image) -> Image.Image:
        """The image as the model sees it: upright, in 8-bit RGB. Raises UnreadableImage."""
        if not isinstance(image, bytes | Image.Image):
            image = read_image_file(Path(image))
        return decode(image, to_8_bits=self._to_8_bits)

    def detect(
        self, image: str | os.PathLike[str] | bytes | Image.Image, min_score: float = LIKELY
    ) -> list[Detection]:
        """The most confident first. A box comes once for each class that reaches `min_score`.

        Raises UnreadableImage.
        """
        picture = self.picture(image)
        feature_map = self._model.feature_map_of(
            compute_features(picture, self._networks, self._model.feature_config)
        )
        guesses = self._model.calibrated(self._model.detect(feature_map).guesses())
        return [
            Detection(self.classes[box.label or 0], box.score, in_pixels(box.xyxy, picture.size))
            for box in sorted(guesses, key=lambda box: -box.score)
            if box.score >= min_score
        ]
