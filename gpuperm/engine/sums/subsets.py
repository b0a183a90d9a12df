"""The random sum whose null is wanted, and the grid that its values may lie on."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

MOST_STEPS = 2**31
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
    while (off := abs(shares * steps - np.rint(shares * steps)) > slack * steps).any():
        steps *= _denominator(shares[off.argmax()] * steps, slack * steps)
        if steps > most:
            return None
    step = span / steps
    return [
        Stratum(np.rint(own / step).astype(np.int64), old.chosen) for own, old in zip(heights, strata, strict=True)
    ], step


def _denominator(number: float, slack: float) -> int:
    """Of the first of the number's continued fractions that comes this close to it."""
    rest = Fraction(number) % 1
    before, denominator = 0, 1
    while rest and abs(number * denominator - round(number * denominator)) > slack * denominator:
        whole, rest = divmod(1 / rest, 1)
        before, denominator = denominator, whole * denominator + before
    return max(denominator, 2)
