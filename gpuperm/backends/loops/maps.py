"""Each map's largest cluster and largest TFCE. maps.py says what those are.

TFCE follows the clusters as they merge from the top down. Every node belongs to the basin of the peak
that steepest ascent leads it to, and only a node with a higher neighbour in another basin can join two clusters.
"""

from typing import Any

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.backends.loops.common import U, loop, step
from gpuperm.backends.maps import HIGHEST, Graph
from gpuperm.backends.plain import Backend, in_parts

SORTED_AT_ONCE = 2**15
SIGN = -(2**63)
MAGNITUDE = 2**63 - 1
Node = np.uint32


def largest_clusters(
    cpu: Backend, scores: Array, scaling: Array, graph: Graph, threshold: float, by_mass: bool
) -> Array:
    largest = np.zeros((2, len(scores)))
    arguments = (np.ascontiguousarray(scores), scaling, graph.starts, graph.neighbours, threshold, by_mass)
    _flood(*arguments, np.empty(len(graph)), *np.empty((2, len(graph) + 1), Node), largest)
    return largest


def largest_tfce(cpu: Backend, scores: Array, scaling: Array, graph: Graph, powers: tuple[float, float]) -> Array:
    size = len(graph)
    extent_power, height_power = powers
    extents = cpu.once(Graph.extents, graph, extent_power)
    per_node = np.empty((5, size + 1), Node)
    per_basin = np.empty((2, size + 1))
    scratch = (*per_node, np.empty(len(graph.neighbours), Node), *per_basin)
    largest = np.zeros((len(scores), 2))
    for part in in_parts(len(scores), size, SORTED_AT_ONCE):
        keys = np.empty((part.stop - part.start, size), np.int64)
        _pack(np.ascontiguousarray(scores[part]), scaling, graph.index_mask, keys)
        ascending = np.sort(keys, axis=1)
        links = (graph.starts, graph.neighbours, graph.index_mask)
        _enhance(keys, ascending, *links, extents, height_power + 1, *scratch, largest[part])
    return largest.T / (height_power + 1)


@step
def _height(score: float, centre: float, factor: float) -> float:
    height = (score - centre) * factor
    height = height if height == height else 0.0
    return min(max(height, -HIGHEST), HIGHEST)


@loop
def _flood(
    scores: Array,
    scaling: Array,
    starts: Array,
    neighbours: Array,
    threshold: float,
    by_mass: bool,
    heights: Array,
    beyond: Array,
    stack: Array,
    largest: Array,
) -> None:
    """A node's height becomes 0 once it is counted."""
    for row in range(len(scores)):
        for node in range(len(heights)):
            heights[node] = _height(scores[row, node], scaling[0, node], scaling[1, node])
        n_beyond = U(0)
        for node in range(len(heights)):
            beyond[n_beyond] = node
            n_beyond += U(abs(heights[node]) > threshold)
        for seed in beyond[:n_beyond]:
            if not heights[seed]:
                continue
            sign = np.sign(heights[seed])
            mass = sign * heights[seed]
            heights[seed] = 0
            stack[0] = seed
            found = U(1)
            done = U(0)
            while done < found:
                member = stack[done]
                done += U(1)
                for link in range(starts[member], starts[member + Node(1)]):
                    other = neighbours[U(link)]
                    height = heights[other]
                    joins = sign * height > threshold
                    stack[found] = other
                    found += U(joins)
                    mass += sign * height * joins
                    heights[other] = height * (1 - joins)
            side = int(sign < 0)
            largest[side, row] = max(largest[side, row], mass if by_mass else float(found))


@loop
def _pack(scores: Array, scaling: Array, index_mask: int, keys: Array) -> None:
    """A key is a height's bits, with the node's number in place of the last few. So no two are equal."""
    for row in range(len(scores)):
        for node in range(scores.shape[1]):
            height = _height(scores[row, node], scaling[0, node], scaling[1, node])
            keys[row, node] = np.float64(height).view(np.int64) & ~index_mask | node


@step
def _ascend(keys: Any, starts: Any, neighbours: Any, index_mask: int, basins: Any) -> None:
    """Each node's highest neighbour on its own side, or itself at a peak. The other side's keys turn negative."""
    for node in range(len(keys)):
        sign = keys[node] & SIGN
        highest = keys[node] ^ sign
        link = starts[node]
        while link < starts[node + 1]:
            highest = max(highest, keys[neighbours[link]] ^ sign)
            link += Node(1)
        basins[node] = highest & index_mask


@step
def _number_basins(ascending: Any, index_mask: int, basins: Any) -> int:
    """From the top down, so that each node's uphill neighbour has its basin already."""
    count = 0
    for place in range(len(ascending) - 1, -1, -1):
        node = U(ascending[U(place)] & index_mask)
        uphill = basins[node]
        basins[node] = count
        basins[node] = basins[uphill]
        count += uphill == node
    return count


@step
def _find_borders(keys: Any, starts: Any, neighbours: Any, basins: Any, firsts: Any, borders: Any) -> None:
    """Lists for each node the other basins that its higher neighbours lie in."""
    count = Node(0)
    for node in range(len(keys)):
        sign = keys[node] & SIGN
        own = keys[node] ^ sign
        basin = basins[node]
        firsts[node] = count
        link = starts[node]
        while link < starts[node + 1]:
            other = neighbours[link]
            borders[count] = basins[other]
            count += Node((keys[other] ^ sign > own) & (basins[other] != basin))
            link += Node(1)
    firsts[len(keys)] = count


@step
def _root(parents: Any, basin: Any) -> Any:
    root = parents[basin]
    while parents[root] != root:
        root = parents[root]
    parents[basin] = root
    return root


@loop
def _enhance(
    keys: Array,
    ascending: Array,
    starts: Array,
    neighbours: Array,
    index_mask: int,
    extents: Array,
    power: float,
    basins: Array,
    firsts: Array,
    parents: Array,
    sizes: Array,
    sides: Array,
    borders: Array,
    peaks: Array,
    levels: Array,
    largest: Array,
) -> None:
    """A cluster's `peaks` entry is its best node's integral down to its `levels` entry, a height to the `power`."""
    for row in range(len(keys)):
        _ascend(keys[row], starts, neighbours, index_mask, basins)
        n_basins = _number_basins(ascending[row], index_mask, basins)
        _find_borders(keys[row], starts, neighbours, basins, firsts, borders)
        for basin in range(n_basins):
            parents[basin] = basin
            sizes[basin] = 0
            peaks[basin] = 0

        for place in range(keys.shape[1] - 1, -1, -1):
            key = ascending[row, U(place)]
            node = U(key & index_mask)
            height = np.int64(key & MAGNITUDE & ~index_mask).view(np.float64)
            level = height * height * height if power == 3 else height**power
            root = _root(parents, basins[node])
            if sizes[root]:
                peaks[root] += extents[sizes[root]] * (levels[root] - level)
            sizes[root] += Node(1)
            levels[root] = level
            sides[root] = key < 0
            for border in range(firsts[node], firsts[node + U(1)]):
                other = _root(parents, borders[U(border)])
                if other == root:
                    continue
                peak = max(peaks[root], peaks[other] + extents[sizes[other]] * (levels[other] - level))
                if sizes[other] > sizes[root]:
                    root, other = other, root
                parents[other] = root
                sizes[root] += sizes[other]
                peaks[root] = peak
                levels[root] = level

        for basin in range(n_basins):
            if parents[basin] == basin:
                whole = peaks[basin] + extents[sizes[basin]] * levels[basin]
                largest[row, sides[basin]] = max(largest[row, sides[basin]], whole)
