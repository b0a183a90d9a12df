"""Each map's largest cluster and largest TFCE. The maps stay on the device."""

import math

import numpy as np

from gpuperm.backends.arrays import Array, ceil_div
from gpuperm.backends.launch import THREADS, grid_for, launch
from gpuperm.backends.maps import Graph
from gpuperm.backends.plain import Backend

STEPS = 512
"""The most pointers that a thread follows in one round."""


def largest_clusters(
    gpu: Backend, scores: Array, scaling: Array, graph: Graph, threshold: float, by_mass: bool
) -> Array:
    xp = gpu.xp
    shape = scores.shape
    sides = xp.empty(shape, np.uint8)
    parents = xp.empty(shape, np.int32)
    totals = xp.empty(shape)
    _over_nodes(gpu, "mark_beyond", shape, scores, scaling, *shape, threshold, sides, parents, totals)
    _over_nodes(gpu, "join_neighbours", shape, sides, *_links(gpu, graph), *shape, parents)
    _over_nodes(gpu, "add_to_roots", shape, scores, scaling, sides, _ends(gpu, parents), *shape, by_mass, totals)
    return xp.maximum(xp.stack([totals.max(axis=1), -totals.min(axis=1)]), 0)


def largest_tfce(gpu: Backend, scores: Array, scaling: Array, graph: Graph, powers: tuple[float, float]) -> Array:
    xp = gpu.xp
    extent_power, height_power = powers
    shape = scores.shape
    sizes = (*shape, graph.index_mask)
    links = _links(gpu, graph)

    keys = xp.empty(shape, np.int64)
    _over_nodes(gpu, "pack", shape, scores, scaling, *sizes, keys)
    ascending = xp.sort(keys, axis=1)
    basins = xp.empty(shape, np.int32)
    _over_nodes(gpu, "ascend", shape, keys, *links, *sizes, basins)
    basins = _ends(gpu, basins)
    visits = xp.empty((*shape, 4), np.int32)
    _over_nodes(gpu, "find_borders", shape, keys, ascending, basins, *links, *sizes, visits)

    levels = (ascending & np.int64(2**63 - 1 - graph.index_mask)).view(float)
    levels **= height_power + 1
    largest = xp.empty((2, len(scores)))
    extents = gpu.constant(gpu.once(Graph.extents, graph, extent_power))
    arguments = (keys, ascending, levels, visits, basins, *links, *sizes, extents, xp.empty((*shape, 3)), largest)
    launch(gpu, "maps.cu:merge", (len(scores), 2), *arguments, threads=32)
    return largest / (height_power + 1)


def _links(gpu: Backend, graph: Graph) -> tuple[Array, Array]:
    return gpu.constant(graph.starts), gpu.constant(graph.neighbours)


def _over_nodes(gpu: Backend, kernel: str, shape: tuple[int, int], *arguments: object) -> None:
    count, size = shape
    launch(gpu, f"maps.cu:{kernel}", grid_for(gpu, ceil_div(size, THREADS), count), *arguments)


def _ends(gpu: Backend, pointers: Array) -> Array:
    """Where each node's chain of pointers ends."""
    reached = gpu.xp.empty_like(pointers)
    for _ in range(int(math.log(pointers.shape[1], STEPS)) + 1):
        _over_nodes(gpu, "follow", pointers.shape, pointers, *pointers.shape, STEPS, reached)
        pointers, reached = reached, pointers
    return pointers
