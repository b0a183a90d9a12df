"""The results of tests."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuperm.results import clusters, map_plots, plots, summary
from gpuperm.results.fields import ResultFields

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ResultFields):
    """The outcome of a resampling test. It prints as a summary, and docs/api.md describes each field."""

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each outcome."""
        import pandas as pd

        names = (
            "statistic",
            "estimate",
            "pvalue",
            "pvalue_adjusted",
            "zscore",
            "standardized",
            "enhanced",
            "cluster_labels",
            "n_rows",
            "n_used",
        )
        columns = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if self.confidence_interval:
            columns |= self.confidence_interval._asdict()
        index = None if self.description.names is None else pd.Index(self.description.names)
        if np.ndim(self.pvalue) > 1:
            index = pd.MultiIndex.from_product(map(range, self.pvalue.shape))
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index=index)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The null distribution, with the tails that were counted shaded. For many outcomes, that of the maximum."""
        null, observed, *tails = self.drawn
        if self.null_maximum is None and self.pvalue_adjusted is not None and np.ndim(self.pvalue):
            found = self.pvalue[self.pvalue_adjusted <= 0.05]
            marks = {"largest that is a discovery": [found.max()] if found.size else []}
            return plots.histogram(
                self.pvalue.ravel(), marks, "p-value", summary.discoveries(self), ax, counted="outcomes"
            )
        if self.null_maximum is None:
            label = summary.statistic_name(self)
            title = summary.pvalue(self, self.pvalue)
            if np.size(self.pvalue) > 1:
                label += ", first outcome"
        else:
            label = f"most extreme {self.description.statistic}, on the common scale"
            label = label if self.enhanced is None else f"largest {self.adjust}"
            title = summary.discoveries(self)
        return plots.histogram(null, {"observed": [observed]}, label, title, ax, tails=tails)

    def cluster_table(self) -> "pd.DataFrame":
        """A pandas frame with a row for each cluster, indexed by its label, with the most extreme first.

        `mass` is the sum of `standardized` over the cluster, `peak` its most extreme value, and `peak_at` the
        index of the outcome that has it.
        """
        import pandas as pd

        columns = clusters.table(self)
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(columns["size"]) + 1, name="cluster"))

    def plot_map(self, ax: "Axes | None" = None, *, level: float = 0.05) -> "Axes":
        """`standardized` for outcomes along one or two axes, outlined where the adjusted p is at most `level`."""
        if self.pvalue_adjusted is None or not np.ndim(self.pvalue):
            raise ValueError("plot_map needs many outcomes")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}")
        values, pvalues = (clusters.unmasked(self.mask, own) for own in (self.standardized, self.pvalue_adjusted))
        return map_plots.draw(values, pvalues <= level, summary.discoveries(self, level), ax)

    def _details(self) -> list[str]:
        """Lines that a kind of result adds to the summary."""
        return []

    def __repr__(self) -> str:
        return summary.of_test(self, self._details())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PermanovaResult(Result):
    """A `Result` with the share of the sum of squares that the groups explain."""

    r_squared: float

    def _details(self) -> list[str]:
        return [f"R-squared = {self.r_squared:.3f}"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DispersionResult(Result):
    """A `Result` with the distances from the groups' centres."""

    distances: np.ndarray
    """Of each row that was used."""
    dispersions: dict[Any, float]
    """Each group's mean distance."""

    def _details(self) -> list[str]:
        listed = [f"{group} {mean:.4g}" for group, mean in self.dispersions.items()]
        return [f"mean distance to the centre: {', '.join(listed[:10])}{', ...' * (len(listed) > 10)}"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CountResult(Result):
    """A `Result` with the expected counts, each cell's contribution, and the asymptotic test."""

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
    """A `Result` with the asymptotic test and the predicted random effects."""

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
