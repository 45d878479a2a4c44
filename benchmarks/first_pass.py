"""The cost of an image's features, beside that of the features that askbox 0.2.0 would choose.

    python -m benchmarks.first_pass DATASET

Both run in this checkout's code, image by image in turn; the second with PyTorch's own attention,
as in 0.2.0. The set's first boxes choose the zoom.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from askbox.core.environment import Environment, feature_folder
from askbox.core.labels import ImageLabels
from askbox.core.sampling import shuffled
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.choice import choose_feature_config
from askbox.detector.features.store import FeatureStore, compute_features
from askbox.simulation.dataset import Split

IMAGES = 7  # the first only warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    pool = Split.load(parser.parse_args().dataset / "pool.json")
    store = FeatureStore(feature_folder(), Networks.of(Environment.load()), pool)
    known = {image: ImageLabels(tuple(pool.objects[image])) for image in shuffled(pool.files)}
    configs = [choose_feature_config(known, store, try_fine=fine) for fine in (True, False)]
    networks = store.networks, Networks.of(Environment.load())
    networks[1].encoder.network.set_attn_implementation("sdpa")

    pictures = [store.picture(image) for image in list(known)[:IMAGES]]
    seconds = np.zeros((len(pictures), len(configs)))
    for row, column in np.ndindex(seconds.shape):
        started = time.process_time()
        compute_features(pictures[row], networks[column], configs[column])
        seconds[row, column] = time.process_time() - started
    ours, old = seconds[1:].mean(0)
    megapixels = np.mean([each.width * each.height for each in pictures[1:]]) / 1e6
    print(
        f"{ours:.2f} core-seconds an image, and {ours / megapixels:.1f} a megapixel: {configs[0]}"
    )
    print(f"{old:.2f} as in 0.2.0, {old / ours:.1f} times as long: {configs[1]}")


if __name__ == "__main__":
    main()
