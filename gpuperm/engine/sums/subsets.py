"""The random sum whose null is wanted, and the grid that its values may lie on."""

import math
from dataclasses import dataclass

import numpy as np

MOST_STEPS = 2**22
"""Across the widest stratum."""

DISTINCT_STEPS = 0.02
"""Rounding may blur a value by this share of a step, at most."""


@dataclass(frozen=True)
class Stratum:
    """A random subset of these values adds to the sum."""

    values: np.ndarray
    chosen: int | None
    """The subset's size. For None, each value is in it with a chance of one half."""

    def count(self) -> int:
        return 1 << len(self.values) if self.chosen is None else math.comb(len(self.values), self.chosen)

    @property
    def mean(self) -> float:
        """Of the subset's sum."""
        return float(self.values.sum() * (0.5 if self.chosen is None else self.chosen / len(self.values)))


def on_grid(strata: list[Stratum], error: float) -> tuple[list[Stratum], float] | None:
    """The strata in whole steps from 0, and the step, if each value lies within `error` of a grid.

    The sum's distance from its mean is distributed as before, in steps.
    """
    heights = [abs(own.values) if own.chosen is None else own.values - own.values.min() for own in strata]
    distinct = np.unique(np.concatenate(heights))
    span = distinct[-1]
    if span <= error:
        return [], 1.0
    shares = distinct / span
    slack = 2 * error / span
    most = int(min(MOST_STEPS, DISTINCT_STEPS / slack))
    steps = 1
    while (off := _is_off(shares, steps, slack)).any():
        share = shares[off.argmax()]
        for limit in (min(most, 1000 * steps), most):  # nearly always, the first will do
            finer = np.arange(steps, limit + 1, steps)
            if len(fitting := finer[~_is_off(share, finer, slack)]):
                break
        else:
            return None
        steps = int(fitting[0])
    step = span / steps
    return [
        Stratum(np.rint(own / step).astype(np.int64), old.chosen) for own, old in zip(heights, strata, strict=True)
    ], step


def _is_off(shares: np.ndarray, steps: np.ndarray | int, slack: float) -> np.ndarray:
    places = shares * steps
    return np.asarray(abs(places - np.rint(places)) > slack * steps)
