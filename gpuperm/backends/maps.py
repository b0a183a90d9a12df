"""Maps are outcomes that have neighbours. This is what a map's clusters and its TFCE are, in plain code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from gpuperm.backends.arrays import Array, to_host

HIGHEST = 1e30
"""A resample's heights are held within this, so that their powers stay finite."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Node v's neighbours are ``neighbours[starts[v] : starts[v + 1]]``. Every link is listed from both ends."""

    starts: np.ndarray
    neighbours: np.ndarray

    @classmethod
    def of(cls, adjacency: Any) -> "Graph":
        """From a sparse matrix. A link in either direction counts, and the diagonal plays no part."""
        links = scipy.sparse.csr_array(adjacency != 0)
        upper = scipy.sparse.triu(links + links.T, 1, format="csr")
        both = scipy.sparse.csr_array(upper + upper.T)
        # A kernel needs an address even if there are no links.
        return cls(both.indptr.astype(np.uint32), np.append(both.indices, 0).astype(np.uint32))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def index_mask(self) -> int:
        """The low bits of a height that a sort gives up, to carry the node's number."""
        return (1 << len(self).bit_length()) - 1

    def extents(self, power: float) -> np.ndarray:
        """Each size that a cluster can have, to this power."""
        return np.arange(len(self) + 1.0) ** power

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The two ends of each link, once."""
        sources = np.arange(len(self), dtype=np.int32).repeat(np.diff(self.starts))
        targets = self.neighbours[:-1].view(np.int32)
        is_forwards = sources < targets
        return sources[is_forwards], targets[is_forwards]


def heights_of(scores: Array, scaling: Array) -> np.ndarray:
    """``(score - centre) * factor``, on the host, and 0 where that is undefined."""
    centre, factor = to_host(scaling)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((to_host(scores) - centre) * factor).clip(-HIGHEST, HIGHEST)


def clusters(heights: np.ndarray, graph: Graph, threshold: float) -> np.ndarray:
    """A number for each node. Connected nodes beyond the threshold on one side share theirs."""
    sources, targets = _links_within(np.sign(heights) * (abs(heights) > threshold), graph)
    links = scipy.sparse.coo_array((np.ones(len(sources), bool), (sources, targets)), (len(graph), len(graph)))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def cluster_values(heights: np.ndarray, graph: Graph, threshold: float, by_mass: bool) -> np.ndarray:
    """Each node's cluster's mass or size, with its sign. It is 0 outside the clusters."""
    weights = np.where(abs(heights) > threshold, heights if by_mass else np.sign(heights), 0)
    labels = clusters(heights, graph, threshold)
    return np.bincount(labels, weights)[labels]


def tfce(heights: np.ndarray, graph: Graph, extent_power: float, height_power: float) -> np.ndarray:
    """For each node, the integral of extent(h)^E h^H from 0 to its height, with its sign.

    As h falls, clusters only ever merge. Each cluster keeps its size from the height at which it forms
    down to that of its next merge, so the integral is a sum along the tree of those merges.
    """
    levels, sizes, parents = _merge_tree(heights, graph)
    integrals = np.append(levels ** (height_power + 1) / (height_power + 1), 0)
    parents = np.append(parents, -1)
    spans = np.subtract(integrals, integrals[parents], where=integrals > integrals[parents], out=0.0 * parents)
    totals = np.append(sizes, 0) ** extent_power * spans
    while (parents >= 0).any():  # each round doubles the stretch of ancestors that has been added
        totals += totals[parents]
        parents = parents[parents]
    return np.sign(heights) * totals[: len(graph)]


def extremes(maps: list[np.ndarray]) -> np.ndarray:
    """(2, maps): the largest value of each, upwards and downwards, or 0 if it has none on that side."""
    return np.array([[values.max(initial=0), -values.min(initial=0)] for values in maps]).T


def _links_within(sides: np.ndarray, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The links whose ends lie on one side, where that is 1 or -1."""
    sources, targets = graph.links()
    kept = sides[sources] * sides[targets] > 0
    return sources[kept], targets[kept]


def _merge_tree(heights: np.ndarray, graph: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the nodes and then for each merge: its height, its size, and the merge that it next joins, or -1."""
    size = len(graph)
    order = np.argsort(-abs(heights))
    ranks = np.empty(size)
    ranks[order] = np.arange(size)

    # Two nodes join at the height of the lower one, and only the links of a spanning forest join anything new.
    sources, targets = _links_within(np.sign(heights), graph)
    links = scipy.sparse.csr_array((np.maximum(ranks[sources], ranks[targets]), (sources, targets)), (size, size))
    forest = scipy.sparse.csgraph.minimum_spanning_tree(links, overwrite=True).tocoo()
    in_turn = forest.data.argsort()

    sizes = [1] * size
    parents = [-1] * (size + forest.nnz)
    latest = list(range(size + forest.nnz))

    def latest_merge(node: int) -> int:
        while latest[node] != node:
            latest[node] = latest[latest[node]]
            node = latest[node]
        return node

    for source, target in zip(forest.row[in_turn].tolist(), forest.col[in_turn].tolist(), strict=True):
        first = latest_merge(source)
        second = latest_merge(target)
        parents[first] = parents[second] = latest[first] = latest[second] = len(sizes)
        sizes.append(sizes[first] + sizes[second])
    levels = abs(np.r_[heights, heights[order[forest.data[in_turn].astype(int)]]])
    return levels, np.array(sizes, dtype=float), np.array(parents)
