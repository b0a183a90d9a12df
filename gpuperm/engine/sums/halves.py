"""Counts the sums in each tail from the sums of each half of the values, of which there are far fewer."""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from gpuperm.arrangements.scheme import Cost
from gpuperm.engine.sums.subsets import Stratum

PER_SUM = Cost(40, 32)
MOST_VALUES = 400
MOST_ARRANGEMENTS = 2**70
"""Past either of these, the halves are too large to be worth planning."""

Halves = tuple[list[Stratum], list[Stratum]]


def tails(strata: list[Stratum], lower: float, upper: float) -> tuple[int, int]:
    """The number of arrangements whose sum is at most `lower`, and at least `upper`."""
    below = above = 0
    for halves in _best_split(strata):
        first, second = (np.sort(_sums(half)) for half in halves)
        below += int(np.searchsorted(second, lower - first[::-1], side="right").sum())
        above += len(first) * len(second) - int(np.searchsorted(second, upper - first[::-1]).sum())
    return below, above


def cost(strata: list[Stratum]) -> Cost:
    n_values = sum(len(own.values) for own in strata)
    if n_values > MOST_VALUES or math.prod(own.count() for own in strata) > MOST_ARRANGEMENTS:
        return Cost(math.inf, math.inf)
    return PER_SUM * _size(_best_split(strata))


def _best_split(strata: list[Stratum]) -> list[Halves]:
    """It passes through the middle of the stratum in which half of the arrangements' digits are reached."""
    digits = np.cumsum([math.log(own.count()) for own in strata])
    middle = int(np.searchsorted(digits, digits[-1] / 2))
    size = len(strata[middle].values)
    return min((list(_split(strata, middle, cut)) for cut in range(size + 1)), key=_size)


def _split(strata: list[Stratum], middle: int, cut: int) -> Iterator[Halves]:
    """A pair of halves for each way to share the middle stratum's subset between its two parts."""
    first, second = np.split(strata[middle].values, [cut])
    chosen = strata[middle].chosen
    shares: list[tuple[int | None, int | None]] = [(None, None)]
    if chosen is not None:
        shares = [(own, chosen - own) for own in range(max(chosen - len(second), 0), min(chosen, cut) + 1)]
    for own, others in shares:
        yield [*strata[:middle], Stratum(first, own)], [Stratum(second, others), *strata[middle + 1 :]]


def _size(split: list[Halves]) -> float:
    return float(sum(math.prod(own.count() for own in half) for halves in split for half in halves))


def _sums(strata: list[Stratum]) -> np.ndarray:
    return reduce(lambda sums, more: np.add.outer(sums, more).ravel(), map(_subset_sums, strata))


def _subset_sums(stratum: Stratum) -> np.ndarray:
    if stratum.chosen is None:
        return reduce(lambda sums, value: np.r_[sums, sums + value], stratum.values, np.zeros(1))
    by_size = [np.zeros(1), *[np.empty(0)] * stratum.chosen]
    for left, value in zip(range(len(stratum.values), 0, -1), stratum.values, strict=True):
        for size in range(stratum.chosen, max(stratum.chosen - left, 0), -1):
            by_size[size] = np.r_[by_size[size], by_size[size - 1] + value]
    return by_size[-1]
