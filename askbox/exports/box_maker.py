"""The boxes of an export that need a model."""

from functools import cached_property

from askbox.answers import Box
from askbox.detector.features import FeatureStore
from askbox.detector.outlines import ClickBoxer
from askbox.detector.pretrained import Pretrained
from askbox.detector.storage import usable_model
from askbox.environment import Environment, feature_folder
from askbox.exports.dataset import Source
from askbox.loop import study
from askbox.progress import Track


class BoxMaker:
    """Needs a source with images and a drawn box. Its methods raise UnreadableImage."""

    def __init__(self, source: Source, track: Track) -> None:
        assert source.images
        situation, networks = source.situation, Pretrained.of(Environment.load())
        self.known = situation.known
        self.store = FeatureStore(feature_folder(), networks, source.images)
        self.segment = situation.settings.segmenter == "auto"
        self.model = (
            usable_model(source.model, situation.classes, networks)
            or study(situation, self.store, track).trained.model
        )

    def from_clicks(self, image: int) -> tuple[Box, ...]:
        return self._boxer.boxes(self.model, image, self.known[image])

    def predicted(self, image: int, min_score: float) -> tuple[Box, ...]:
        return self.model.likely(self.model.grid(self.store, image), min_score)

    @cached_property
    def _boxer(self) -> ClickBoxer:
        return ClickBoxer.of(self.known, self.model.reliance, self.store, self.segment)
