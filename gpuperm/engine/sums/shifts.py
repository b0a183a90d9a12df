"""The distribution of a sum of whole numbers, by the shift algorithm (Streitberg and Roehmel 1986).

Chances are only ever multiplied and added, so the far tails keep their digits. An FFT would lose all below 1e-16.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import scipy

from gpuperm.arrangements.scheme import Cost
from gpuperm.engine.sums.subsets import Stratum

ADDITION = 0.4
CALL = 1500
"""Nanoseconds for each entry of a shifted row, and for each such row."""

RESCALED_BELOW = 1e-20


def distribution(strata: list[Stratum]) -> np.ndarray:
    """The chance of each sum from 0 up."""
    return reduce(np.convolve, map(_of_stratum, strata), np.ones(1))


def cost(strata: list[Stratum]) -> Cost:
    total = Cost(0, 0)
    length = 1
    for stratum in strata:
        values, counts = np.unique(stratum.values, return_counts=True)
        if stratum.chosen is None:
            tops = (values * counts.astype(float)).cumsum()
            own = Cost(((counts + 2) * (CALL + ADDITION * (tops - values * counts) / 2)).sum(), 16 * tops[-1])
        else:
            own = _Subsets(stratum).cost()
        width = float(np.sort(stratum.values)[::-1][: stratum.chosen].sum()) + 1
        total += own + Cost(ADDITION * length * width, 24 * width)
        length += int(width)
    return total


def _of_stratum(stratum: Stratum) -> np.ndarray:
    return _with_any_subset(stratum.values) if stratum.chosen is None else _Subsets(stratum).distribution()


def _with_any_subset(whole: np.ndarray) -> np.ndarray:
    """The chances are symmetric after every value, so only their lower half is worked out."""
    values, counts = np.unique(whole[whole > 0], return_counts=True)
    chances = np.zeros(whole.sum() + 1)
    chances[0] = 1
    top = 0
    for value, count, (own, fewest, weights) in zip(values.tolist(), counts.tolist(), _steps(counts, 0.5), strict=True):
        half = (top + value * count) // 2 + 1
        _mirror(chances, top, min(half, top + 1))
        before = chances[: min(half, top + 1)].copy()
        if own != 1:
            chances[:half] *= own
        for start, weight in zip(range(fewest * value, half, value), weights, strict=False):
            scipy.linalg.blas.daxpy(before, chances, min(len(before), half - start), weight, offy=start)
        top += value * count
    _mirror(chances, top, top + 1)
    return np.asarray(chances / chances.sum())


def _mirror(chances: np.ndarray, top: int, stop: int) -> None:
    """Fills in the chances of sums from above half of `top` up to `stop`."""
    chances[top // 2 + 1 : stop] = chances[top - stop + 1 : top - top // 2][::-1]


class _Subsets:
    """Takes in the values from the least up, with all copies of one at once.

    Each value joins by chance, apart from the others. Given their number, all subsets are then equally likely.
    Row j has the chances that j have joined, by their sum, counted from the least that j can sum to.
    """

    def __init__(self, stratum: Stratum) -> None:
        assert stratum.chosen is not None
        self.size = len(stratum.values)
        self.is_complement = 2 * stratum.chosen > self.size
        self.chosen = min(stratum.chosen, self.size - stratum.chosen)
        self.values, self.counts = np.unique(stratum.values, return_counts=True)
        self.least = np.r_[0, np.sort(stratum.values).cumsum()]
        seen = self.counts.cumsum()
        self.before = seen - self.counts
        """The number of values below each."""
        self.first_rows = np.maximum(self.chosen - (self.size - seen), 0)
        self.last_rows = np.minimum(self.chosen, seen)
        """The rows that still matter once each value is in."""
        rows = np.arange(self.chosen + 1)
        last_seen = seen[np.searchsorted(self.first_rows, rows, side="right").clip(min=1) - 1]
        self.room = self._widths(np.maximum(last_seen, rows), rows)

    def _widths(self, seen: int | np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.least[seen] - self.least[seen - rows] - self.least[rows] + 1)

    def cost(self) -> Cost:
        """From a few rows, spread over those that matter for each value."""
        n_rows = self.last_rows - self.first_rows + 1
        rows = self.first_rows + (np.arange(1, 16, 2)[:, None] * n_rows) // 16
        last_sources = np.minimum(rows, self.before)
        n_sources = np.minimum(rows - 1, self.before) - np.maximum(rows - self.counts, 0) + 1
        each = n_sources * (CALL + ADDITION * self._widths(self.before, last_sources * 3 // 4))
        return Cost(each.mean(axis=0) @ n_rows, 8 * self.room.sum(dtype=float))

    def distribution(self) -> np.ndarray:
        chances = [np.zeros(width) for width in self.room.tolist()]
        chances[0][0] = 1
        least = self.least.tolist()
        add = scipy.linalg.blas.daxpy
        stages = np.c_[self.values, self.before, self.first_rows, self.last_rows].tolist()
        steps = _steps(self.counts, self.chosen / self.size)
        for (value, before, first, last), (own, fewest, weights) in zip(stages, steps, strict=True):
            most = fewest + len(weights) - 1
            for row in range(last, first - 1, -1):  # downwards, so that its sources are still as they were
                if own != 1:
                    chances[row] *= own
                for copies in range(max(row - before, fewest), min(row, most) + 1):
                    source = row - copies
                    width = least[before] - least[before - source] - least[source] + 1
                    start = least[source] + copies * value - least[row]
                    add(chances[source], chances[row], width, weights[copies - fewest], offy=start)

        found = chances[-1] / chances[-1].sum()
        lowest = least[self.chosen]
        if self.is_complement:
            return np.r_[np.zeros(least[-1] - lowest - len(found) + 1), found[::-1]]
        return np.r_[np.zeros(lowest), found]


class _Step(NamedTuple):
    """How the copies of one value change the chances so far."""

    own: float
    """Multiplies them, for the case that no copy joins."""
    fewest: int
    weights: list[float]
    """Of their shifts, by the `fewest` copies and by each number above that."""


def _steps(counts: np.ndarray, share: float) -> Iterator[_Step]:
    """Chances are held over a common scale, so that `own` is 1, and spares a pass over them, until they grow large."""
    scale = 1.0
    for count in counts.tolist():
        none, fewest, chances = _binomial(count, share)
        if scale * none >= RESCALED_BELOW:
            yield _Step(1, fewest, [chance / none for chance in chances])
            scale *= none
        elif count == 1:
            yield _Step(scale * none, fewest, [scale * chance for chance in chances])
            scale = 1.0
        else:  # the scale stays, since it could make the least of many copies' chances underflow
            yield _Step(none, fewest, chances)


@lru_cache(16)
def _binomial(count: int, share: float) -> _Step:
    """The step on a scale of 1. It is built outwards from the mode, by each chance's ratio to the one before."""
    copies = np.arange(count)
    ratios = (count - copies) / (copies + 1) * share / (1 - share)
    rising = np.r_[1 / ratios.clip(min=1), 1][::-1].cumprod()[::-1]
    falling = np.r_[1, ratios.clip(max=1)].cumprod()
    chances = rising * falling
    chances /= chances.sum()
    possible = np.flatnonzero(chances[1:]) + 1
    return _Step(float(chances[0]), int(possible[0]), chances[possible].tolist())
