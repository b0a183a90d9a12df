"""Relabellings of single rows within strata, which need no whole permutation.

The row with its stratum's j-th smallest key takes the j-th of that stratum's sorted labels.
With few groups that needs only a selection of the smallest keys, not their order.
"""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from gpuperm.arrangements.enumeration import Assignments, Enumeration
from gpuperm.arrangements.permutations import Permutations
from gpuperm.arrangements.relabellings import MANY_GROUPS, Relabelled, Relabellings
from gpuperm.arrangements.scheme import DECODED_PLACE, RANK, SELECTED_WORD, SORTED_KEY, Cost, Source
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.backends import Backend, bits
from gpuperm.backends.arrays import Array
from gpuperm.backends.plain import MASKED_COLUMNS
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import Subsets
from gpuperm.layouts.layout import log_factorials
from gpuperm.layouts.partition import Partition

GATHERING = 1.5
"""How much more a sort costs, once the values have been gathered in its order too."""


def relabellings(moves: Permutations, labels: np.ndarray) -> Relabellings:
    """The fastest scheme for these group codes, which are by position."""
    if isinstance(moves, Shuffles) and moves.layout.is_flat:
        return Selections(moves, labels)
    return Relabellings(moves, labels)


class Selections(Relabellings):
    """Its arrangements are the distinct assignments of labels, which are far fewer than the permutations."""

    def __init__(self, moves: Shuffles, labels: np.ndarray) -> None:
        super().__init__(moves, labels)
        self.segments = moves.layout.segments
        n_groups = len(self.groups)
        self._cells = self.segments.index_at * n_groups + labels
        self.slots = Partition(np.sort(self._cells) - self.segments.index_at * n_groups)
        self.wanted: list[np.ndarray] = []
        """If selection is the cheaper way: for each g, how many rows of each stratum go to groups 0 to g."""
        selection = SELECTED_WORD * (int(self.segments.words.sum()) * (n_groups - 1))
        if selection.nanoseconds < GATHERING * SORTED_KEY.nanoseconds * len(labels):
            counts = np.bincount(self._cells, minlength=len(self.segments) * n_groups).reshape(-1, n_groups)
            self.wanted = list(counts.cumsum(axis=1).T[:-1].copy())
            self.cost = selection

    def batch(self, backend: Backend, source: Source) -> Relabelled:
        if isinstance(source, Enumeration | None):
            return Assigned(self, backend, source)
        return (Selected if self.wanted and isinstance(source, Stream) else Relabelled)(self, backend, source)

    @property
    def enumeration_cost(self) -> Cost:
        return RANK + DECODED_PLACE * self.layout.size

    def log_count(self) -> float:
        repeats = self.groups.sizes if self.layout.is_free else np.unique(self._cells, return_counts=True)[1]
        return self.moves.log_count() - log_factorials(repeats)

    def count(self) -> int:
        cells = np.bincount(self._cells, minlength=len(self.segments) * len(self.groups))
        by_stratum = cells.reshape(len(self.segments), -1)
        return math.prod(map(math.comb, by_stratum.cumsum(axis=1).ravel().tolist(), cells.tolist()))

    @cached_property
    def assignments(self) -> Assignments:
        return Assignments(self.segments, self.labels)


class Selected(Relabelled):
    """Random relabellings, as bit masks."""

    scheme: Selections
    source: Stream
    _masks: list[Array] | None = None

    def masks(self) -> list[Array]:
        """For each g but the last, the rows in groups 0 to g."""
        if self._masks is None:
            self._masks = [self.backend.select(self.source, self.scheme.segments, own) for own in self.scheme.wanted]
        return self._masks

    def first_group(self) -> Array:
        return self.masks()[0]

    def subsets(self, values: Array) -> Subsets | None:
        return Subsets(self.source, int(self.scheme.wanted[0][0]), values) if self.scheme.layout.is_free else None

    def _relabel(self) -> Array:
        return len(self.masks()) - sum(bits.unpack(mask, self.scheme.layout.size) for mask in self.masks())

    def leading_sums(self, values: Array) -> Array:
        if values.shape[1] > MASKED_COLUMNS:
            return super().leading_sums(values)
        masks = self.masks()
        return _masked_sums(self.backend, [masks[0], *(later ^ earlier for earlier, later in pairwise(masks))], values)


class Assigned(Relabelled):
    """Labels that are known outright: those observed, or enumerated ones."""

    scheme: Selections
    source: Enumeration | None

    def _relabel(self) -> Array:
        if self.source is None:
            return self.backend.constant(self.scheme.labels)[None]
        return self.scheme.assignments.decode(self.backend, self.source)

    def rows_by_group(self) -> Array:
        xp = self.backend.xp
        size = self.scheme.layout.size
        return xp.sort(self.labels().astype(np.int64) * size + xp.arange(size), axis=1) % size

    def leading_sums(self, values: Array) -> Array:
        n_groups = len(self.scheme.groups)
        if n_groups > MANY_GROUPS:
            return self._gathered_sums(values)
        if values.shape[1] > MASKED_COLUMNS or self.backend.xp is np:
            return self.indicator_sums(values)
        # Masks spare a GPU the loading of cuBLAS.
        return _masked_sums(self.backend, [bits.pack(self.labels() == g) for g in range(n_groups - 1)], values)


def _masked_sums(backend: Backend, masks: list[Array], values: Array) -> Array:
    sums = [backend.masked_sums(mask, backend.constant(values)) for mask in masks]
    return sums[0][None] if len(sums) == 1 else backend.xp.stack(sums)
