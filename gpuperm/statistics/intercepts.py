"""A linear model's intercepts. They are fitted by centring, so that many cost no more than one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, beside
from gpuperm.layouts.partition import Partition


@dataclass(frozen=True, eq=False)
class Intercepts:
    """One for each set of rows. With weights, the model is that of the rows times their weights' roots."""

    sets: Partition
    weights: np.ndarray | None = None
    """They average 1."""
    are_disturbed: bool = False
    """Whether a resample of centred values is no longer centred, so that they must be fitted again."""

    def __len__(self) -> int:
        return len(self.sets)

    @cached_property
    def roots(self) -> np.ndarray:
        return np.ones(len(self.sets.codes)) if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def totals(self) -> np.ndarray:
        """Each set's weight."""
        return np.bincount(self.sets.codes, self.weights)

    @cached_property
    def entries(self) -> np.ndarray:
        """Each row's entry in the unit vector of its own intercept."""
        return self.roots / np.sqrt(self.totals)[self.sets.codes]

    def directions(self) -> np.ndarray:
        """(intercepts, rows): those unit vectors."""
        return (self.sets.codes == np.arange(len(self))[:, None]) * self.entries

    def centre(self, values: Array) -> Array:
        """(rows, columns) values less their sets' means, and then weighted."""
        centred = self.sets.centre(values)
        if self.weights is None:
            return centred
        entries = beside(values, self.entries[:, None])
        centred *= beside(values, self.roots[:, None])
        return centred - entries * self.sets.sums(entries * centred)[beside(values, self.sets.codes)]

    def coefficients(self, backend: Backend, rows: Array) -> Array:
        """(resamples, intercepts): along the unit vectors, of (resamples, rows) values that are weighted already."""
        return self.sets.sums_along(backend, rows * backend.constant(self.entries))

    def fitted(self, backend: Backend, rows: Array) -> Array:
        by_row = self.coefficients(backend, rows).take(backend.constant(self.sets.codes), axis=1)
        return by_row * backend.constant(self.entries)


class NoIntercept(Intercepts):
    """For a model whose intercept is the very thing tested."""

    def __len__(self) -> int:
        return 0

    @cached_property
    def entries(self) -> np.ndarray:
        return np.zeros(len(self.sets.codes))

    def centre(self, values: Array) -> Array:
        return values
