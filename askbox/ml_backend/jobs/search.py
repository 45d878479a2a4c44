"""The job that searches a part of the pool for objects like some examples."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import BaseModel, ConfigDict

from askbox.core.answers import Box
from askbox.core.boxes import Floats
from askbox.core.errors import UnreadableImage
from askbox.detector.features.store import Features, FeatureStore, compute_features
from askbox.detector.geometry import xyxy_of
from askbox.detector.heads import regions
from askbox.detector.model import Model
from askbox.detector.similar import similar_boxes
from askbox.detector.storage import load_model, save_model


class Query(BaseModel):
    label: int
    examples: list[tuple[int, Box]]  # with their images


class Scan(BaseModel):
    """Looks through `images` in turn, as far as the time reaches."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    files: dict[str, bytes]  # the model's
    queries: dict[int, Query]  # by the number of their search
    images: list[int]
    keep_features: bool  # False for a pool so large that it would empty the cache
    seconds: float


class Scanned(BaseModel):
    images: list[int] = []  # those that it got through, readable or not
    unreadable: dict[int, str] = {}
    # By search, with their images. A search is absent if none of its examples can be read.
    boxes: dict[int, list[tuple[int, Box]]] = {}


def scan(work: Scan, store: FeatureStore) -> Scanned:
    with TemporaryDirectory() as folder:
        save_model(work.files, Path(folder))
        model, _ = load_model(Path(folder))
    result, wanted = Scanned(), {}
    for number, query in work.queries.items():
        if embeddings := _embedded(query, model, store, result.unreadable):
            wanted[number], result.boxes[number] = np.concatenate(embeddings), []
    deadline = time.monotonic() + work.seconds
    for image in work.images if wanted else ():
        result.images.append(image)
        try:
            features = _features(image, model, store, work.keep_features)
        except UnreadableImage as error:
            result.unreadable[image] = str(error)
        else:
            found = model.detect(model.feature_map_of(features))
            for number, examples in wanted.items():
                boxes = similar_boxes(found, examples, work.queries[number].label)
                result.boxes[number] += [(image, box) for box in boxes]
        if time.monotonic() > deadline:
            break
    return result


def _embedded(
    query: Query, model: Model, store: FeatureStore, unreadable: dict[int, str]
) -> list[Floats]:
    embeddings: list[Floats] = []
    for image, box in query.examples:
        try:
            feature_map = model.feature_map(store, image)
        except UnreadableImage as error:
            unreadable[image] = str(error)
        else:
            embeddings.append(regions.embed(feature_map, xyxy_of([box])).cpu().numpy())
    return embeddings


def _features(image: int, model: Model, store: FeatureStore, keep: bool) -> Features:
    if keep or store.has(image, model.feature_config):
        return store.get(image, model.feature_config)
    return compute_features(store.picture(image), store.networks, model.feature_config)
