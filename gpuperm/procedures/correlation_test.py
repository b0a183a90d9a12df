"""The test of a correlation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.scheme import Scheme
from gpuperm.backends.arrays import Array, module_of, to_host
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.adjustment import Adjust
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import outcomes
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.columns import Column
from gpuperm.inputs.outcomes import StatisticName
from gpuperm.pipeline.linear_model import LinearTest, Question
from gpuperm.pipeline.missing import Built, run_on_rows
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import FLIPPED_CLUSTERS, Rows
from gpuperm.results.result import Result
from gpuperm.statistics import cluster_correlation, correlation, user
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.studentized import choice


@documented
def correlation_test(
    x: Any,
    y: Any,
    *,
    statistic: StatisticName = "studentized",
    n_resamples: float | None = None,
    stop_after: int | None = None,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    adjust: Adjust = "max-t",
    backend: str | None = None,
) -> Result:
    """Test whether y is associated with x, by permuting y against it.

    Parameters
    ----------
    x : array-like, (rows,)
    y : array-like, (rows,) or (rows, ...)
    statistic : {"studentized", "pearson", "spearman", "kendall"} or callable
        "studentized" reports r, within strata if there are any, and judges it by its own robust
        standard error. The others test whether y depends on x at all.
        "kendall" is tau-b. A callable is ``f(x, y, axis)``.
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, adjust, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Phipson 2010, Westfall 1993)s

    Examples
    --------
    >>> gp.correlation_test([1, 2, 3, 4, 5], [2, 1, 4, 3, 5], statistic="kendall").statistic
    0.6000000000000001
    """
    options = Options.of(locals())
    outcomes.check_statistic(statistic, ("studentized", *correlation.STATISTICS))
    given = outcomes.read(x, "x", statistic, nan_policy, max_ndim=1), outcomes.read(y, "y", statistic, nan_policy)
    rows = Rows.of(options, *given)
    rows = replace(rows, columns=[rows.columns[1], rows.columns[0]])
    return run_on_rows(options, rows, partial(_build, options, statistic))


def _build(options: Options, statistic: StatisticName, rows: Rows) -> Built:
    if len(rows) < 2:
        raise ValueError("x and y must have at least two rows")
    y, x = rows.columns
    is_default = statistic == "studentized"
    hypothesis = "x and y are uncorrelated" if is_default else "y does not depend on x"
    description = rows.described("Permutation test of correlation", hypothesis, names=y.headers)
    x_values = to_host(x.values)
    if is_default and rows.needs_flips(x_values):
        test = LinearTest(rows, Question([x.on_host()], (), studentized=True))
        prepared = test.of(y, lambda sample: test.term(sample).as_correlation())
        return prepared, description.noting(FLIPPED_CLUSTERS.format("x"))
    if trading := rows.cluster_labels("x", x_values, always=is_default):
        return _with_clusters_trading(options, statistic, x, y, trading), description

    scheme = rows.permutations(x=x_values)
    layout = scheme.layout
    description = replace(description, shows_null_mean=not layout.is_free and not is_default)

    def read(parts: Sequence[Array]) -> Sample:
        return Sample.pooled(parts).take(layout.order)

    if callable(statistic):
        gather = partial(user.with_y_permuted, *outcomes.for_users(x, y))
        return _for_function(options, statistic, x, y, scheme, gather), description
    fixed = read([to_host(x.matrix)])
    if is_default:
        build = choice.for_correlation(fixed, scheme, rows.correlated(layout))
    else:
        build = correlation.STATISTICS[statistic](fixed, layout)
    return PreparedTest.built_in(scheme, build, [y], read), description


def _with_clusters_trading(
    options: Options, statistic: StatisticName, x: Column, y: Column, scheme: ClusterLabels
) -> PreparedTest:
    if callable(statistic):
        gather = partial(user.with_x_traded, to_host(x.values), outcomes.for_users(x, y)[1])
        return _for_function(options, statistic, x, y, scheme, gather)
    fixed = Sample.pooled([to_host(x.matrix)])
    if statistic == "studentized":
        return PreparedTest.built_in(scheme, choice.for_correlation(fixed, scheme, None), [y], Sample.pooled)
    build = partial(cluster_correlation.STATISTICS[statistic], x=fixed, scheme=scheme)
    return PreparedTest.built_in(scheme, build, [y], Sample.pooled)


def _for_function(
    options: Options, statistic: Callable[..., Any], x: Column, y: Column, scheme: Scheme, gather: user.Gather
) -> PreparedTest:
    first, second = outcomes.for_users(x, y)
    samples = [module_of(first).broadcast_to(first, second.shape), second]
    return PreparedTest.users(options.settings, scheme, user.Function.of(statistic), samples, gather)
