"""Analysis of variance on distances."""

from dataclasses import replace
from typing import Any, cast

from gpuperm.backends import Backend
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks
from gpuperm.inputs.checks import Rng
from gpuperm.pipeline import distances
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.running import run_test
from gpuperm.results.result import PermanovaResult
from gpuperm.statistics import multivariate
from gpuperm.statistics.permanova import classical
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized.distances import robust_f


@documented
def permanova(
    data: Any,
    groups: Any,
    *,
    metric: str,
    statistic: str = "studentized",
    n_resamples: float = 9999,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    backend: str | None = None,
) -> PermanovaResult:
    """One-way analysis of variance on distances.

    Parameters
    ----------
    data : array-like, (rows,) or (rows, features)
    %(groups)s
    %(metric)s
    statistic : {"studentized", "classical"}
        "studentized" allows for unequal dispersions, and is taken within the design's strata.
        "classical" is the usual pseudo-F. They are equal for groups of one size.
    %(n_resamples, alternative, design, rng, nan_policy, keep_null, backend)s

    Returns
    -------
    PermanovaResult
        A `Result` that also has `r_squared`.

    References
    ----------
    %(Anderson 2001, Anderson 2017)s

    Examples
    --------
    >>> round(gp.permanova([[1, 0], [2, 1], [0, 5], [1, 6]], list("aabb"), metric="euclidean").r_squared, 3)
    0.929
    """
    options = Options.of(locals())
    checks.choice(statistic, "statistic", ("studentized", "classical"))
    studentized = statistic == "studentized"
    points, scheme, description = distances.grouped(options, data, groups, metric, "PERMANOVA", studentized)
    if studentized:
        description = replace(description, hypothesis="the groups' centroids are equal")

    def prepare(backend: Backend) -> Statistic:
        return (robust_f if studentized else classical)(distances.measured(backend, points, metric), scheme)

    test = replace(distances.prepared(scheme, prepare, len(points), multivariate.FORM), result=PermanovaResult)
    return cast(PermanovaResult, run_test(options, test, description))
