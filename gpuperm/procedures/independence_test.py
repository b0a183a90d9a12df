"""The test of dependence of any kind."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.scheme import Scheme
from gpuperm.arrangements.selections import relabellings
from gpuperm.backends import Backend
from gpuperm.backends.arrays import to_host
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import read_numbers_or_labels
from gpuperm.inputs.matrices import read_points, require_same_pairs
from gpuperm.pipeline import distances
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.running import run_test
from gpuperm.results.result import Result
from gpuperm.statistics import cluster_distances, multivariate
from gpuperm.statistics.distances import Distances
from gpuperm.statistics.statistic import Statistic


@documented
def independence_test(
    x: Any,
    y: Any,
    *,
    statistic: str = "dcorr",
    metric: str | tuple[str, str] = "euclidean",
    bias: bool = False,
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
    """Test whether y depends on x in any way, by permuting its rows.

    Parameters
    ----------
    x, y : array-like, (rows,) or (rows, features)
        A y of labels has distance 0 within a label and 1 between labels.
    statistic : {"dcorr", "hsic"}
        "hsic" is the same correlation, of Gaussian kernels with each side's median distance as bandwidth.
    metric : str or pair of str
        A name that `scipy.spatial.distance.pdist` knows, or "precomputed".
    bias : bool
        False gives the U-centred, squared correlation, which can be negative. True gives the classical one.
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Szekely 2013)s

    Examples
    --------
    >>> round(gp.independence_test([0, 1, 3, 4, 8, 9], [2, 1, 5, 4, 9, 7], bias=True).statistic, 4)
    0.9463
    """
    options = Options.of(locals())
    bias = checks.flag(bias, "bias")
    checks.choice(statistic, "statistic", ("dcorr", "hsic"))
    metrics = metric if isinstance(metric, tuple | list) and len(metric) == 2 else (metric, metric)
    second = read_numbers_or_labels(y, "y", max_ndim=2)
    given = read_points(x, "x", metrics[0]), second if second.levels else read_points(y, "y", metrics[1])
    require_same_pairs(*given)
    rows = Rows.of(options, *given)
    if len(rows) < (2 if bias else 4):
        raise ValueError(f"x and y must have at least {2 if bias else 4} rows, but have {len(rows)}")
    name = {"dcorr": "distance correlation", "hsic": "HSIC"}[statistic] + ("" if bias else ", U-centred and squared")
    description = rows.described("Permutation test of independence", "y does not depend on x")
    sides = list(zip(rows.columns, metrics, strict=True))
    for other, traded in (sides, sides[::-1]):  # the statistic is symmetric, so either side may be the one to move
        column, _ = traded
        if not column.square and (trading := rows.cluster_labels(column.name, column.values)):
            prepare_clusters = partial(_of_clusters, name, statistic == "hsic", bias, other, traded, trading)
            return run_test(options, distances.prepared(trading, prepare_clusters, len(rows), 0), description)

    first, second = rows.columns
    moves = rows.permutations(**{column.name: None if column.square else column.values for column in (second, first)})
    first = first.take(moves.layout.order)
    second = second.take(moves.layout.order)

    scheme: Scheme = moves
    if second.levels:
        # Labels have fewer arrangements to enumerate. Drawn at random, they move as numbers do.
        by_label = relabellings(moves, second.values)
        if options.n_resamples == math.inf or options.resamples(by_label)[1]:
            scheme = by_label

    def prepare(backend: Backend) -> Statistic:
        fixed = distances.measured(backend, first, metrics[0])
        moving, codes = _few_or_all(backend, second, metrics[1])
        if statistic == "hsic":
            fixed = fixed.gaussian()
            moving = moving.gaussian(None if codes is None else np.bincount(codes))
        return multivariate.distance_correlation(name, fixed, moving, codes, bias)

    test = distances.prepared(scheme, prepare, len(rows), multivariate.FORM if second.levels else multivariate.PAIR)
    return run_test(options, test, description)


def _of_clusters(
    name: str,
    kernels: bool,
    bias: bool,
    other: tuple[Column, str],
    traded: tuple[Column, str],
    scheme: ClusterLabels,
    backend: Backend,
) -> Statistic:
    """Each side is a column with its metric."""
    fixed, codes = _few_or_all(backend, *other)
    moving, own_codes = _few_or_all(backend, *traded)
    fixed = _of_rows(backend, fixed, codes, np.arange(len(other[0])), kernels)
    moving = _of_rows(backend, moving, own_codes, scheme.labels.first, kernels)
    return cluster_distances.distance_correlation(name, fixed, moving, scheme, bias)


def _of_rows(
    backend: Backend, apart: Distances, codes: np.ndarray | None, rows: np.ndarray, kernels: bool
) -> Distances:
    """Between these rows, from what `_few_or_all` gives."""
    if kernels:
        apart = apart.gaussian(None if codes is None else np.bincount(codes))
    places = backend.adopt(rows if codes is None else codes[rows])
    return replace(apart, matrix=apart.matrix.take(places, axis=0).take(places, axis=1))


def _few_or_all(backend: Backend, column: Column, metric: str) -> tuple[Distances, np.ndarray | None]:
    """The distances between the distinct values, and each row's value, if those are labels or few."""
    if column.levels:
        return Distances(backend.adopt(1 - np.eye(len(column.levels))), 1, 0), column.values
    apart = distances.measured(backend, column, metric)
    if column.square or len(np.unique(column.matrix[:, 0])) > multivariate.FEW_VALUES:
        return apart, None
    _, first, codes = np.unique(column.matrix, axis=0, return_index=True, return_inverse=True)
    if len(first) > multivariate.FEW_VALUES:
        return apart, None
    to_firsts = to_host(apart.matrix.take(backend.adopt(first), axis=1))
    if to_firsts[np.arange(len(column)), codes.ravel()].max() > 1e-12:
        return apart, None
    return replace(apart, matrix=backend.adopt(to_firsts[first])), codes.ravel()
