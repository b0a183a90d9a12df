"""NumPy's default quantile, which interpolates between two neighbouring values."""

import math
from dataclasses import dataclass

from gpuperm.backends.arrays import Array, module_of


@dataclass(frozen=True)
class Quantile:
    """Made by `quantile`."""

    q: float

    @property
    def name(self) -> str:
        return "median" if self.q == 0.5 else f"{self.q:g} quantile"

    def places(self, size: int) -> tuple[tuple[int, int], float]:
        """Among so many values: the ranks of the two, from 0, and the upper one's weight."""
        place = self.q * (size - 1)
        return (math.floor(place), math.ceil(place)), place % 1

    def of(self, values: Array, axis: int = 0) -> Array:
        xp = module_of(values)
        ascending = xp.moveaxis(xp.sort(values.astype(float, copy=False), axis=axis), axis, 0)
        (low, high), weight = self.places(len(ascending))
        return xp.where(xp.isnan(ascending[-1]), ascending[-1], between(ascending[low], ascending[high], weight))

    def of_counted(self, ascending: Array, running: Array) -> Array:
        """(resamples, columns), of (columns, rows) values that each count any number of times.

        `running` is [resample, column, row]: the count of the values up to each.
        """
        xp = module_of(running)
        places = self.q * (running[:, :, -1:] - 1)
        ranks = ((running <= rank(places).astype(running.dtype)).sum(axis=2) for rank in (xp.floor, xp.ceil))
        low, high = (ascending[xp.arange(len(ascending)), own] for own in ranks)
        return between(low, high, places[:, :, 0] % 1)


MEDIAN = Quantile(0.5)


def between(low: Array, high: Array, weight: Array) -> Array:
    """Exactly the value itself where the two are equal."""
    return module_of(low).where(low == high, low, low * (1 - weight) + high * weight)
