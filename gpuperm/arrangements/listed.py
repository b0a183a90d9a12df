"""Permutations that were drawn elsewhere. Resample b is row b of their list."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from gpuperm.arrangements.enumeration import Enumeration
from gpuperm.arrangements.permutations import Permutations
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.backends.stream import Stream
from gpuperm.layouts.layout import Layout
from gpuperm.layouts.partition import Partition


@dataclass(frozen=True, eq=False)
class ListedLayout(Layout):
    """Its orbits are the rows that the list connects, such as the two hemispheres of a spun brain."""

    matrix: np.ndarray

    @cached_property
    def orbits(self) -> Partition:
        codes = np.arange(self.size)
        for permutation in self.matrix:
            if (codes[permutation] != codes).any():
                links = scipy.sparse.coo_array((np.ones(self.size), (codes, codes[permutation])), (self.size,) * 2)
                codes = scipy.sparse.csgraph.connected_components(links, directed=False)[1][codes]
        return Partition.by(codes)


class Listed(Permutations):
    """The seed plays no part."""

    def __init__(self, matrix: np.ndarray) -> None:
        super().__init__(ListedLayout(np.arange(matrix.shape[1]), matrix))
        self.matrix = matrix
        self.cost = Cost(1, 16) * self.layout.size

    def permutations(self, backend: Backend, source: Stream | Enumeration) -> Array:
        if source.first + source.count > len(self.matrix):
            raise ValueError(f"design has only {len(self.matrix):,} permutations")
        return backend.constant(self.matrix)[source.first : source.first + source.count]
