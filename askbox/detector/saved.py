"""A trained model's folder together with the frozen networks that it names."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from askbox.core.boxes import LIKELY, Floats, Ints, corners
from askbox.core.environment import Environment
from askbox.detector.backbones.dinov2 import MAX_PATCHES, PATCH
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import compute_features
from askbox.detector.finetuned.fusion import as_detections, fused
from askbox.detector.model import Model
from askbox.detector.shipping.card import ShippedCard
from askbox.detector.storage import FIRST_WITH_DISPLAY_RANGE, Card, load_model


@dataclass(frozen=True)
class SavedModel:
    model: Model
    card: Card
    networks: Networks

    @classmethod
    def load(cls, folder: Path) -> Self:
        """ASKBOX_ENCODER, ASKBOX_FINE_ENCODER and ASKBOX_PROPOSER can point to local copies."""
        model, card = load_model(folder)
        chosen = Environment.load().model_dump(exclude_unset=True)
        networks = Networks.named(
            chosen.get("askbox_encoder", card.encoder),
            chosen.get("askbox_proposer", card.proposer),
            fine_encoder=chosen.get("askbox_fine_encoder", card.fine_encoder),
        )
        return cls(model, card, networks)

    def renamed(self, categories: list[tuple[int, str]]) -> Self:
        """With these ids and names in place of those that the classes had in training."""
        return replace(self, card=self.card.model_copy(update={"categories": categories}))

    @property
    def shipped_card(self) -> ShippedCard:
        card, long_side = self.card, round(MAX_PATCHES * PATCH * self.card.feature_config.zoom)
        return ShippedCard(
            classes=[name for _, name in card.categories],
            category_ids=[number for number, _ in card.categories],
            thresholds=[card.thresholds.get(i, LIKELY) for i in range(len(card.categories))],
            accuracy=card.accuracy,
            display_range=card.display_range,
            high_byte=card.format < FIRST_WITH_DISPLAY_RANGE,
            tiles="None are needed: give it the whole image, as askbox does. The graph shrinks a "
            f"large one to about {long_side} pixels on its long side, as in training.",
        )

    def detect(self, picture: Image.Image) -> tuple[Floats, Floats, Ints]:
        """Boxes (N, 4) in the picture's pixels, calibrated scores (N,) and labels (N,)."""
        features = compute_features(picture, self.networks, self.model.feature_config)
        found = self.model.detect(self.model.feature_map_of(features))
        if finetuned := self.model.finetuned:
            found = fused(found, as_detections(finetuned(picture)), self.model.fusion_weights)
        boxes = self.model.calibrated(found.guesses())
        scores, labels = np.array([b.score for b in boxes]), np.array([b.label for b in boxes])
        return corners(boxes) * (picture.size * 2), scores, labels
