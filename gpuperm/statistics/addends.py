"""Columns whose sums keep their digits when one group's is found by subtracting the other's from the total."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, beside, column_maxima, module_of, to_host
from gpuperm.statistics.ties import EPSILON

CANCELLED = 1e-6
"""Only a sum below this share of its column's smallest value can be taken for a zero."""


@dataclass(frozen=True)
class Addends:
    """Each column is cut into parts. All but the last lie on grids so coarse that any sum of them is exact.

    The last adds up to less than the smallest value, so no outlier can swamp the others.
    """

    residue: np.ndarray

    @classmethod
    def of(cls, values: Array) -> tuple["Addends", Array]:
        """For (rows, columns) values: how to put sums together again, and the parts side by side."""
        xp = module_of(values)
        sizes = abs(values)
        smallest = -column_maxima(xp.where(sizes > 0, -sizes, -np.inf))
        parts = []
        rest = values
        while ((largest := column_maxima(abs(rest))) > smallest / len(values)).any():
            exponents = np.frexp(largest)[1] + len(values).bit_length() - 51
            step = beside(values, np.ldexp(1.0, exponents.clip(min=-1074)))
            parts.append(xp.rint(rest / step) * step)
            rest = rest - parts[-1]
        if largest.any() or not parts:
            parts.append(rest)
        residue = np.minimum(to_host(residue_of(values)), CANCELLED * smallest)
        return cls(residue), xp.hstack(parts)

    def joined(self, backend: Backend, sums: Array) -> Array:
        """From the parts' sums, along the last axis, to the columns'."""
        width = len(self.residue)
        parts = (sums[..., first : first + width] for first in range(0, sums.shape[-1], width))
        return cleared(reduce(operator.add, parts), backend.constant(self.residue))


def residue_of(values: Array) -> Array:
    """For each of (rows, columns) values, the most that rounding can leave of a sum that should be zero."""
    xp = module_of(values)
    total = abs(values).sum(axis=0)
    is_exact = (abs(values - xp.rint(values)).max(axis=0) == 0) & (total < 2**52)
    return xp.where(is_exact, 0, total * (EPSILON * (8 + len(values) ** 0.5)))


def cleared(sums: Array, residue: Array) -> Array:
    """A zero must be exact, or 0 / 0 would be a number and the root of 0 might not be."""
    return module_of(sums).where(abs(sums) > residue, sums, 0)
