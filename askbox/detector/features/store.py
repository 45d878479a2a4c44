"""Frozen features, computed once per image and cached on disk by content."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from askbox.core.depth import DisplayRange
from askbox.core.environment import Environment
from askbox.core.images import ImageSource, content_digest, decode
from askbox.detector.backbones.hub import device
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.cache import Tensors, read_entry, write_entry
from askbox.detector.features.fine import Quantised, pack, unpack
from askbox.detector.features.flips import Flip

CACHE_FORMAT = 1
LAYERS = ("", " textures")  # as their folders are told apart
MIN_PROPOSED = 0.02  # objectness; most pretrained proposals are fainter, and only cost time
MIN_PROPOSALS = 30


@dataclass(frozen=True)
class FeatureConfig:
    """What to compute for each image of a project."""

    zoom: float = 1.0
    proposer: bool = False
    textures: bool = False  # the encoder's middle layer, beside its last
    fine: bool = False  # the fine encoder's features as well. Then only they follow `zoom`.
    context_zoom: float = 1.0  # the encoder's, beside fine features

    @property
    def encoder_zoom(self) -> float:
        return self.context_zoom if self.fine else self.zoom


@dataclass(frozen=True)
class Features:
    patches: Tensor  # (down, across, channels)
    size_wh: tuple[int, int]  # pixels of the upright image
    xyxy: Tensor  # (N, 4) pretrained proposals; none unless the config asks for them
    objectness: Tensor  # (N,)
    stages: tuple[Quantised, ...] = ()  # the finest maps, if the config asks for fine features


def compute_features(picture: Image.Image, networks: Networks, config: FeatureConfig) -> Features:
    """An image's features, computed without the cache."""
    layers = _encode(networks, config.encoder_zoom, Flip.NONE, picture)[: 1 + config.textures]
    fine = _encode_finely(networks, config.zoom, Flip.NONE, picture) if config.fine else None
    proposed = _propose(networks, picture) if config.proposer else None
    return _with_fine(_assemble(layers, proposed, Flip.NONE), fine)


class FeatureStore:
    """The features of one project's images, in a cache folder that projects share."""

    def __init__(
        self,
        folder: Path,
        networks: Networks,
        images: ImageSource,
        display_range: DisplayRange | None = None,
    ) -> None:
        self.folder = folder / f"v{CACHE_FORMAT}"
        self.networks = networks
        self.images = images
        self.display_range = display_range
        self.max_bytes = 1e9 * Environment.load().askbox_cache_gb

    def has(self, image: int, config: FeatureConfig) -> bool:
        digest = self.images.digest(image)
        return digest is not None and all(path.exists() for path in self._paths(digest, config))

    def bytes_of(self, image: int, config: FeatureConfig) -> int:
        """The room that an image's features take, or 0 unless they are cached."""
        digest = self.images.digest(image)
        try:
            return sum(path.stat().st_size for path in self._paths(digest, config)) if digest else 0
        except FileNotFoundError:
            return 0

    def get(self, image: int, config: FeatureConfig, flip: Flip = Flip.NONE) -> Features:
        """Computes what the cache lacks. Raises UnreadableImage."""
        read = cache(partial(self.images.read, image))
        paths = [
            partial(self._patches_path, zoom=config.encoder_zoom, layer=layer, flip=flip)
            for layer in range(len(LAYERS))
        ]

        def encode(layer: int, picture: Image.Image) -> Tensors:
            encoded = _encode(self.networks, config.encoder_zoom, flip, picture)
            if layer == 0 and (config.textures or not config.proposer):  # needed next, or may be
                write_entry(paths[1](content_digest(read())), encoded[1], self.max_bytes)
            return encoded[layer]

        layers = [
            self._cached(image, paths[layer], partial(encode, layer), read)
            for layer in range(1 + config.textures)
        ]
        fine = self._fine(image, config.zoom, flip, read) if config.fine else None
        proposed = self._proposed(image, read) if config.proposer else None
        return _with_fine(_assemble(layers, proposed, flip), fine)

    def boxes(self, image: int) -> tuple[Tensor, Tensor]:
        """The pretrained proposals alone, and their objectness."""
        proposed = self._proposed(image)
        return proposed["xyxy"], proposed["objectness"]

    def outlines(self, image: int, points: Sequence[tuple[float, float]]) -> tuple[Tensor, Tensor]:
        """The segmenter's boxes and qualities for these points; empty without a segmenter."""
        segmenter, prompt = self.networks.segmenter, content_digest(repr(points).encode())[:16]
        found = self._cached(
            image,
            lambda digest: self._path(segmenter.name, f"{digest}-{prompt}"),
            partial(segmenter.outlines, points=points),
        )
        if not found:
            return torch.zeros(0), torch.zeros(0)
        return found["xyxy"].to(device()), found["quality"].to(device())

    def picture(self, image: int) -> Image.Image:
        """The image as the networks see it. Raises UnreadableImage."""
        return decode(self.images.read(image), to_8_bits=self.display_range)

    def output_of(
        self, network: str, image: int, compute: Callable[[Image.Image], Tensors]
    ) -> Tensors:
        """What any other network gives for an image, cached under that network's name."""
        return self._cached(image, partial(self._path, network), compute)

    def _proposed(self, image: int, read: Callable[[], bytes] | None = None) -> Tensors:
        return self._cached(image, self._boxes_path, partial(_propose, self.networks), read)

    def _fine(self, image: int, zoom: float, flip: Flip, read: Callable[[], bytes]) -> Tensors:
        path_of = partial(self._fine_path, zoom=zoom, flip=flip)
        return self._cached(
            image, path_of, partial(_encode_finely, self.networks, zoom, flip), read
        )

    def _cached(
        self,
        image: int,
        path_of: Callable[[str], Path],
        compute: Callable[[Image.Image], Tensors],
        read: Callable[[], bytes] | None = None,
    ) -> Tensors:
        if (digest := self.images.digest(image)) and (tensors := read_entry(path_of(digest))):
            return tensors
        content = read() if read else self.images.read(image)
        path = path_of(content_digest(content))
        picture = partial(decode, content, to_8_bits=self.display_range)
        # Another image may have the same bytes.
        if not (tensors := read_entry(path)) and (tensors := compute(picture())):
            write_entry(path, tensors, self.max_bytes)
        return tensors

    def _patches_path(self, digest: str, zoom: float, layer: int, flip: Flip = Flip.NONE) -> Path:
        name = f"{digest}-{flip.value}" if flip else digest
        return self._path(f"{self.networks.encoder.name} zoom {zoom:g}{LAYERS[layer]}", name)

    def _paths(self, digest: str, config: FeatureConfig) -> Iterator[Path]:
        for layer in range(1 + config.textures):
            yield self._patches_path(digest, config.encoder_zoom, layer)
        if config.proposer:
            yield self._boxes_path(digest)
        if config.fine:
            yield self._fine_path(digest, config.zoom)

    def _fine_path(self, digest: str, zoom: float, flip: Flip = Flip.NONE) -> Path:
        return self._path(
            f"{self.networks.fine_encoder.name} zoom {zoom:g}", f"{digest}-{flip.value}"
        )

    def _boxes_path(self, digest: str) -> Path:
        return self._path(self.networks.proposer.name, digest)

    def _path(self, network: str, name: str) -> Path:
        network += f" {self.display_range}" if self.display_range else ""
        return self.folder / content_digest(network.encode())[:12] / f"{name}.safetensors"


def _encode(networks: Networks, zoom: float, flip: Flip, picture: Image.Image) -> list[Tensors]:
    layers = networks.encoder.encode(flip.picture(picture), zoom)
    return [{"patches": each.half(), "size_wh": torch.tensor(picture.size)} for each in layers]


def _encode_finely(networks: Networks, zoom: float, flip: Flip, picture: Image.Image) -> Tensors:
    patches_wh = networks.encoder.map_size(picture.size, zoom)
    return pack(networks.fine_encoder.encode(flip.picture(picture), patches_wh))


def _with_fine(features: Features, fine: Tensors | None) -> Features:
    if fine is None:
        return features
    patches, stages = unpack(fine, features.patches)
    return replace(features, patches=patches, stages=stages)


def _propose(networks: Networks, picture: Image.Image) -> Tensors:
    xyxy, objectness = networks.proposer.propose(picture)
    return {"xyxy": xyxy.contiguous(), "objectness": objectness.contiguous()}


def _assemble(layers: list[Tensors], proposed: Tensors | None, flip: Flip) -> Features:
    xyxy = proposed["xyxy"] if proposed else torch.zeros(0, 4)
    objectness = proposed["objectness"] if proposed else torch.zeros(0)
    likely = objectness >= MIN_PROPOSED
    likely[objectness.argsort()[-MIN_PROPOSALS:]] = True
    xyxy, objectness = xyxy[likely], objectness[likely]
    if flip:
        xyxy = torch.tensor([flip.xyxy(each) for each in xyxy.tolist()]).reshape(-1, 4)
    width, height = layers[0]["size_wh"].tolist()
    patches = torch.cat([each["patches"] for each in layers], -1).to(device()).float()
    return Features(patches, (width, height), xyxy.to(device()), objectness.to(device()))
