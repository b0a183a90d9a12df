"""Reassignments of group labels, under any scheme of permutations."""

from collections.abc import Sequence

import numpy as np

from gpuperm.arrangements.permutations import Permutations, Permuted, Weighting
from gpuperm.arrangements.scheme import Borrowed, Cost, Scheme, Source, product_cost
from gpuperm.backends import Backend, bits
from gpuperm.backends.arrays import Array
from gpuperm.backends.plain import FEW_COLUMNS
from gpuperm.backends.unfinished import Subsets
from gpuperm.layouts.partition import Partition

MANY_GROUPS = 24
"""Beyond this, summing gathered rows beats a product with one indicator per group."""


class Relabellings(Scheme):
    """Each row takes the label of the position that a permutation moves it to."""

    def __init__(self, moves: Permutations, labels: np.ndarray) -> None:
        """`labels` are group codes, by position."""
        self.moves = moves
        self.layout = moves.layout
        self.groups = Partition(labels)
        self.labels = labels.astype(np.min_scalar_type(len(self.groups)))
        self.slots = self.groups
        """The groups of the positions that a permutation fills."""
        self.cost = moves.cost

    def batch(self, backend: Backend, source: Source) -> "Relabelled":
        return Relabelled(self, backend, source)

    def log_count(self) -> float:
        return self.moves.log_count()

    def count(self) -> int:
        return self.moves.count()

    def sums_cost(self, columns: int) -> Cost:
        """Of every group's sum of so many columns."""
        if len(self.groups) > MANY_GROUPS:
            return Cost(2, 16) * (self.layout.size * columns)
        return product_cost(self.layout.size, columns, len(self.groups) - 1)


class Relabelled:
    """A batch of relabellings, and the reductions that follow from its permutations."""

    def __init__(self, scheme: Relabellings, backend: Backend, source: Source) -> None:
        self.scheme = scheme
        self.backend = backend
        self.source = source
        self._permuted = scheme.moves.batch(backend, source)
        self._labels: Array = None
        self._indicators: Array = None
        self._equivalent: Permuted | None = None

    def labels(self) -> Array:
        """(resamples, positions): each row's new group."""
        if self._labels is None:
            self._labels = self._relabel()
        return self._labels

    def _relabel(self) -> Array:
        slots = self.backend.constant(self.scheme.slots.codes).astype(self.scheme.labels.dtype)
        return slots.take(self._permuted.inverse())

    def first_group(self) -> Array:
        """Masks of the rows that are given the first label."""
        return bits.pack(self.labels() == 0)

    def subsets(self, values: Array) -> Subsets | None:
        """The first group's sums as a recipe, if they have one."""
        return None

    def rows_by_group(self) -> Array:
        """(resamples, positions): the rows of group 0, then those of group 1, and so on."""
        permutations = self._permuted.permutations()
        if self.scheme.layout.is_free:
            return permutations
        return permutations.take(self.backend.constant(self.scheme.slots.order), axis=1)

    def permutations(self) -> Array:
        """(resamples, positions): permutations that bring each row to a position that has its new label now."""
        return self._as_permuted().permutations()

    def inverse(self) -> Array:
        return self._as_permuted().inverse()

    def rearranged(self, values: Array) -> Array:
        return self._as_permuted().rearranged(values)

    def weighted_sums(self, weightings: Sequence[Weighting]) -> Array:
        """As for permutations. The weights may depend only on a position's label and stratum."""
        return self._as_permuted().weighted_sums(weightings)

    def _as_permuted(self) -> Permuted:
        if self.scheme.slots is self.scheme.groups or self.source is None:
            return self._permuted
        if self._equivalent is None:
            places = self.backend.constant(self.scheme.groups.places)
            self._equivalent = self.scheme.moves.batch(
                self.backend, Borrowed(self.rows_by_group().take(places, axis=1))
            )
        return self._equivalent

    def leading_sums(self, values: Array) -> Array:
        """[group, resample, column]: sums over each group but the last."""
        n_leading = len(self.scheme.groups) - 1
        if n_leading * values.shape[1] <= FEW_COLUMNS:
            terms = self.backend.once(_slot_terms, self.backend, self.scheme.slots, values)
            sums = self.backend.moved_sums(self._permuted.permutations(), *terms)
            return sums.reshape(n_leading, values.shape[1], -1).swapaxes(1, 2)
        if len(self.scheme.groups) > MANY_GROUPS or values.shape[1] <= FEW_COLUMNS:
            return self._gathered_sums(values)
        return self.indicator_sums(values)

    def group_sums(self, values: Array, totals: Array) -> Array:
        """[group, resample, column], given each column's total."""
        leading = self.leading_sums(values)
        last = self.backend.constant(totals) - leading.sum(axis=0, keepdims=True)
        return self.backend.xp.concatenate([leading, last])

    def _gathered_sums(self, values: Array) -> Array:
        constant = self.backend.constant
        starts = constant(self.scheme.groups.segments.bounds)[:-1]
        gathered = constant(values).take(self.rows_by_group(), axis=0)
        return self.backend.xp.add.reduceat(gathered, starts, axis=1).swapaxes(0, 1)[:-1]

    def indicator_sums(self, values: Array) -> Array:
        """`leading_sums` as one matrix product, which needs no room for each resample's copy of the values."""
        n_leading = len(self.scheme.groups) - 1
        if self._indicators is None:
            leading = self.backend.xp.arange(n_leading, dtype=self.scheme.labels.dtype)[:, None, None]
            self._indicators = (self.labels() == leading).astype(self.backend.whole_dtype).reshape(-1, len(values))
        sums = self.backend.whole_product(self._indicators, self.backend.constant(values))
        return sums.reshape(n_leading, -1, values.shape[1])


def _slot_terms(backend: Backend, slots: Partition, values: Array) -> tuple[Array, Array]:
    """For each group but the last, and each column: the group's indicator, and the column."""
    indicators = slots.codes == np.arange(len(slots) - 1).repeat(values.shape[1])[:, None]
    return backend.adopt(indicators.astype(float)), backend.xp.tile(backend.adopt(values).T, (len(slots) - 1, 1))
