"""What the result of a test holds."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from gpuperm.inputs import checks

PerOutcome = Any
"""A float for one outcome, and an array with an entry for each of many."""


class ConfidenceInterval(NamedTuple):
    """The two ends of an interval."""

    low: PerOutcome
    high: PerOutcome


class Drawn(NamedTuple):
    """What `plot` draws."""

    null: np.ndarray
    """A fair sample of the null, or of its maxima."""
    observed: float
    lower: float = -math.inf
    upper: float = math.inf
    """The values up to `lower`, and from `upper` on, are those that were counted."""


@dataclass(frozen=True)
class Description:
    """A test in words."""

    title: str
    hypothesis: str
    design: str
    n_rows: PerOutcome
    n_dropped: PerOutcome = 0
    contrast: str = ""
    statistic: str = ""
    names: tuple[Any, ...] | None = None
    notes: tuple[str, ...] = ()
    shows_null_mean: bool = False
    freedom: tuple[int, int] | None = None
    """The degrees of freedom of a linear model's term, and of its residual."""

    def noting(self, note: str) -> "Description":
        return replace(self, notes=(*self.notes, note))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ResultFields:
    """The numbers of a `Result`. docs/api.md describes each field."""

    statistic: PerOutcome
    estimate: PerOutcome | None = None
    pvalue: PerOutcome
    pvalue_adjusted: PerOutcome | None = None
    adjust: str | None = None
    standardized: PerOutcome
    zscore: PerOutcome
    null_mean: PerOutcome
    confidence_interval: ConfidenceInterval | None = None
    confidence_level: float | None = None
    n_resamples: int
    n_used: PerOutcome | None = None
    """The resamples that each outcome ran, if they stop early."""
    n_extreme: PerOutcome
    exact: bool
    null_distribution: np.ndarray | None
    null_maximum: np.ndarray | None = None
    enhanced: np.ndarray | None = None
    cluster_labels: np.ndarray | None = None
    mask: np.ndarray | None = None
    """The lattice whose true cells the outcomes are, if a map was given one."""
    alternative: str
    two_sided: str | None
    seed: int | None
    """None only for `monte_carlo_test`, whose simulators hold their own random state."""
    backend: str
    description: Description
    drawn: Drawn

    @property
    def n_rows(self) -> PerOutcome:
        """How many rows were used."""
        return self.description.n_rows

    def pvalue_mc_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Where the p-value would lie with unlimited resamples (Clopper-Pearson). An exact one is itself."""
        tail = (1 - checks.confidence(confidence_level)) / 2
        if self.exact:
            return ConfidenceInterval(self.pvalue, self.pvalue)
        hits = np.asarray(self.n_extreme)
        quantile = scipy.special.betaincinv
        misses = (self.n_resamples if self.n_used is None else self.n_used) - hits
        low = np.where(hits == 0, 0, quantile(hits, misses + 1, tail))
        high = np.where(misses == 0, 1, quantile(hits + 1, misses, 1 - tail))
        multiplier = np.where(np.isnan(self.pvalue), np.nan, 2 if self.two_sided == "doubled" else 1)
        return ConfidenceInterval(np.minimum(multiplier * low, 1)[()], np.minimum(multiplier * high, 1)[()])
