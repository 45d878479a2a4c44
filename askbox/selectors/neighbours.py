"""Nearest neighbours, by Euclidean distance."""

import math
from typing import Any

import faiss
import numpy as np

from askbox.core.boxes import Floats, Ints

MAX_EXACT = 10_000  # vectors, on a CPU
RECALL, TRIED = 0.97, 500  # what an approximate search must reach, and on how many vectors


def nearest_neighbours(features: Floats, k: int) -> Ints:
    """(N, k) indices, each vector's own among them; -1 where fewer were found."""
    vectors = np.ascontiguousarray(features, dtype=np.float32)
    if hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus():
        return faiss.knn_gpu(faiss.StandardGpuResources(), vectors, vectors, k)[1]
    if len(vectors) > MAX_EXACT and (index := _approximate_index(vectors, k)):
        return index.search(vectors, k)[1]
    return faiss.knn(vectors, vectors, k)[1]


def _approximate_index(vectors: Floats, k: int) -> Any:
    """Searches as few cells as reach RECALL on these vectors. None if that would save nothing."""
    count, dimensions = vectors.shape
    cells = round(min(2 * math.sqrt(count), count / 40))
    index: Any = faiss.index_factory(dimensions, f"IVF{cells},Flat")
    index.cp.niter, index.cp.max_points_per_centroid = 6, 40
    index.train(vectors)
    index.add(vectors)
    sample = vectors[np.random.default_rng(0).choice(count, TRIED, replace=False)]
    reach = faiss.knn(sample, vectors, k)[0][:, -1:] + 1e-5
    while index.nprobe < cells / 8:
        if (index.search(sample, k)[0][:, 1:] <= reach).mean() >= RECALL:
            return index
        index.nprobe = math.ceil(1.4 * index.nprobe)
    return None
