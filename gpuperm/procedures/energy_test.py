"""The test of any difference between groups of multivariate rows."""

from typing import Any

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.backends import Backend
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks
from gpuperm.inputs.checks import Rng
from gpuperm.pipeline import distances
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.running import run_test
from gpuperm.results.result import Result
from gpuperm.statistics import cluster_distances, multivariate
from gpuperm.statistics.statistic import Statistic


@documented
def energy_test(
    data: Any,
    groups: Any,
    *,
    statistic: str = "energy",
    metric: str = "euclidean",
    n_resamples: float = 9999,
    stop_after: int | None = None,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    backend: str | None = None,
) -> Result:
    """Test whether groups of multivariate rows come from one distribution.

    Parameters
    ----------
    data : array-like, (rows,) or (rows, features)
    %(groups)s
    statistic : {"energy", "mmd"}
        The sum over pairs of groups of n1 n2 / (n1 + n2) times their energy distance, or times their
        squared maximum mean discrepancy under a Gaussian kernel with the median distance as bandwidth.
    %(metric)s
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Szekely 2013)s

    Examples
    --------
    >>> gp.energy_test([[0, 0], [0, 1], [1, 0], [5, 5], [5, 6], [6, 5]], list("aaabbb")).pvalue
    0.1
    """
    options = Options.of(locals())
    checks.choice(statistic, "statistic", ("energy", "mmd"))
    points, scheme, description = distances.grouped(
        distances.read_grouped(options, data, groups, metric), "Energy test"
    )
    name = "MMD statistic" if statistic == "mmd" else "energy statistic"

    def prepare(backend: Backend) -> Statistic:
        apart = distances.measured(backend, points, metric)
        apart = apart.gaussian() if statistic == "mmd" else apart
        if isinstance(scheme, ClusterLabels):
            return cluster_distances.energy(name, apart, scheme)
        return multivariate.energy(name, apart, scheme.groups)

    return run_test(options, distances.prepared(scheme, prepare, len(points), multivariate.FORM), description)
