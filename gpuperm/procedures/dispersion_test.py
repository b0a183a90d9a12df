"""The test of equal multivariate spreads."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from gpuperm.arrangements.selections import relabellings
from gpuperm.backends import open_backend
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.inputs import checks, grouping
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.matrices import read_points
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline import distances
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import CLUSTER_MEANS, Rows
from gpuperm.pipeline.running import run_test
from gpuperm.results.result import DispersionResult, extended
from gpuperm.statistics.coordinates import Coordinates
from gpuperm.statistics.many_groups import one_way_f
from gpuperm.statistics.sample import Sample

NOTABLE_BIAS = 0.02
"""A difference between groups in the share by which their distances are too short."""


@documented
def dispersion_test(
    data: Any,
    groups: Any,
    *,
    metric: str,
    centre: str = "median",
    bias_adjust: bool = False,
    n_resamples: float = 9999,
    stop_after: int | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    backend: str | None = None,
) -> DispersionResult:
    """Test whether groups of multivariate rows are equally spread out, as vegan's `betadisper` and `permutest` do.

    The statistic is the one-way F of each row's distance to its group's centre. The distances' residuals are permuted.
    Under strata, unlike in vegan, the F is of the differences within them.

    Parameters
    ----------
    data : array-like, (rows,) or (rows, features)
    %(groups, metric)s
    centre : {"median", "centroid"}
        The spatial median or the mean, in principal coordinates.
    bias_adjust : bool
        Lengthen the distances in a group of n rows by the root of n / (n - 1). A small group's centre lies
        close to its own rows, which otherwise makes it look less spread out than a large one.
    %(n_resamples, stop_after, design, rng, nan_policy, keep_null, backend)s

    Returns
    -------
    DispersionResult
        A `Result` that also has each row's `distances` to its centre, and their means as `dispersions`.

    References
    ----------
    %(Anderson 2006)s

    Examples
    --------
    >>> gp.dispersion_test([4, 5, 6, 1, 5, 9], list("aaabbb"), metric="euclidean").dispersions
    {'a': 0.66..., 'b': 2.66...}
    """
    options = Options.of(locals())
    checks.choice(centre, "centre", ("median", "centroid"))
    rows = Rows.of(options, read_points(data, "data", metric), grouping.read(groups))
    labels = grouping.ordered(rows.columns[1])
    members = Partition(labels.values)
    if members.sizes.min() < 2:
        alone = (labels.levels or ())[int(members.sizes.argmin())]
        raise ValueError(f"groups has only one row of {alone!r}, which shows no spread")
    if members.sizes.max() < 3:
        raise ValueError("groups needs a group of three rows or more, since two are equally far from their centre")

    coordinates = Coordinates.of(distances.measured(open_backend("numpy"), rows.columns[0], metric))
    apart = coordinates.from_centres(members, centre == "median")
    shortening = np.sqrt(1 - 1 / members.sizes)
    description = rows.described("Test of dispersions", "the groups are equally spread out", f"{len(members)} groups")
    if checks.flag(bias_adjust, "bias_adjust"):
        apart /= shortening[labels.values]
    elif np.ptp(shortening) > NOTABLE_BIAS:
        description = description.noting("small groups look less spread out than they are; see bias_adjust")

    sample = Sample(apart[:, None], np.full((len(apart), 1), 1e-10 * apart.max()))
    moves, codes, clusters = rows.group_moves(labels.values)
    if clusters:
        sample = sample.means(clusters)
        description = description.noting(CLUSTER_MEANS)

    scheme = relabellings(moves, codes[moves.layout.order])
    sample = sample.take(moves.layout.order)
    observed = one_way_f(sample, scheme).value
    of_residuals = one_way_f(Sample(scheme.groups.centre(sample.values), sample.error), scheme)
    statistic = replace(of_residuals, observed=observed, value=observed)
    result = run_test(options, PreparedTest.single(scheme, statistic), description)
    means = dict(zip(labels.levels or (), members.means(apart[:, None]).ravel().tolist(), strict=True))
    return cast(DispersionResult, extended(result, DispersionResult, distances=apart, dispersions=means))
