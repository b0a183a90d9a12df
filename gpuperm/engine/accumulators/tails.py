"""The number of scores in each tail, and their mean and spread."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.engine.accumulators.accumulator import Accumulator, Scores


class TailTotals(NamedTuple):
    """For each outcome. Float64 counts exactly up to 2**53, far past the limit on resamples."""

    lower: np.ndarray
    upper: np.ndarray
    sum: np.ndarray
    """About the origin, as the squares are."""
    squares: np.ndarray

    def moments(self, count: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of so many scores, about the origin, and their standard deviation."""
        mean = self.sum / count
        with np.errstate(all="ignore"):
            return mean, np.sqrt(np.maximum(self.squares / count - mean**2, 0))


@dataclass(frozen=True, eq=False)
class TailCounts(Accumulator[Array]):
    """Counts the scores at most `lower` and at least `upper`. NaN counts as both."""

    limits: np.ndarray
    """Three rows, with an entry for each outcome: `lower`, `upper` and the origin of the moments."""

    @classmethod
    def of(cls, lower: np.ndarray, upper: np.ndarray, origin: np.ndarray) -> "TailCounts":
        return cls(np.array([lower, upper, origin]))

    def add(self, so_far: Array | None, scores: Scores) -> Array:
        return self.added(so_far, scores, scores.backend.tally(scores.unfinished, scores.own(self.limits)).totals)

    def added(self, so_far: Array | None, scores: Scores, totals: Array) -> Array:
        """With these totals of the scores."""
        if so_far is None:
            so_far = scores.backend.xp.zeros((len(TailTotals._fields), self.limits.shape[1]))
        so_far[:, scores.columns] += totals
        return so_far

    def merge(self, earlier: Array, later: Array) -> Array:
        return earlier + later

    def finish(self, state: Array) -> TailTotals:
        return TailTotals(*state)
