"""Correlations over rows, when clusters of unequal size trade their x. The labels must ascend with x."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled, ClusterLabels
from gpuperm.arrangements.scheme import Cost, product_cost
from gpuperm.backends.arrays import Array, to_host
from gpuperm.statistics.correlation import correlation_of, untied_pairs
from gpuperm.statistics.ranks import Ranking, mid_ranks
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Null, Statistic
from gpuperm.statistics.ties import Rounding


def pearson(y: Sample, x: Sample, scheme: ClusterLabels) -> Statistic:
    fixed = x.centred
    values = partial(_looked_up, scheme.by_label(fixed.values[:, 0]))
    estimate = correlation_of(x.scaled(scheme.row_strata), y.scaled(scheme.row_strata))
    return replace(_correlation("Pearson's r", y, values, float(fixed.noise[0]), scheme), estimate=estimate)


def spearman(y: Sample, x: Sample, scheme: ClusterLabels) -> Statistic:
    return _correlation("Spearman's rho", mid_ranks(y), _mid_ranks, 0, scheme)


def kendall(y: Sample, x: Sample, scheme: ClusterLabels) -> Statistic:
    ranking = Ranking.of(y)
    balances = [_balances(ranks, scheme) for ranks in to_host(ranking.dense_ranks())]
    labels = np.arange(len(scheme.labels))
    score = partial(_concordance, balances, np.sign(labels[:, None] - labels) * 1.0, len(y))
    cost = Cost(balances[0].size, 16) * len(balances)
    scale = 1 / np.sqrt(np.maximum(untied_pairs(ranking), 1))
    return Statistic("Kendall's tau-b", score, _null(scheme), Rounding(1e-14), cost, scale=scale)


STATISTICS: dict[str, Callable[..., Statistic]] = {
    "pearson": pearson,
    "spearman": spearman,
    "kendall": kendall,
}


def _null(scheme: ClusterLabels) -> Null:
    return "centred" if len(scheme.strata) == 1 else "anywhere"


def _correlation(
    name: str, y: Sample, x: Callable[[ClusterLabelled], Array], noise: float, scheme: ClusterLabels
) -> Statistic:
    data = y.centred
    totals = scheme.clusters.sums(data.values)
    score = partial(_products, x, totals)
    rounding = Rounding(data.noise + noise, unit=np.sqrt(data.divisor))
    cost = product_cost(*totals.shape) + Cost(8, 40) * len(totals)
    return Statistic(name, score, _null(scheme), rounding, cost, scale=1 / np.sqrt(data.divisor))


def _looked_up(table: np.ndarray, batch: ClusterLabelled) -> Array:
    return batch.backend.constant(table).take(batch.by_cluster.labels())


def _mid_ranks(batch: ClusterLabelled) -> Array:
    """A label's rank depends on how many rows the labels below it have been given."""
    sizes = batch.sizes().T
    ranks = sizes.cumsum(axis=1) - sizes / 2
    return batch.backend.xp.take_along_axis(ranks, batch.by_cluster.labels().astype(np.intp), axis=1)


def _products(x: Callable[[ClusterLabelled], Array], totals: Array, batch: ClusterLabelled) -> Array:
    constant = batch.backend.constant
    sizes = constant(batch.scheme.clusters.sizes)
    values = x(batch)
    values -= (values * sizes).sum(axis=1, keepdims=True) / len(batch.scheme.clusters.codes)
    values /= batch.backend.xp.sqrt(batch.backend.row_dots(values * sizes, values))[:, None]
    return values.dot(constant(totals))


def _balances(ranks: np.ndarray, scheme: ClusterLabels) -> np.ndarray:
    """[c, d]: the pairs of rows in which cluster c has the larger y, less those in which d has."""
    clusters = scheme.clusters
    above = np.empty((len(clusters), len(clusters)))
    order = ranks.argsort()
    ascending = ranks[order]
    codes = clusters.codes[order]
    for cluster in range(len(clusters)):
        passed = np.searchsorted(ascending, ascending[codes == cluster], side="right")
        below = np.arange(len(passed) + 1.0).repeat(np.diff(passed, prepend=0, append=len(ranks)))
        above[:, cluster] = np.bincount(codes, below)
    return above - above.T


def _concordance(balances: list[np.ndarray], signs: np.ndarray, size: int, batch: ClusterLabelled) -> Array:
    backend = batch.backend
    labels = batch.by_cluster.labels()
    sums = [backend.pair_sums(labels, backend.constant(own), backend.constant(signs)) for own in balances]
    untied = (size**2 - (batch.sizes() ** 2).sum(axis=0)) / 2
    return backend.xp.stack(sums, axis=1) / backend.xp.sqrt(untied)[:, None]
