"""The boxes of an export that need a model."""

from functools import cached_property

from askbox.core.answers import Box
from askbox.core.environment import Environment, feature_folder
from askbox.core.progress import Track
from askbox.core.sampling import training_sample
from askbox.datasets.source import Source
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureStore
from askbox.detector.head_learner import HeadLearner
from askbox.detector.model import Model
from askbox.detector.storage import usable_model
from askbox.detector.weak.click_boxer import ClickBoxer
from askbox.evaluation.validation import validate
from askbox.selectors.state import LoopState


class BoxMaker:
    """Needs a source with images and a drawn box. Its methods raise UnreadableImage."""

    def __init__(self, source: Source, track: Track) -> None:
        assert source.images
        loop_state, networks = source.loop_state, Networks.of(Environment.load())
        self.labels = loop_state.labels
        self.store = FeatureStore(feature_folder(), networks, source.images, source.display_range)
        self.segment = loop_state.settings.segmenter == "auto"
        saved = usable_model(source.model, loop_state.classes, networks, source.display_range)
        self.model = saved or _trained(loop_state, self.store, track)

    def from_clicks(self, image: int) -> tuple[Box, ...]:
        return self._boxer.boxes(self.model, image, self.labels[image])

    def predicted(self, image: int, min_score: float) -> tuple[Box, ...]:
        return self.model.likely(self.model.detect_fused(self.store, image), min_score)

    @cached_property
    def _boxer(self) -> ClickBoxer:
        return ClickBoxer.of(self.labels, self.model.reliance, self.store, self.segment)


def _trained(state: LoopState, store: FeatureStore, track: Track) -> Model:
    labels = training_sample(state.labels, state.round)
    heads = HeadLearner(store).fit(state.classes, labels, state.settings, track, False)
    return heads.with_scaling(validate(heads, state.costs, track).scaling).model
