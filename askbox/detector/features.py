"""Frozen features, computed once per image and cached on disk by content."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from askbox.detector.mirrors import Mirror
from askbox.detector.pretrained import Pretrained, device
from askbox.files import write_atomically
from askbox.images import content_digest, decode

CACHE_FORMAT = 1
MIN_PROPOSED = 0.02  # objectness; most pretrained proposals are fainter, and only cost time
MIN_PROPOSALS = 30


@dataclass(frozen=True)
class Recipe:
    """What to compute for each image of a project."""

    zoom: float = 1.0
    proposer: bool = False


@dataclass(frozen=True)
class Features:
    patches: Tensor  # (down, across, channels)
    size_wh: tuple[int, int]  # pixels of the upright image
    xyxy: Tensor  # (N, 4) pretrained proposals; none unless the recipe asks for them
    objectness: Tensor  # (N,)


class ImageSource(Protocol):
    def read(self, image: int) -> bytes:
        """The image's file. Raises UnreadableImage."""

    def digest(self, image: int) -> str | None:
        """The file's content_digest, where it is known without fetching the file."""


class FeatureStore:
    """The features of one project's images, in a cache folder that projects share."""

    def __init__(self, folder: Path, networks: Pretrained, images: ImageSource) -> None:
        self.folder = folder / f"v{CACHE_FORMAT}"
        self.networks = networks
        self.images = images

    def has(self, image: int, recipe: Recipe) -> bool:
        digest = self.images.digest(image)
        return (
            digest is not None
            and self._patches_path(digest, recipe.zoom).exists()
            and (not recipe.proposer or self._boxes_path(digest).exists())
        )

    def get(self, image: int, recipe: Recipe, mirror: Mirror = Mirror.NONE) -> Features:
        """Computes what the cache lacks. Raises UnreadableImage."""

        def encode(picture: Image.Image) -> dict[str, Tensor]:
            patches = self.networks.patches(mirror.picture(picture), recipe.zoom)
            return {"patches": patches.half(), "size_wh": torch.tensor(picture.size)}

        encoded = self._cached(image, lambda d: self._patches_path(d, recipe.zoom, mirror), encode)
        xyxy, objectness = (
            self.boxes(image) if recipe.proposer else (torch.zeros(0, 4), torch.zeros(0))
        )
        width, height = encoded["size_wh"].tolist()
        likely = objectness >= MIN_PROPOSED
        likely[objectness.argsort()[-MIN_PROPOSALS:]] = True
        xyxy, objectness = xyxy[likely], objectness[likely]
        if mirror:
            xyxy = torch.tensor([mirror.xyxy(each) for each in xyxy.tolist()]).reshape(-1, 4)
        return Features(
            encoded["patches"].to(device()).float(),
            (width, height),
            xyxy.to(device()),
            objectness.to(device()),
        )

    def boxes(self, image: int) -> tuple[Tensor, Tensor]:
        """The pretrained proposals alone, and their objectness."""

        def propose(picture: Image.Image) -> dict[str, Tensor]:
            xyxy, objectness = self.networks.boxes(picture)
            return {"xyxy": xyxy.contiguous(), "objectness": objectness.contiguous()}

        proposed = self._cached(image, self._boxes_path, propose)
        return proposed["xyxy"], proposed["objectness"]

    def _cached(
        self,
        image: int,
        path_of: Callable[[str], Path],
        compute: Callable[[Image.Image], dict[str, Tensor]],
    ) -> dict[str, Tensor]:
        if (digest := self.images.digest(image)) and (tensors := _load(path_of(digest))):
            return tensors
        content = self.images.read(image)
        path = path_of(content_digest(content))
        if not (tensors := _load(path)):  # the same bytes may be cached under another image's name
            tensors = compute(decode(content))
            write_atomically(path, save(tensors))
        return tensors

    def _patches_path(self, digest: str, zoom: float, mirror: Mirror = Mirror.NONE) -> Path:
        name = f"{digest}-{mirror.value}" if mirror else digest
        return self._path(f"{self.networks.encoder_name} zoom {zoom:g}", name)

    def _boxes_path(self, digest: str) -> Path:
        return self._path(self.networks.proposer_name, digest)

    def _path(self, network: str, name: str) -> Path:
        return self.folder / content_digest(network.encode())[:12] / f"{name}.safetensors"


def _load(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (FileNotFoundError, SafetensorError):  # a damaged entry is computed again
        return {}
