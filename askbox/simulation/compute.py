"""Counting a simulated run's computing, as if it had started with an empty feature cache."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PIL import Image
from pydantic import BaseModel
from torch import Tensor

from askbox.core.depth import DisplayRange
from askbox.core.images import ImageSource, content_digest
from askbox.detector.backbones.networks import Backbone, Networks
from askbox.detector.features.fine import pack
from askbox.detector.features.flips import Flip
from askbox.detector.features.store import FeatureConfig, Features, FeatureStore

CORES = 2  # of the machine that the simulated project runs on
GRACE_SECONDS = 600  # that a model may still train for after its last answer
PROPOSER, SEGMENTER = "proposer", "segmenter"


class ComputeLedger(BaseModel):
    """What a run has computed so far. Times are in core-seconds."""

    seconds: float = 0
    prices: dict[str, float] = {}  # of one image, by network
    paid: dict[str, set[str]] = {}  # the images, by network


class MeteredStore(FeatureStore):
    """A store that charges a run for the first use of each feature, whether cached or not.

    Runs share one cache, so otherwise a later run would get more computing than an earlier one.
    """

    def __init__(
        self,
        folder: Path,
        networks: Networks,
        images: ImageSource,
        ledger: ComputeLedger,
        display_range: DisplayRange | None = None,
    ) -> None:
        super().__init__(folder, networks, images, display_range)
        self.ledger = ledger
        self._image_price = 0.0
        self._charged_until = time.process_time()

    @property
    def done_at(self) -> float:
        """The human time, in seconds, by which the cores can have computed everything so far."""
        return self.settle() / CORES

    def settle(self) -> float:
        """Charges the process's CPU time since the store was made, and returns the run's total."""
        now = time.process_time()
        self.ledger.seconds += now - self._charged_until
        self._charged_until = now
        return self.ledger.seconds

    def stop(self) -> None:
        """Settles the ledger and lets go of it, so that scoring the model costs the run nothing."""
        self.settle()
        self.ledger = self.ledger.model_copy(deep=True)

    def affordable_images(self, human_seconds: float) -> int:
        """How many more images' features the cores would have had time for by then."""
        spare = CORES * (human_seconds - self.done_at)
        return max(int(spare / max(self._image_price, 1e-3)), 0)

    def has(self, image: int, config: FeatureConfig) -> bool:
        return all(str(image) in self.ledger.paid.get(each, ()) for each in _networks(config))

    def get(self, image: int, config: FeatureConfig, flip: Flip = Flip.NONE) -> Features:
        encoder, fine_encoder = self.networks.encoder, self.networks.fine_encoder
        networks, name = _networks(config), f"{image}-{flip.value}" if flip else str(image)
        fetch = partial(super().get, image, config, flip)
        if config.proposer and not self.has(image, config):
            self.boxes(image)
        encode = partial(encoder.encode, zoom=config.encoder_zoom)
        self._charge(networks[0], name, image, encoder, encode, fetch)

        def encode_finely(picture: Image.Image) -> object:
            return pack(fine_encoder.encode(picture, encoder.map_size(picture.size, config.zoom)))

        if config.fine:
            self._charge(networks[1], name, image, fine_encoder, encode_finely, fetch)
        self._image_price = sum(self.ledger.prices[each] for each in networks)
        return fetch()

    def boxes(self, image: int) -> tuple[Tensor, Tensor]:
        proposer, fetch = self.networks.proposer, partial(super().boxes, image)
        self._charge(PROPOSER, str(image), image, proposer, proposer.propose, fetch)
        return fetch()

    def outlines(self, image: int, points: Sequence[tuple[float, float]]) -> tuple[Tensor, Tensor]:
        segmenter, fetch = self.networks.segmenter, partial(super().outlines, image, points)
        name = f"{image}-{content_digest(repr(points).encode())[:8]}"
        outline = partial(segmenter.outlines, points=points)
        self._charge(SEGMENTER, name, image, segmenter, outline, fetch)
        return fetch()

    def _charge(
        self,
        network: str,
        name: str,
        image: int,
        backbone: Backbone,
        compute: Callable[[Image.Image], object],
        fill_cache: Callable[[], object],
    ) -> None:
        """Charges the network's price, which the first image sets, in place of the time taken."""
        ledger = self.ledger
        if name in ledger.paid.get(network, ()):
            return
        began = time.process_time()
        fill_cache()
        if network not in ledger.prices:
            _ = backbone.network
            loaded = time.process_time()
            compute(self.picture(image))
            ledger.prices[network] = time.process_time() - loaded
        ledger.seconds += ledger.prices[network] - (time.process_time() - began)
        ledger.paid.setdefault(network, set()).add(name)


def _networks(config: FeatureConfig) -> list[str]:
    """What each image is charged for, as the ledger names it."""
    fine = [f"fine encoder at zoom {config.zoom:g}"] if config.fine else []
    return [f"encoder at zoom {config.encoder_zoom:g}", *fine, *[PROPOSER] * config.proposer]
