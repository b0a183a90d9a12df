"""The test of a correlation between two sets of distances."""

from itertools import combinations
from typing import Any

from gpuperm.backends import Backend
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.matrices import read_points, require_same_pairs
from gpuperm.pipeline import distances
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.running import run_test
from gpuperm.results.result import Result
from gpuperm.statistics import multivariate
from gpuperm.statistics.distances import Distances
from gpuperm.statistics.statistic import Statistic


@documented
def mantel_test(
    dx: Any,
    dy: Any,
    *,
    given: Any = None,
    statistic: str = "pearson",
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
    """Test the correlation of two sets of distances, by permuting the rows and columns of dy together.

    Parameters
    ----------
    dx, dy : array-like
        Symmetric matrices, square or condensed. Entries may be negative, and the diagonal plays no part.
    given : array-like, optional
        A third such matrix, for the partial correlation. It is then dx that moves, as in vegan.
    statistic : {"pearson", "spearman"}
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Mantel 1967)s

    Examples
    --------
    >>> round(gp.mantel_test([1, 2, 3, 1, 2, 1], [1, 3, 6, 2, 5, 3]).statistic, 3)
    0.877
    """
    options = Options.of(locals())
    checks.choice(statistic, "statistic", ("pearson", "spearman"))
    named = {"dx": dx, "dy": dy} | ({} if given is None else {"given": given})
    columns = [read_points(matrix, name, "precomputed") for name, matrix in named.items()]
    for pair in combinations(columns, 2):
        require_same_pairs(*pair)
    rows = Rows.of(options, *columns)
    if len(rows) < 3:
        raise ValueError("dx and dy must hold the distances between at least three rows")
    scheme = rows.permutations()
    layout = scheme.layout
    ranked = statistic == "spearman"
    name = "partial " * (given is not None) + ("Spearman's rho" if ranked else "Pearson's r")
    matrices = [column.take(layout.order) for column in rows.columns]

    def prepare(backend: Backend) -> Statistic:
        x, y, *z = (Distances.symmetric(backend, matrix.values, matrix.name, ranked) for matrix in matrices)
        if z:
            return multivariate.partial_mantel(name, x, y, z[0], layout.is_free)
        return multivariate.mantel(name, x, y, layout.is_free)

    words = ("Mantel test", "dy does not depend on dx")
    if given is not None:
        words = ("Partial Mantel test", "dx does not depend on dy, beyond the given distances")
    description = rows.described(*words, shows_null_mean=not layout.is_free)
    work = multivariate.PAIR * (len(matrices) - 1)
    return run_test(options, distances.prepared(scheme, prepare, len(rows), work), description)
