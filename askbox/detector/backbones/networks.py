"""The interfaces of the pretrained networks, and the ones that an installation uses."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from askbox.core.environment import FINE_ENCODER, SEGMENTER, Environment
from askbox.detector.backbones.detr import DetrProposer
from askbox.detector.backbones.dinov2 import Dinov2Encoder
from askbox.detector.backbones.hub import Picture
from askbox.detector.backbones.resnet import ResnetEncoder
from askbox.detector.backbones.sam2 import Segmenter

MAX_THREADS = 8


class Backbone(Protocol):
    name: str  # a Hugging Face model or a folder; it also keys the feature cache

    @property
    def network(self) -> Any:
        """Loaded on first use. Raises AskboxError where the weights cannot be had."""


class Encoder(Backbone, Protocol):
    """Turns pixels into a feature map."""

    def map_size(self, size_wh: tuple[int, int], zoom: float) -> tuple[int, int]:
        """The patches across and down, for an image of this many pixels."""

    def encode(self, image: Picture, zoom: float) -> Tensor:
        """(2, down, across, channels): the last layer, and a middle one that keeps textures."""

    def prepare_tracing(self, zoom: float) -> None:
        """Must be called before `encode` is traced for export."""


class FineEncoder(Backbone, Protocol):
    """Turns pixels into feature maps that are finer than an Encoder's."""

    @property
    def is_available(self) -> bool:
        """Whether its weights can be had. New models do without it otherwise."""

    def encode(self, image: Picture, patches_wh: tuple[int, int]) -> list[Tensor]:
        """Maps (down, across, channels) of values from 0 up, with 4, 2 and 1 cells to a patch."""


class Proposer(Backbone, Protocol):
    """Finds boxes around objects of any class."""

    def propose(self, image: Picture) -> tuple[Tensor, Tensor]:
        """Boxes (N, 4), as xyxy in fractions of the image, and their objectness (N,)."""


@dataclass(frozen=True)
class Networks:
    encoder: Encoder
    proposer: Proposer
    segmenter: Segmenter
    fine_encoder: FineEncoder

    @classmethod
    def named(
        cls,
        encoder: str,
        proposer: str,
        segmenter: str = SEGMENTER,
        fine_encoder: str = FINE_ENCODER,
    ) -> Self:
        return cls(
            Dinov2Encoder(encoder),
            DetrProposer(proposer),
            Segmenter(segmenter),
            ResnetEncoder(fine_encoder),
        )

    @classmethod
    def of(cls, environment: Environment) -> Self:
        """Also bounds the threads of this process. Small heads gain nothing from many."""
        threads = environment.askbox_threads or min(torch.get_num_threads(), MAX_THREADS)
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        return cls.named(
            environment.askbox_encoder,
            environment.askbox_proposer,
            environment.askbox_segmenter,
            environment.askbox_fine_encoder,
        )

    @property
    def names(self) -> tuple[str, str]:
        return self.encoder.name, self.proposer.name

    def load(self) -> Self:
        """Loads the weights now, so that missing ones stop a command before anyone waits."""
        _ = self.encoder.network, self.proposer.network
        return self
