"""Confidence intervals by inverting a test: the shifts that it does not reject."""

import math
from collections.abc import Callable

import numpy as np

GRID = 15
"""Shifts tried at each end in each pass. They share their resamples, like any other outcomes."""
PASSES = 8


def invert(
    pvalues: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], estimate: float, unit: float, level: float
) -> tuple[float, float]:
    """`pvalues` gives each shift's "greater" and "less" p-value; `unit` is about a standard error."""
    critical = (1 - level) / 2 * (1 + 1e-12)  # a p-value equal to it rejects, however 1 - level was rounded
    directions = np.array([[-unit], [unit]])

    def last_accepted(distances: np.ndarray) -> np.ndarray:
        greater, less = pvalues((estimate + directions * distances).ravel())
        accepted = np.array([greater[:GRID], less[GRID:]]) > critical
        return (accepted * np.arange(1, GRID + 1)).max(axis=1)

    ends = np.arange(2)
    edges = np.tile(np.r_[0, 4.0 ** np.arange(-2, GRID - 2), math.inf], (2, 1))
    found = last_accepted(edges[:, 1:-1])
    unbounded = found == GRID
    found[unbounded] = 0
    for _ in range(0 if unbounded.all() else PASSES):
        edges = np.linspace(edges[ends, found], edges[ends, found + 1], GRID + 2, axis=1)
        found = last_accepted(edges[:, 1:-1])
    low, high = estimate + directions[:, 0] * np.where(unbounded, math.inf, edges[ends, found])
    return float(low), float(high)
