"""Which outcomes are neighbours: a lattice, a mask on one, or the user's own graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import scipy

from gpuperm.backends.arrays import to_host
from gpuperm.backends.maps import Graph
from gpuperm.inputs import checks, containers, graphs
from gpuperm.inputs.matching import places_of
from gpuperm.limits import MAX_LINKS, require_at_most, require_memory

BUILT_LINK = 64
"""Bytes for each link while a graph is built."""


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The user's description of a graph. It becomes one once the outcomes' shape is known."""

    adjacency: Any
    mask: np.ndarray | None
    connectivity: int
    nodes: Any = None
    """Their names, if the adjacency came with any."""

    @classmethod
    def of(cls, neighbours: Any, mask: Any, connectivity: Any) -> "Neighbourhood":
        adjacency, nodes = (None, None) if neighbours is None else _read_graph(neighbours)
        cells = None if mask is None else _read_mask(mask)
        return cls(adjacency, cells, checks.whole(connectivity, "connectivity"), nodes)

    def in_order_of(self, names: Sequence[Any] | None) -> "Neighbourhood":
        """Named nodes are matched to the outcomes' names, or failing those to their numbers."""
        if self.nodes is None:
            return self
        wanted = names if names is not None and len(names) == len(self.nodes) else range(len(self.nodes))
        places = places_of(wanted, self.nodes, "the outcomes and the nodes of neighbours")
        return self if places is None else replace(self, adjacency=self.adjacency[places][:, places], nodes=None)

    def graph(self, shape: tuple[int, ...]) -> Graph:
        if not shape:
            raise ValueError("clusters and TFCE need many outcomes, as (rows, ...), but there is only one")
        if self.mask is not None and shape[-1] != self.mask.sum():
            advice = " Pass the data as values[:, mask]." * (shape == self.mask.shape)
            raise ValueError(
                f"mask has {self.mask.sum():,} true cells, but the outcomes have shape {shape}. "
                f"Their last axis must be those cells, in C order.{advice}"
            )
        cells = np.ones(shape, dtype=bool)
        if self.mask is not None:
            cells = np.broadcast_to(self.mask, (*shape[:-1], *self.mask.shape))
        if self.connectivity > max(cells.ndim, 3):
            raise ValueError(
                f"connectivity is {self.connectivity}, but it counts axes, not the number of neighbours. "
                "In a volume, 1 gives 6 neighbours, 2 gives 18 and 3 gives 26."
            )
        if self.adjacency is None:
            return Graph.of(_lattice(cells, self.connectivity))
        if self.adjacency.shape[0] in (math.prod(shape), shape[-1]):
            return Graph.of(self._with_own_graph(shape))
        if self.mask is not None and self.adjacency.shape[0] in (cells.size, cells.shape[-1]):
            inside = np.flatnonzero(cells)
            return Graph.of(self._with_own_graph(cells.shape)[inside][:, inside])
        raise ValueError(
            f"neighbours has {self.adjacency.shape[0]:,} nodes, but the outcomes have shape {shape}. "
            "It must have a node for each outcome, or for each place along their last axis."
            + " Move the axis that it describes to the end."
            * (self.adjacency.shape[0] in shape)
        )

    def _with_own_graph(self, shape: tuple[int, ...]) -> Any:
        """A graph of the last axis is repeated at each place along the others, which form a lattice."""
        size = self.adjacency.shape[0]
        if size == math.prod(shape):
            return self.adjacency
        leading = _lattice(np.ones(shape[:-1], dtype=bool), self.connectivity)
        _require_room(leading.nnz * size + leading.shape[0] * self.adjacency.nnz)
        return scipy.sparse.kronsum(self.adjacency, leading, format="csr")


def _read_graph(neighbours: Any) -> tuple[Any, Any]:
    if isinstance(neighbours, tuple) and neighbours and scipy.sparse.issparse(neighbours[0]):
        raise TypeError(
            "neighbours must be the adjacency alone. MNE returns it with the names, so take its first part."
        )
    if hasattr(neighbours, "adj"):
        return graphs.from_networkx(neighbours, None, labelled=False)[0], list(neighbours)
    adjacency, nodes = graphs.from_matrix(neighbours, "neighbours")
    return adjacency, nodes.ids if nodes.index is None else nodes.index


def _read_mask(mask: Any) -> np.ndarray:
    if hasattr(mask, "get_fdata"):
        raise TypeError("mask must be an array, not an image. Pass mask.get_fdata() > 0.")
    values = to_host(containers.real_array(mask, "mask"))
    if not values.ndim or not ((values == 0) | (values == 1)).all():
        raise ValueError("mask must be an array of True and False, or of 1 and 0")
    return values == 1


def _lattice(cells: np.ndarray, connectivity: int) -> Any:
    """The links between true cells that differ by one step along at most so many axes."""
    cells = np.atleast_1d(cells.squeeze())
    size = int(cells.sum())
    steps = [
        step
        for step in product((0, 1, -1), repeat=cells.ndim)
        if step > (0,) * cells.ndim and np.count_nonzero(step) <= connectivity
    ]
    _require_room(size * len(steps))
    numbers = np.full(np.add(cells.shape, 2), -1, dtype=np.int32)
    numbers[(slice(1, -1),) * cells.ndim][cells] = np.arange(size)
    places = np.flatnonzero(numbers >= 0)
    offsets = np.dot(steps, numbers.strides) // numbers.itemsize
    others = np.stack([numbers.take(places + offset) for offset in offsets], axis=1)
    exists = others >= 0
    starts = np.r_[0, exists.sum(axis=1).cumsum()]
    return scipy.sparse.csr_array((np.ones(starts[-1]), others[exists], starts), (size, size))


def _require_room(n_links: int) -> None:
    require_at_most(n_links, MAX_LINKS, "the number of links between neighbours")
    require_memory(BUILT_LINK * n_links, "the graph of neighbours")
