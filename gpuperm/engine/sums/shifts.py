"""The distribution of a sum of whole numbers, by the shift algorithm (Streitberg and Roehmel 1986).

Chances are only ever multiplied and added, so the far tails keep their digits. An FFT would lose all below 1e-16.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce

import numpy as np
import scipy

from gpuperm.arrangements.scheme import Cost
from gpuperm.engine.sums.subsets import Stratum

ADDITION = 0.4
CALL = 1500
"""Nanoseconds for each entry of a shifted row, and for each such row."""

RESCALED_BELOW = 1e-50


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
            own = Cost(((counts + 2) * (CALL + ADDITION * (tops - values * counts))).sum(), 16 * tops[-1])
        else:
            own = _Subsets(stratum).cost()
        width = float(np.sort(stratum.values)[::-1][: stratum.chosen].sum()) + 1
        total += own + Cost(ADDITION * length * width, 24 * width)
        length += int(width)
    return total


def _of_stratum(stratum: Stratum) -> np.ndarray:
    if stratum.chosen is not None:
        return _Subsets(stratum).distribution()
    chances = np.ones(1)
    for value, count in zip(*np.unique(stratum.values[stratum.values > 0], return_counts=True), strict=True):
        longer = np.zeros(len(chances) + value * count)
        for copies, weight in _fair_binomial(count):
            scipy.linalg.blas.daxpy(chances, longer, a=weight, offy=copies * value)
        chances = longer
    return chances


@lru_cache(16)
def _fair_binomial(count: int) -> list[tuple[int, float]]:
    """Each number of heads that has any chance, with that chance."""
    heads = np.arange(count)
    chances = _from_ratios(((count - heads) / (heads + 1))[None])[0]
    return [(int(own), chances[own]) for own in np.flatnonzero(chances)]


class _Subsets:
    """Takes in the values from the least up, with all copies of one at once.

    Row j is the distribution of the sum of j of those seen so far, counted from the least that j can sum to.
    """

    def __init__(self, stratum: Stratum) -> None:
        assert stratum.chosen is not None
        self.size = len(stratum.values)
        self.is_complement = 2 * stratum.chosen > self.size
        self.chosen = min(stratum.chosen, self.size - stratum.chosen)
        self.values, self.counts = np.unique(stratum.values, return_counts=True)
        self.least = np.r_[0, np.sort(stratum.values).cumsum()]

    def _stages(self) -> Iterator[tuple[int, int, int, np.ndarray]]:
        """For each value: it, its copies, the number seen before them, and the rows that still matter after them."""
        for value, count, seen in zip(self.values, self.counts, self.counts.cumsum(), strict=True):
            rows = np.arange(max(self.chosen - (self.size - seen), 0), min(self.chosen, seen) + 1)
            yield int(value), int(count), int(seen - count), rows

    def _widths(self, seen: int, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.least[seen] - self.least[seen - rows] - self.least[rows] + 1)

    def cost(self) -> Cost:
        # With too many stages even to plan, all are taken to be like the middle one.
        if len(self.values) * self.chosen > 1e8:
            width = float(self._widths(self.size // 2, np.array(self.chosen // 2)))
            return Cost((CALL + ADDITION * width) * self.chosen * self.size / 2, 16 * width * self.chosen)
        nanoseconds = 0.0
        room = np.zeros(self.chosen + 1)
        for _, count, seen, rows in self._stages():
            room[rows] = self._widths(seen + count, rows)
            sources = np.minimum(rows, seen) - np.maximum(rows - count, 0) + 1
            nanoseconds += sources @ (CALL + ADDITION * self._widths(seen, np.minimum(rows, seen) * 3 // 4))
        return Cost(nanoseconds, 8 * room.sum())

    def distribution(self) -> np.ndarray:
        room = np.ones(self.chosen + 1, dtype=np.int64)
        for _, count, seen, rows in self._stages():
            room[rows] = self._widths(seen + count, rows)
        chances = [np.zeros(width) for width in room]
        chances[0][0] = 1
        scales = [1.0] * len(room)
        """A row's chances are its entries times this, which spares a pass over it at each stage."""
        least = self.least.tolist()
        add = scipy.linalg.blas.daxpy

        for value, count, seen, rows in self._stages():
            widths = self._widths(seen, np.arange(min(seen, self.chosen) + 1)).tolist()
            for row, fewest, weights in _shares(count, seen, rows):
                own = chances[row]
                scales[row] *= 0 if fewest else weights[0]
                if scales[row] < RESCALED_BELOW:
                    own *= scales[row]
                    scales[row] = 1.0
                for copies, weight in enumerate(weights, start=fewest):
                    if copies and weight:
                        source = row - copies
                        start = least[source] + copies * value - least[row]
                        add(chances[source], own, widths[source], weight * scales[source] / scales[row], offy=start)

        found = chances[-1] * scales[-1]
        first = least[self.chosen]
        if self.is_complement:
            return np.r_[np.zeros(least[-1] - first - len(found) + 1), found[::-1]]
        return np.r_[np.zeros(first), found]


def _shares(count: int, seen: int, rows: np.ndarray) -> Iterator[tuple[int, int, list[float]]]:
    """From the last row down: the fewest new copies in a subset of its size, and the chances of that many and more."""
    step = max(2**18 // (min(count, seen) + 1), 1)
    for stop in range(len(rows), 0, -step):
        sizes = rows[max(stop - step, 0) : stop][::-1, None]
        fewest = np.maximum(sizes - seen, 0)
        copies = fewest + np.arange(min(count, seen), dtype=float)
        ratios = (
            (count - copies).clip(min=0) * (sizes - copies).clip(min=0) / (copies + 1) / (seen - sizes + copies + 1)
        )
        yield from zip(sizes[:, 0].tolist(), fewest[:, 0].tolist(), _from_ratios(ratios).tolist(), strict=True)


def _from_ratios(ratios: np.ndarray) -> np.ndarray:
    """Distributions, given each chance's falling ratio to the one before. They are built outwards from the mode."""
    ones = np.ones((len(ratios), 1))
    after = np.c_[ones, ratios.clip(max=1)].cumprod(axis=1)
    before = np.c_[1 / ratios.clip(min=1), ones][:, ::-1].cumprod(axis=1)[:, ::-1]
    chances = before * after
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))
