"""Computing features between rounds, so that a round finds them ready."""

import time
from itertools import islice

from askbox.detector.features import FeatureStore, Recipe
from askbox.errors import AskboxError
from askbox.jobs.dispatch import Dispatcher
from askbox.jobs.kinds import Extraction, Job
from askbox.ml_backend.project import Project
from askbox.ml_backend.rounds import feature_store, latest_model
from askbox.progress import Track
from askbox.selectors.teaching import shuffled
from askbox.situation import Situation

READY = 3000  # unlabelled images of one project
FRESH_PER_ROUND = 300  # more of a larger pool, so that all of it gets its turn
JOB_IMAGES, JOB_SECONDS = 64, 4  # the backend looks at the answers between two jobs
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 30, 1800  # for images that could not be read


def images_to_prepare(situation: Situation, store: FeatureStore, recipe: Recipe) -> list[int]:
    """Unlabelled ones without features, those that were never seen first."""
    order = shuffled(situation.incomplete, situation.settings.seed)
    ready = sum(1 for _ in islice((i for i in order if store.has(i, recipe)), READY))
    order.sort(key=lambda image: store.images.digest(image) is not None)
    missing = (image for image in order if not store.has(image, recipe))
    return list(islice(missing, READY - ready + FRESH_PER_ROUND))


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
        recipe = model.recipe if model else Recipe()
        self._replan(feature_store(project, networks), recipe)
        hands, urls = max(len(self.dispatcher.workers()), 1), project.work.urls
        head = self.plan[: hands * JOB_IMAGES]
        jobs = [
            Job(
                networks=networks.names,
                urls={image: urls[image] for image in share},
                work=Extraction(recipe=recipe, seconds=JOB_SECONDS),
            )
            for share in filter(None, (head[hand::hands] for hand in range(hands)))
        ]
        for outcome in self.dispatcher.run(jobs, track) if jobs else ():
            project.add_digests(outcome.digests)
            project.report_unreadable(outcome.unreadable, mended=outcome.extracted)
            done = {*outcome.extracted, *outcome.unreadable}
            self.plan = [image for image in self.plan if image not in done]
            store = feature_store(project, networks)
            if self.dispatcher.board:
                _check_shared(store, outcome.extracted[-1:], recipe)
        return len(self.plan)

    def _replan(self, store: FeatureStore, recipe: Recipe) -> None:
        project, situation = self.project, self.project.situation()
        circumstances = len(project.work.urls), project.fields["model_version"], recipe
        if circumstances != self._planned_for:
            self.plan = images_to_prepare(situation, store, recipe)
            self._planned_for = circumstances
        labelled = situation.known.keys() - self._labelled
        urgent = [
            image for image in labelled & set(situation.images) if not store.has(image, recipe)
        ]
        self._labelled |= labelled
        again = []
        if time.monotonic() >= self._retry_at:
            again = list(project.unreadable())
            self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)
            self._retry_seconds = self._retry_seconds if again else FIRST_RETRY_SECONDS
            self._retry_at = time.monotonic() + self._retry_seconds
        self.plan = [i for i in dict.fromkeys(urgent + self.plan + again) if i in project.work.urls]


def _check_shared(store: FeatureStore, images: list[int], recipe: Recipe) -> None:
    if not all(store.has(image, recipe) for image in images):
        raise AskboxError(
            "The workers' features do not arrive here. "
            f"Share {store.folder.parent} with them, as `features` in their ASKBOX_HOME."
        )
