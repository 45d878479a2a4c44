"""Computing features between rounds, so that a round finds them ready."""

import time
from itertools import islice

from askbox.core.errors import AskboxError
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.detector.features.store import FeatureConfig, FeatureStore
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Extraction, Job
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import current_version
from askbox.ml_backend.service.rounds import feature_store, latest_model
from askbox.selectors.state import LoopState

READY = 3000  # unlabelled images of one project
CACHE_SHARE = 0.5  # that they may fill, so that they push out neither each other nor labelled ones
SIZED_IMAGES = 20
FRESH_PER_ROUND = 300  # more of a larger pool, so that all of it gets its turn
JOB_IMAGES, JOB_SECONDS = 64, 4  # the backend looks at the answers between two jobs
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 30, 1800  # for images that could not be read


def images_to_prepare(
    loop_state: LoopState, store: FeatureStore, feature_config: FeatureConfig
) -> list[int]:
    """The unlabelled images to compute features for next, starting with those never read."""
    order = shuffled(loop_state.incomplete, loop_state.settings.seed)
    labelled = islice(loop_state.labels, SIZED_IMAGES)
    size = max((store.bytes_of(image, feature_config) for image in labelled), default=0)
    wanted = min(READY, int(CACHE_SHARE * store.max_bytes / max(size, 1)))
    ready = sum(1 for _ in islice((i for i in order if store.has(i, feature_config)), wanted))
    order.sort(key=lambda image: store.images.digest(image) is not None)
    missing = (image for image in order if not store.has(image, feature_config))
    return list(islice(missing, wanted - ready + FRESH_PER_ROUND))


class Prefetcher:
    def __init__(self, project: Project, dispatcher: Dispatcher) -> None:
        self.project, self.dispatcher = project, dispatcher
        self.plan: list[int] = []
        self._planned_for: object = None
        self._labelled: set[int] = set()
        self._retry_at, self._retry_seconds = 0.0, FIRST_RETRY_SECONDS

    def step(self, track: Track) -> int:
        """Works for a few seconds. Returns how many images still wait."""
        project, networks = self.project, self.dispatcher.here.networks
        model = latest_model(project, networks)
        feature_config = model.feature_config if model else FeatureConfig()
        self._replan(feature_store(project, networks), feature_config)
        shares, urls = max(len(self.dispatcher.workers()), 1), project.tasks.urls
        head = self.plan[: shares * JOB_IMAGES]
        jobs = [
            Job(
                networks=networks.names,
                urls={image: urls[image] for image in share},
                display_range=project.display_range,
                work=Extraction(feature_config=feature_config, seconds=JOB_SECONDS),
            )
            for share in filter(None, (head[n::shares] for n in range(shares)))
        ]
        for outcome in self.dispatcher.run(jobs, track) if jobs else ():
            project.add_digests(outcome.digests)
            project.report_unreadable(outcome.unreadable, mended=outcome.extracted)
            done = {*outcome.extracted, *outcome.unreadable}
            self.plan = [image for image in self.plan if image not in done]
            store = feature_store(project, networks)
            if self.dispatcher.queue:
                _check_shared(store, outcome.extracted[-1:], feature_config)
        return len(self.plan)

    def _replan(self, store: FeatureStore, feature_config: FeatureConfig) -> None:
        project, loop_state = self.project, self.project.loop_state()
        circumstances = (
            len(project.tasks.urls),
            current_version(project),
            feature_config,
            project.display_range,
        )
        if circumstances != self._planned_for:
            self.plan = images_to_prepare(loop_state, store, feature_config)
            self._planned_for = circumstances
        labelled = loop_state.labels.keys() - self._labelled
        urgent = [
            image
            for image in labelled & set(loop_state.images)
            if not store.has(image, feature_config)
        ]
        self._labelled |= labelled
        again = []
        if time.monotonic() >= self._retry_at:
            again = list(project.unreadable())
            self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)
            self._retry_seconds = self._retry_seconds if again else FIRST_RETRY_SECONDS
            self._retry_at = time.monotonic() + self._retry_seconds
        self.plan = [
            i for i in dict.fromkeys(urgent + self.plan + again) if i in project.tasks.urls
        ]


def _check_shared(store: FeatureStore, images: list[int], feature_config: FeatureConfig) -> None:
    if not all(store.has(image, feature_config) for image in images):
        raise AskboxError(
            "The workers' features do not arrive here. "
            f"Share {store.folder.parent} with them, as `features` in their ASKBOX_HOME."
        )
