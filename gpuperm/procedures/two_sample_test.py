"""The test of two independent samples."""

from typing import Any

import numpy as np

from gpuperm.arrangements.selections import relabellings
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.docstrings import documented
from gpuperm.engine.adjustment import Adjust
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import outcomes
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matching import match
from gpuperm.pipeline import groups
from gpuperm.pipeline.missing import Built, run_by_outcome
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.results.fields import Description
from gpuperm.results.result import Result
from gpuperm.statistics import summaries
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.summaries import Chosen


@documented
def two_sample_test(
    x: Any,
    y: Any,
    *,
    statistic: Chosen = "studentized",
    n_resamples: float | None = None,
    stop_after: int | None = None,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    confidence_level: float | None = None,
    adjust: Adjust = "max-t",
    backend: str | None = None,
) -> Result:
    """Test whether two independent samples have the same mean, or by another statistic the same distribution.

    For strata or clusters, use `group_test`.

    Parameters
    ----------
    x, y : array-like, (rows,) or (rows, ...)
    statistic : {"studentized", "mean", "median", "t", "welch", "rank", "ks"}, quantile(q), of_means(f) or callable
        "studentized" reports the difference of means, and allows for unequal spreads and for skew.
        Differences are x - y, and "rank" is the Mann-Whitney U of x. A callable is ``f(x, y, axis)``.
    %(n_resamples, stop_after, alternative, rng, nan_policy, keep_null, confidence_level, adjust, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Besag 1991, Fisher 1935, Hall 1992, Phipson 2010, Streitberg 1986, Westfall 1993)s

    Examples
    --------
    >>> gp.two_sample_test([12, 15, 11, 16], [8, 10, 9, 7]).pvalue  # 2 of 70 arrangements
    0.02857142857142857
    """
    options = Options.of(locals())
    groups.check_statistic(statistic, as_many=False)
    given = [summaries.read(x, "x", statistic, nan_policy), summaries.read(y, "y", statistic, nan_policy)]
    first, second = outcomes.with_same_columns(*(match([column], nan_policy)[0] for column in given))
    dropped = sum(map(len, given)) - len(first) - len(second)

    def build(parts: list[Column]) -> Built:
        labels = np.arange(2).repeat([len(part) for part in parts])
        scheme = relabellings(Shuffles.free(len(labels)), labels)
        description = Description(
            "Two-sample permutation test",
            "x and y come from one distribution",
            "free permutation",
            len(labels),
            dropped,
            "x - y",
            names=first.headers,
        )
        test = groups.prepare(options, statistic, scheme, parts, Sample.pooled)
        return test, groups.described(description, statistic, scheme)

    def part(rows: np.ndarray, columns: np.ndarray) -> Built:
        in_first = rows[rows < len(first)]
        in_second = rows[rows >= len(first)] - len(first)
        if not len(in_first) or not len(in_second):
            raise ValueError("x or y has no value for an outcome")
        return build([first.of_columns(columns).take(in_first), second.of_columns(columns).take(in_second)])

    gaps = np.vstack([first.gaps(), second.gaps()]) if first.patchy or second.patchy else None
    return run_by_outcome(options, build([first, second]), gaps, part)
