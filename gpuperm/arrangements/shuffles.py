"""Permutations by sorting random keys, as strata and trees of blocks make them."""

from functools import cached_property
from typing import final

from gpuperm.arrangements.enumeration import Assignments, Enumeration
from gpuperm.arrangements.permutations import Permutations, Permuted
from gpuperm.arrangements.scheme import SORTED_KEY, Cost, Source
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.backends.stream import Stream
from gpuperm.layouts.layout import SortLayout

LEVEL = Cost(1, 8, more_on_gpu=8)
"""Of moving a position with its block, at one level of a tree."""


@final  # its fast paths go round `permutations`
class Shuffles(Permutations):
    """Every permutation that a sort layout allows."""

    layout: SortLayout

    def __init__(self, layout: SortLayout) -> None:
        super().__init__(layout)
        levels = 0 if layout.unit_at is None else len(layout.unit_at) + 1
        self.cost = SORTED_KEY * layout.segments.total + LEVEL * (levels * layout.size)

    @classmethod
    def free(cls, size: int) -> "Shuffles":
        return cls(SortLayout.free(size))

    def permutations(self, backend: Backend, source: Stream | Enumeration) -> Array:
        segments = self.layout.segments
        if isinstance(source, Stream):
            return self.layout.arrange(backend, backend.argsort(source, segments))
        within_segment = self._assignments.decode(backend, source)
        return self.layout.arrange(backend, within_segment + backend.constant(segments.start_at))

    def batch(self, backend: Backend, source: Source) -> Permuted:
        is_one_sort = self.layout.is_flat and isinstance(source, Stream)
        return (Sorted if is_one_sort else Permuted)(self, backend, source)

    def log_count(self) -> float:
        return self.layout.log_count()

    def count(self) -> int:
        return self.layout.count()

    @cached_property
    def _assignments(self) -> Assignments:
        segments = self.layout.segments
        return Assignments(segments, segments.place_at)


class Sorted(Permuted):
    """Permutations that are one segmented sort, so that a back end can sum as it sorts."""

    scheme: Shuffles
    source: Stream

    def _few_sums(self, weights: Array, values: Array) -> Array:
        if self._permutations is not None:
            return super()._few_sums(weights, values)
        return self.backend.sorted_sums(self.source, self.scheme.layout.segments, weights, values)
