"""Sign flips. A unit (a row, or a cluster of rows) flips when the first bit of its key is set."""

import math
from collections.abc import Sequence

import numpy as np

from gpuperm.arrangements.enumeration import Enumeration
from gpuperm.arrangements.permutations import Weighting
from gpuperm.arrangements.scheme import Borrowed, Cost, Scheme, Source
from gpuperm.backends import Backend, bits
from gpuperm.backends.arrays import Array, beside, ceil_div, module_of
from gpuperm.backends.plain import FEW_COLUMNS, MASKED_COLUMNS
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import Subsets
from gpuperm.layouts.partition import Partition


class Flips(Scheme):
    """Every unit's sign is flipped or not, independently of the others."""

    def __init__(self, units: Partition) -> None:
        self.units = units
        self.cost = Cost(2, 24) * ceil_div(len(units), 64)

    def batch(self, backend: Backend, source: Source) -> "Flipped":
        return Flipped(self, backend, source)

    def log_count(self) -> float:
        return len(self.units) * math.log(2)

    def count(self) -> int:
        return 1 << len(self.units)

    @property
    def by_row(self) -> bool:
        return len(self.units) == len(self.units.codes)

    def by_unit(self, values: Array) -> Array:
        return values if self.by_row else self.units.sums(values)


class Flipped:
    """A batch of sign flips, as bit masks."""

    def __init__(self, scheme: Flips, backend: Backend, source: Source) -> None:
        self.scheme = scheme
        self.backend = backend
        self._size = len(scheme.units)
        self._signs = None
        self._signed_weights: dict[int, tuple[np.ndarray, Array]] = {}
        self.source = source
        self._masks: Array = None

    def masks(self) -> Array:
        """Of the units that flip."""
        if self._masks is None:
            self._masks = self._flip()
        return self._masks

    def _flip(self) -> Array:
        if self.source is None:
            return self.backend.xp.zeros((ceil_div(self._size, 64), 1), dtype=np.uint64)
        if isinstance(self.source, Enumeration):
            return self.source.ranks(self.backend.xp).view(np.uint64)[None]
        if isinstance(self.source, Borrowed):
            return bits.pack(self.source.values)
        return self.backend.leading_bits(self.source, self._size)

    def subsets(self, values: Array) -> Subsets | None:
        """`signed_sums` as a recipe, if it has one."""
        return Subsets(self.source, None, values, -2, adds_total=True) if isinstance(self.source, Stream) else None

    def units_flipped(self) -> Array:
        """(resamples, units)."""
        return bits.unpack(self.masks(), self._size).view(bool)

    def flipped(self) -> Array:
        """(resamples, rows): whether each row is flipped."""
        units = self.units_flipped()
        return units if self.scheme.by_row else units.take(self.backend.constant(self.scheme.units.codes), axis=1)

    def row_masks(self) -> Array:
        return self.masks() if self.scheme.by_row else bits.pack(self.flipped())

    def signed_sums(self, values: Array) -> Array:
        """(resamples, columns), of (units, columns) values."""
        backend = self.backend
        values = self.backend.constant(values)
        if values.shape[1] <= MASKED_COLUMNS:
            changes, totals = backend.once(_changes_and_totals, values)
            sums = backend.masked_sums(self.masks(), changes)
            sums += totals
            return sums
        if self._signs is None:
            self._signs = (1 - 2 * bits.unpack(self.masks(), self._size).view(np.int8)).astype(backend.whole_dtype)
        return backend.whole_product(self._signs, values)

    def rearranged(self, values: Array) -> Array:
        """(columns * resamples, rows): each of (columns, rows) values, with each resample's signs."""
        signs = 1 - 2 * self.flipped().view(np.int8)
        return (self.backend.constant(values)[:, None] * signs).reshape(-1, values.shape[1])

    def weighted_sums(self, weightings: Sequence[Weighting]) -> Array:
        """[k, resample, column]: the sum over j of ``weights[k, j] * sign[j] * values[j, column]``."""
        ((weights, values),) = weightings
        n_terms, size = weights.shape
        width = values.shape[1]
        if width > MASKED_COLUMNS and n_terms * self._size > FEW_COLUMNS * size:  # too many products to keep
            if id(weights) not in self._signed_weights:
                self._signed_weights[id(weights)] = (weights, self.rearranged(weights))  # held, for the id's sake
            return self._signed_weights[id(weights)][1].dot(self.backend.constant(values)).reshape(n_terms, -1, width)
        products = self.backend.once(_products_by_unit, self.scheme, weights, values)
        return self.signed_sums(products).reshape(-1, n_terms, width).swapaxes(0, 1)


def _products_by_unit(scheme: Flips, weights: np.ndarray, values: Array) -> Array:
    return module_of(values).hstack([scheme.by_unit(beside(values, row[:, None]) * values) for row in weights])


def _changes_and_totals(values: Array) -> tuple[Array, Array]:
    return -2 * values, values.sum(axis=0)
