"""The test of paired differences."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuperm.arrangements.flips import Flips
from gpuperm.designs import Design
from gpuperm.designs.series import SeriesDesign
from gpuperm.docstrings import documented
from gpuperm.engine.adjustment import Adjust
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks, outcomes, predictors
from gpuperm.inputs.checks import Rng
from gpuperm.pipeline import pairs
from gpuperm.pipeline.linear_model import LinearTest, Question
from gpuperm.pipeline.missing import Built, run_on_rows
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import Rows
from gpuperm.results.fields import ConfidenceInterval, Description
from gpuperm.results.result import Result
from gpuperm.statistics import paired, summaries, user
from gpuperm.statistics.model import centred
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.summaries import Chosen, Summary

LINEAR = ("studentized", "mean", "t")


@documented
def paired_test(
    x: Any,
    y: Any = None,
    *,
    mu: float = 0,
    covariates: Any = None,
    statistic: Chosen = "studentized",
    n_resamples: float | None = None,
    stop_after: int | None = None,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    confidence_level: float | None = None,
    adjust: Adjust = "max-t",
    backend: str | None = None,
) -> Result:
    """Test whether the differences x - y - mu have a mean of zero, by flipping their signs.

    Under a design of clusters, a cluster's signs flip together.

    Parameters
    ----------
    x, y : array-like, (rows,) or (rows, ...)
        Without y, x holds the differences. The estimate and its interval are of x - y, whatever mu.
    mu : float
        The difference under the null hypothesis.
    covariates : array-like or frame, optional
        They are centred, and what they explain is taken off before the signs flip. So the test is of the mean at
        their average. Columns of labels are dummy-coded. The statistic must be "studentized", "mean" or "t".
    statistic : {"studentized", "mean", "median", "t", "rank"}, quantile(q), of_means(f) or callable
        "studentized" reports the mean, and allows for skew. The others test symmetry about zero.
        "rank" is the signed-rank W+, with zeros dropped. A callable is ``f(x, y, axis)``, for which
        x - mu and y swap within pairs, or ``f(x, axis)`` without y. So too for `quantile` and `of_means`.
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, confidence_level, adjust, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Fisher 1935, Hall 1992, Phipson 2010, Westfall 1993)s

    Examples
    --------
    >>> gp.paired_test([12, 23, 31, 44, 52], [10, 20, 30, 40, 50]).pvalue  # 2 of 32 sign patterns
    0.0625
    """
    options = Options.of(locals())
    shift = checks.real(mu, "mu")
    if not math.isfinite(shift):
        raise ValueError(f"mu must be finite, not {mu}")
    if not isinstance(statistic, Summary):
        outcomes.check_statistic(statistic, paired.STATISTICS)
    given = [summaries.read(x, "x", statistic, nan_policy)]
    if y is not None:
        given = list(outcomes.with_same_columns(given[0], summaries.read(y, "y", statistic, nan_policy)))
    others = predictors.read(covariates, "covariates")
    if others:
        checks.choice(statistic, "statistic, with covariates,", LINEAR)
    build = partial(_build_with_covariates, len(given)) if others else partial(_build, options)
    result = run_on_rows(options, Rows.of(options, *given, *others), partial(build, statistic, shift), len(given))
    return _shifted_back(result, shift)


def _build(options: Options, statistic: Chosen, shift: float, rows: Rows) -> Built:
    scheme = rows.flips()
    description = _description(rows, statistic, shift, scheme)
    if isinstance(statistic, Summary):
        if len(rows.columns) > 1:
            description = replace(description, hypothesis="x and y could be swapped within any pair")
        return pairs.for_summary(statistic, scheme, rows.columns, shift), description
    if callable(statistic):
        first, *second = outcomes.for_users(*rows.columns)
        samples = [first - shift if shift else first, *second]
        test = pairs.for_function(options, scheme, user.Function.of(statistic), samples)
        return test, replace(description, contrast="")
    build = partial(paired.STATISTICS[statistic], scheme=scheme)
    read = partial(Sample.differences, shift=shift)
    direction = np.ones(len(rows)) if statistic in LINEAR else None
    return PreparedTest.built_in(scheme, build, rows.columns, read, direction), description


def _build_with_covariates(n_samples: int, statistic: Chosen, shift: float, rows: Rows) -> Built:
    covariates = [centred(column) for column in rows.columns[n_samples:]]
    rows = replace(rows, columns=rows.columns[:n_samples])
    test = LinearTest(rows, Question((), covariates, statistic == "studentized", name="the mean"))
    scheme = rows.flips()

    def build(differences: Sample) -> Statistic:
        if statistic == "studentized":
            return replace(test.term(differences).as_difference(), name="mean difference")
        if statistic == "t":
            return test.statistic(differences)
        return paired.mean(Sample(test.model.reduced.residuals(differences.values), differences.error), scheme)

    description = _description(rows, statistic, shift, scheme)
    description = replace(description, hypothesis=f"{description.hypothesis}, given the covariates")
    read = partial(Sample.differences, shift=shift)
    return PreparedTest.built_in(test.scheme, build, rows.columns, read, np.ones(len(rows))), description


def _description(rows: Rows, statistic: Chosen, shift: float, scheme: Flips) -> Description:
    contrast = " - ".join(column.name for column in rows.columns)
    if shift:
        contrast += f" - {shift:g}" if shift > 0 else f" + {-shift:g}"
    hypothesis = f"the mean of {contrast} is 0" if statistic == "studentized" else f"{contrast} is symmetric about 0"
    description = rows.described("Paired permutation test", hypothesis, contrast, names=rows.columns[0].headers)
    units = f"{len(scheme.units):,} whole {'blocks' if isinstance(rows.design, SeriesDesign) else 'clusters'}"
    return replace(description, design="sign flips" if scheme.by_row else f"sign flips of {units}")


def _shifted_back(result: Result, shift: float) -> Result:
    """The estimate and its interval are of x - y, whatever mu."""
    if not shift or result.estimate is None:
        return result
    interval = result.confidence_interval and ConfidenceInterval(*(end + shift for end in result.confidence_interval))
    return replace(result, estimate=result.estimate + shift, confidence_interval=interval)
