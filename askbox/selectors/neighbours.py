"""Nearest neighbours, by Euclidean distance.

On macOS, faiss and PyTorch each bring an OpenMP runtime, and two of those in one process can crash
it. So there the search runs in a process of its own, and nothing here may import PyTorch.
"""

import io
import math
import subprocess
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askbox.core.boxes import Floats, Ints
from askbox.core.errors import AskboxError

MAX_EXACT = 10_000  # vectors, on a CPU
RECALL, TRIED = 0.97, 500  # what an approximate search must reach, and on how many vectors

type Vectors = NDArray[np.float32]


def nearest_neighbours(features: Floats, k: int) -> Ints:
    """(N, k) indices, each vector's own among them; -1 where fewer were found."""
    vectors = np.ascontiguousarray(features, dtype=np.float32)
    return _search_in_subprocess(vectors, k) if sys.platform == "darwin" else _search(vectors, k)


def _search_in_subprocess(vectors: Vectors, k: int) -> Ints:
    np.save(request := io.BytesIO(), vectors)
    command = [sys.executable, "-P", "-m", __name__, str(k)]  # -P: not from the working directory
    reply = subprocess.run(command, input=request.getbuffer(), capture_output=True)
    if reply.returncode:
        last_line = reply.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise AskboxError(f"The neighbour search ended with status {reply.returncode}. {last_line}")
    return np.load(io.BytesIO(reply.stdout))


def _search(vectors: Vectors, k: int) -> Ints:
    import faiss

    if hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus():
        return faiss.knn_gpu(faiss.StandardGpuResources(), vectors, vectors, k)[1]
    if len(vectors) > MAX_EXACT and (index := _approximate_index(vectors, k)):
        return index.search(vectors, k)[1]
    return faiss.knn(vectors, vectors, k)[1]


def _approximate_index(vectors: Vectors, k: int) -> Any:
    """An index that searches just enough cells to reach RECALL, or None if that saves nothing."""
    import faiss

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


if __name__ == "__main__":
    found = _search(np.load(io.BytesIO(sys.stdin.buffer.read())), int(sys.argv[1]))
    np.save(result := io.BytesIO(), found)
    sys.stdout.buffer.write(result.getbuffer())
