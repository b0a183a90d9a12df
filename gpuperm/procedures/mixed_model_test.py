"""The likelihood-ratio test of a mixed model, by parametric bootstrap."""

from functools import partial
from typing import Any

import numpy as np
import scipy

from gpuperm.arrangements.scheme import Cost
from gpuperm.arrangements.simulations import Simulations
from gpuperm.backends.blas import serial_blas
from gpuperm.docstrings import documented
from gpuperm.inputs import checks, grouping, predictors
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.numbers import read_numbers
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.running import run_test
from gpuperm.results.fields import Description
from gpuperm.results.result import MixedModelResult, extended
from gpuperm.statistics import mixed_fit
from gpuperm.statistics.intercepts import Intercepts
from gpuperm.statistics.mixed_likelihood import Fit, Reduced
from gpuperm.statistics.model import Model, coded
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import Rounding

NO_RESIDUAL = 1e-14
MOST_SLOPES = 5
"""The time to fit them grows with the fourth power of their number."""
SINGULAR = 1e-4
"""A random effect's standard deviation below this share of the residual one counts as zero, as in lme4."""


@serial_blas()
@documented
def mixed_model_test(
    y: Any,
    x: Any,
    groups: Any,
    covariates: Any = None,
    *,
    random_slope: bool | None = None,
    n_resamples: int = 9999,
    stop_after: int | None = None,
    rng: Rng = None,
    nan_policy: str = "raise",
) -> MixedModelResult:
    """Test x in a Gaussian mixed model with a random intercept for each group.

    The models with and without x are fitted by maximum likelihood, and their likelihood ratio
    is judged against data simulated from the fit without x.

    Parameters
    ----------
    y, groups : array-like, (rows,)
    x, covariates : array-like or frame
        Columns of labels are dummy-coded against their first level.
    random_slope : bool, optional
        Whether both models have a random slope on each column of x, correlated with the intercept.
        By default they do wherever x varies within groups enough to identify one.
    %(n_random, stop_after, rng, nan_policy)s

    Returns
    -------
    MixedModelResult
        A `Result` that also has `pvalue_asymptotic`, `singular`, `random_effects` and `plot_random_effects()`.

    References
    ----------
    %(Bates 2015)s

    Examples
    --------
    >>> y, x = [3.1, 4.9, 5.2, 7.4, 1.0, 2.7, 6.3, 8.6], [0, 1] * 4
    >>> round(gp.mixed_model_test(y, x, list("aabbccdd"), n_resamples=99, rng=1).estimate, 3)
    2.0
    """
    options = Options(checks.whole(n_resamples, "n_resamples"), stop_after=stop_after, rng=rng, nan_policy=nan_policy)
    tested = predictors.read(x, "x")
    given = read_numbers(y, "y").on_host(), grouping.read(groups, numbered=True)
    rows = Rows.of(options, *given, *tested, *predictors.read(covariates, "covariates"))
    checks.choice(random_slope, "random_slope", (None, False, True))
    outcome = rows.columns[0]
    labels = grouping.ordered(rows.columns[1])
    others = rows.columns[2 + len(tested) :]
    tested = rows.columns[2 : 2 + len(tested)]

    size = len(outcome)
    regressors = coded(tested)
    everything = Partition.whole(size)
    linear = Model(regressors, coded(others) if others else None, Intercepts(everything))
    fixed = np.c_[np.full(size, size**-0.5), linear.reduced.directions.T, linear.added.directions.T]
    data = Sample.pooled([outcome.matrix]).scaled(everything)
    sets = Partition(labels.values)
    for slopes in _candidates(regressors, sets, random_slope):
        random, to_units = _random_columns(regressors, slopes)
        full, response = Reduced.of(fixed, random, data.values[:, 0], sets)
        has_residual = response[-1, 0] > NO_RESIDUAL * data.squares[0]
        if full.freedom >= 1 and has_residual:
            break
    null = full.first_columns(1 + len(linear.reduced.directions))
    if full.freedom < 1:
        raise ValueError("groups have too few rows: the random effects leave no degrees of freedom for the residual")
    if not has_residual:
        raise ValueError("y is constant within groups, or is fitted exactly, so the model has no residual variance")

    (null_root, reduced), (root, complete) = mixed_fit.both_fits(null, full, response)
    if np.isnan(reduced - complete):
        raise RuntimeError("the mixed model's fit to y did not converge")
    fit = Fit(full, root, response)
    ratio = np.maximum(reduced - complete, 0)
    work = Cost(3000, 400) * (full.between[0].size * max(len(to_units) - 1, 1) ** 2 + len(fixed.T) ** 2)
    statistic = Statistic(
        "likelihood ratio",
        partial(mixed_fit.likelihood_ratios, null, full),
        "upper",
        Rounding(absolute=100 * mixed_fit.CONVERGED),
        work,
        estimate=None if linear.slope is None else fit.coefficients[-1] * linear.slope * data.scale,
        observed=ratio,
    )
    chunk = min(100, 10**4 // len(response))
    scheme = Simulations(partial(full.simulate, null_root[:, :, 0]), Cost(20, 32) * len(response), chunk)
    effects = "intercept and slope" if slopes else "intercept"
    design = f"a random {effects} for each of {labels.values.max() + 1:,} groups; parametric bootstrap"
    description = Description(
        "Mixed-model test", "x has no fixed effect on y", design, size, rows.dropped, predictors.contrast(tested)
    )
    result = run_test(options, PreparedTest.single(scheme, statistic, host_only=True), description)

    predicted = data.scale * to_units @ root[:, :, 0] @ root[:, :, 0] @ fit.scores()[:, :, 0]
    predicted *= abs(root).max() >= SINGULAR  # or else they are only what is left of the search
    answer: MixedModelResult = extended(
        result,
        MixedModelResult,
        pvalue_asymptotic=float(scipy.special.chdtrc(len(linear.added.directions), ratio[0])),
        singular=any(np.abs(np.linalg.eigvalsh(r[:, :, 0])).min() < SINGULAR for r in (null_root, root)),
        random_effects=dict(zip(labels.levels or (), predicted.T, strict=True)),
    )
    return answer


def _random_columns(x: Sample, slope: bool) -> tuple[np.ndarray, np.ndarray]:
    """Standardised, and the matrix that turns their effects into an intercept and a slope in x's units."""
    if not slope:
        return np.ones((len(x), 1)), np.eye(1)
    data = x.centred
    deviations = np.sqrt(data.divisor / len(x))
    to_units = np.diag(np.r_[1, 1 / (deviations * data.scale)])
    to_units[0, 1:] = -x.values.mean(axis=0) / (deviations * data.scale)
    return np.c_[np.ones(len(x)), data.values / deviations], to_units


def _candidates(x: Sample, groups: Partition, random_slope: bool | None) -> list[bool]:
    """Whether to fit slopes: what to try first, and then what to fall back on."""
    varying = groups.sums(np.abs(x.scaled(groups).values)) > 0
    is_identified = (varying.sum(axis=0) >= 2).any()
    if random_slope is False or (random_slope is None and not is_identified):
        return [False]
    if x.values.shape[1] > MOST_SLOPES:
        raise ValueError(
            f"x has {x.values.shape[1]} columns, and random slopes are fitted for at most {MOST_SLOPES}. "
            "Pass random_slope=False if its effect is the same in every group."
        )
    return [True] if random_slope else [True, False]
