"""The nearest-neighbour graph, and each node's distance along it to a labelled node."""

from collections import deque

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from askbox.core.boxes import Floats, Ints
from askbox.selectors.neighbours import nearest_neighbours

MAX_DISTANCE = 10  # edges; also the distance of a node that reaches no labelled one


def neighbour_graph(features: Floats, k: int) -> csr_array:
    """Joins two nodes when either is among the other's k nearest, by Euclidean distance."""
    count = len(features)
    if count == 0:
        return csr_array((0, 0))
    nearest = nearest_neighbours(features, min(k + 1, count))
    # Among equal vectors, a node need not come first.
    others = (nearest != np.arange(count)[:, None]) & (nearest >= 0)
    rows, columns = np.nonzero(others & (others.cumsum(1) <= k))
    ends = rows.astype(np.int32), nearest[rows, columns].astype(np.int32)
    directed = csr_array((np.ones(len(rows)), ends), shape=(count, count))
    return csr_array(directed.maximum(directed.T))


def geodesic_distances(graph: csr_array, labelled: Ints) -> Floats:
    """The papers' ldist for every node, computed from nothing."""
    if not len(labelled):
        return np.full(graph.shape[0], float(MAX_DISTANCE))
    distances = dijkstra(
        graph, indices=labelled, unweighted=True, min_only=True, limit=MAX_DISTANCE
    )
    return np.minimum(distances, MAX_DISTANCE)


def mark_labelled(graph: csr_array, ldist: Floats, node: int) -> None:
    """Updates `ldist` in place, visiting only the nodes that come closer."""
    ldist[node] = 0
    frontier = deque([node])
    while frontier:
        current = frontier.popleft()
        neighbours = graph.indices[graph.indptr[current] : graph.indptr[current + 1]]
        closer = neighbours[ldist[neighbours] > ldist[current] + 1]
        ldist[closer] = ldist[current] + 1
        frontier.extend(closer)
