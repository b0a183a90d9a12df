"""The results of tests."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from gpuperm.inputs import options
from gpuperm.results import plots, summary

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

PerOutcome = Any
"""A float for one outcome, and an array with an entry for each of many."""


class ConfidenceInterval(NamedTuple):
    low: PerOutcome
    high: PerOutcome


@dataclass(frozen=True)
class About:
    """A test in words."""

    title: str
    hypothesis: str
    design: str
    contrast: str = ""
    statistic: str = ""
    names: tuple[Any, ...] | None = None
    notes: tuple[str, ...] = ()
    shows_null_mean: bool = False

    def noting(self, note: str) -> "About":
        return replace(self, notes=(*self.notes, note))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """The outcome of a resampling test. docs/api.md describes each field."""

    statistic: PerOutcome
    estimate: PerOutcome | None = None
    pvalue: PerOutcome
    pvalue_adjusted: np.ndarray | None = None
    adjust: str | None = None
    zscore: PerOutcome
    null_mean: PerOutcome
    confidence_interval: ConfidenceInterval | None = None
    confidence_level: float | None = None
    n_resamples: int
    n_extreme: PerOutcome
    exact: bool
    null_distribution: np.ndarray | None
    null_maximum: np.ndarray | None = None
    alternative: str
    two_sided: str | None
    seed: int | None
    """None only for `monte_carlo_test`, whose simulators hold their own random state."""
    backend: str
    about: About
    drawn: tuple[np.ndarray, float]
    """What `plot` draws: a fair sample of the null (or of its maxima), and the observed value."""

    def pvalue_mc_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Where the p-value would lie with unlimited resamples (Clopper-Pearson). An exact one is itself."""
        tail = (1 - options.confidence(confidence_level)) / 2
        if self.exact:
            return ConfidenceInterval(self.pvalue, self.pvalue)
        hits, quantile = np.asarray(self.n_extreme), scipy.special.betaincinv
        misses = self.n_resamples - hits
        low = np.where(hits == 0, 0, quantile(hits, misses + 1, tail))
        high = np.where(misses == 0, 1, quantile(hits + 1, misses, 1 - tail))
        multiplier = np.where(np.isnan(self.pvalue), np.nan, 2 if self.two_sided == "doubled" else 1)
        return ConfidenceInterval(np.minimum(multiplier * low, 1)[()], np.minimum(multiplier * high, 1)[()])

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each outcome."""
        import pandas as pd

        names = ("statistic", "estimate", "pvalue", "pvalue_adjusted", "zscore")
        columns = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if self.confidence_interval:
            columns |= self.confidence_interval._asdict()
        index = None if self.about.names is None else pd.Index(self.about.names)
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index=index)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The null distribution, with the observed value marked. For many outcomes, that of the maximum."""
        null, observed = self.drawn
        if self.pvalue_adjusted is None:
            label, title = summary.statistic_name(self), summary.pvalue(self, self.pvalue)
            if np.size(self.pvalue) > 1:
                label += ", first outcome"
        else:
            label, title = f"most extreme {self.about.statistic}, on the common scale", summary.discoveries(self)
        return plots.histogram(null, {"observed": [observed]}, label, title, ax)

    def _details(self) -> list[str]:
        """Lines that a kind of result adds to the summary."""
        return []

    def __repr__(self) -> str:
        return summary.of_test(self, self._details())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PermanovaResult(Result):
    r_squared: float

    def _details(self) -> list[str]:
        return [f"R-squared = {self.r_squared:.3f}"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CountResult(Result):
    pvalue_asymptotic: float
    pvalue_yates: float | None
    cramers_phi: float
    expected: Any
    contributions: Any

    def _details(self) -> list[str]:
        yates = "" if self.pvalue_yates is None else f", with Yates's correction {self.pvalue_yates:.3g}"
        return [f"asymptotic p = {self.pvalue_asymptotic:.3g}{yates}", f"Cramer's phi = {self.cramers_phi:.3g}"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MixedModelResult(Result):
    pvalue_asymptotic: float
    singular: bool
    random_effects: dict[Any, np.ndarray]
    """For each group, its predicted intercept (at x = 0), then its slope if there is one."""

    def plot_random_effects(self, ax: "Axes | None" = None) -> "Axes":
        """Each group's departure from the fixed effects."""
        return plots.effects(self.random_effects, ax)

    def _details(self) -> list[str]:
        singular = ["a fit is singular: some variance is estimated as 0, which the bootstrap allows for"]
        return [f"asymptotic p = {self.pvalue_asymptotic:.3g}", *singular * self.singular]


def extended(result: Result, kind: type[Any], **fields: Any) -> Any:
    return kind(**{**vars(result), **fields})
