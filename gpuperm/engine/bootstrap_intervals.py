"""Percentile, basic and BCa intervals (Efron and Tibshirani 1993, An Introduction to the Bootstrap)."""

from collections.abc import Iterable

import numpy as np
import scipy

from gpuperm.designs.partition import Partition


def quantiles(distribution: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(2, outcomes), of (outcomes, resamples) values at each outcome's own (2, outcomes) levels."""
    ascending, last = np.sort(distribution, axis=1), distribution.shape[1] - 1
    places = np.nan_to_num(levels) * last
    below, above = (ascending[np.arange(len(ascending)), end(places).astype(int)] for end in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        values = np.where(below == above, below, below + (above - below) * (places % 1))
    return np.where(np.isnan(levels) | np.isnan(ascending[:, -1]), np.nan, values)


def bca_levels(
    tail: float,
    distribution: np.ndarray,
    observed: np.ndarray,
    tolerance: np.ndarray,
    jackknives: Iterable[tuple[np.ndarray, Partition]],
) -> np.ndarray:
    """Each jackknife is (outcomes, units), with the strata that those units are drawn within."""
    below = (distribution < (observed - tolerance)[:, None]).sum(axis=1)
    not_above = (distribution <= (observed + tolerance)[:, None]).sum(axis=1)
    bias = scipy.special.ndtri((below + not_above) / (2 * distribution.shape[1]))
    with np.errstate(all="ignore"):
        influence = np.vstack(
            [strata.centre(-values.T) * (1 - 1 / strata.sizes)[strata.codes, None] for values, strata in jackknives]
        )
        influence /= np.abs(influence).max(axis=0)
        squares = influence * influence
        acceleration = (squares * influence).sum(axis=0) / (6 * squares.sum(axis=0) ** 1.5)
        z = bias + scipy.special.ndtri(tail) * np.array([[1], [-1]])
        return scipy.special.ndtr(bias + z / (1 - acceleration * z))
