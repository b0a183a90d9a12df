"""A term of a linear model, once its effect and variance can be had: as t or F, a difference, or a correlation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuperm.arrangements.scheme import Cost, Scheme
from gpuperm.backends.arrays import Array, module_of
from gpuperm.statistics.form import Form
from gpuperm.statistics.model import Model
from gpuperm.statistics.residuals import Residuals, Sums
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized import correction
from gpuperm.statistics.ties import Rounding


@dataclass(frozen=True)
class Term:
    """Its robust t or F, and for a t what it takes to report that as an effect."""

    statistic: Statistic
    error: np.ndarray | None = None
    """The coefficient's standard error."""
    to_correlation: np.ndarray | None = None
    """From the coefficient to the partial correlation."""

    def as_difference(self) -> Statistic:
        """For an x that is 1 in the first of two groups. More groups keep their F."""
        if self.error is None:
            return self.statistic
        return replace(self.statistic, name="difference of means", scale=self.error, value=self.statistic.estimate)

    def as_correlation(self) -> Statistic:
        assert self.error is not None
        assert self.to_correlation is not None
        r = np.clip(self.statistic.estimate * self.to_correlation, -1, 1)
        return replace(self.statistic, name="Pearson's r", scale=self.error * self.to_correlation, value=r, estimate=r)


def single(
    form: Form,
    terms: Callable[..., tuple[Array, ...]] | None,
    residuals: Residuals,
    model: Model,
    scheme: Scheme,
    cost: Cost,
) -> Term:
    """For one column of x. `terms`, if needed, takes the form's arguments to the effect, variance and floor."""
    assert model.slope is not None
    observed = form.observed_terms(scheme, module_of(residuals.values))
    effect, variance, floor = terms(*observed) if terms else observed
    error = np.sqrt(np.maximum(variance, floor))
    unit = residuals.scale * model.slope
    statistic = Statistic(
        "robust t",
        form,
        "skewed",
        correction.rounding(residuals.noise(model), 2),
        cost,
        spread=residuals.varies,
        value=effect / error,
        estimate=effect * unit,
    )
    return Term(statistic, error * unit, 1 / (unit * np.sqrt(residuals.squares)))


def several(
    sums: Sums, total: np.ndarray, pooling: np.ndarray, residuals: Residuals, model: Model, scheme: Scheme, cost: Cost
) -> Term:
    """For several columns of x.

    `sums` gives what x explains and the variance of that. `total` and `pooling` are as for `robust_f`.
    """
    form = Form.of(
        residuals.pooling(sums), correction.robust_f, total, pooling, residuals.floor * len(model.added.directions)
    )
    value = correction.observed_f(*form.observed_terms(scheme, module_of(residuals.values)))
    rounding = Rounding(4 * residuals.noise(model), growth=(1, 1))
    return Term(
        Statistic("robust F", form, "upper", rounding, cost, spread=residuals.varies, unbounded=True, value=value)
    )
