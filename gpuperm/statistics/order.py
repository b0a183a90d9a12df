"""Order statistics: sort the values once, then read running counts of membership."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled, ClusterLabels
from gpuperm.arrangements.flips import Flipped, Flips
from gpuperm.arrangements.relabellings import Relabelled, Relabellings
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, beside, module_of, moved_to, to_host
from gpuperm.statistics.quantile import MEDIAN, Quantile, between
from gpuperm.statistics.ranks import Ranking
from gpuperm.statistics.sample import Sample, power_of_two
from gpuperm.statistics.statistic import Null, Statistic
from gpuperm.statistics.ties import EPSILON, Rounding

PER_VALUE = Cost(0.4, 0)
PER_COLUMN = Cost(10, 100)
PACKING = Cost(1, 3)
"""Of a row, where the scheme has no masks of its own."""


def _cost(length: int, columns: int, has_masks: bool) -> Cost:
    return (PER_VALUE * length + PER_COLUMN) * columns + PACKING * (0 if has_masks else length)


def quantile_difference(sample: Sample, scheme: Relabellings, quantile: Quantile = MEDIAN) -> Statistic:
    ranking = Ranking.of(sample)
    sides = [module_of(sample.values).full(ranking.order.shape, side, dtype=np.uint8) for side in (0, 1)]
    sizes = scheme.groups.sizes.tolist()
    ascending, scale, rounding = _scaled(ranking, sample, _reach(quantile, min(sizes), len(sample)))
    value = _observed_difference(sample, scheme.labels, quantile)
    return Statistic(
        f"difference of {quantile.name}s",
        partial(
            _difference, methodcaller("first_group"), quantile, ranking.order.astype(np.int32), sides, ascending, sizes
        ),
        "centred" if scheme.layout.is_free and quantile.q == 0.5 else "anywhere",
        rounding,
        _cost(len(sample), len(scale), scheme.layout.is_flat),
        scale=scale,
        value=value,
        estimate=value if len(scheme.layout.orbits) == 1 else _within_strata(sample, scheme, quantile),
    )


def quantile_of_clusters(sample: Sample, scheme: ClusterLabels, quantile: Quantile) -> Statistic:
    """The difference over rows, when the groups' sizes change from one resample to the next."""
    ranking = Ranking.of(sample)
    ascending, scale, rounding = _scaled(ranking, sample, slice(None))
    clusters = beside(ranking.order, scheme.clusters.codes).take(ranking.order)
    value = _observed_difference(sample, scheme.labels.codes, quantile)
    score = partial(_difference_of_clusters, quantile, clusters, ascending)
    cost = Cost(6, 8) * clusters.size
    name = f"difference of {quantile.name}s"
    return Statistic(name, score, "anywhere", rounding, cost, scale=scale, value=value, estimate=value)


def paired_quantiles(pooled: Sample, scheme: Flips, quantile: Quantile) -> Statistic:
    """`pooled` is x and then y, whose members swap in the pairs that flip."""
    size = len(pooled) // 2
    ranking = Ranking.of(pooled)
    ascending, scale, rounding = _scaled(ranking, pooled, _reach(quantile, size, len(pooled)))
    sides = [(ranking.order < size).astype(np.uint8), (ranking.order >= size).astype(np.uint8)]
    order = (ranking.order % size).astype(np.int32)
    score = partial(_difference, methodcaller("row_masks"), quantile, order, sides, ascending, [size, size])
    value = to_host(quantile.of(pooled.values[:size]) - quantile.of(pooled.values[size:]))
    cost = _cost(2 * len(pooled), len(scale), scheme.by_row)
    name = f"difference of {quantile.name}s"
    return Statistic(name, score, "centred", rounding, cost, scale=scale, value=value, estimate=value)


def signed_quantile(differences: Sample, scheme: Flips, quantile: Quantile = MEDIAN) -> Statistic:
    xp = module_of(differences.values)
    magnitudes = Sample(xp.abs(differences.values), differences.error)
    ranking = Ranking.of(magnitudes)
    reach = slice(len(magnitudes) // 2 + 1 if quantile.q == 0.5 else None)
    ascending, scale, rounding = _scaled(ranking, magnitudes, reach)
    negative = xp.take_along_axis(differences.values.T < 0, ranking.order, axis=1)
    order = xp.hstack([ranking.order[:, ::-1], ranking.order]).astype(np.int32)
    inverted = xp.hstack([negative[:, ::-1], ~negative]).astype(np.uint8)
    score = partial(_signed, quantile, order, inverted, xp.hstack([-ascending[:, ::-1], ascending]))
    value = to_host(quantile.of(differences.values))
    cost = _cost(2 * len(differences), len(scale), scheme.by_row)
    null: Null = "centred" if quantile.q == 0.5 else "anywhere"
    return Statistic(
        f"{quantile.name} difference", score, null, rounding, cost, scale=scale, value=value, estimate=value
    )


def kolmogorov_smirnov(sample: Sample, scheme: Relabellings, alternative: str = "two-sided") -> Statistic:
    """As in SciPy, "greater" asks whether the first distribution function lies above the second (D+)."""
    ranking = Ranking.of(sample)
    n1, n2 = scheme.groups.sizes.tolist()
    score = partial(_largest_gap, ranking.order.astype(np.int32), ranking.closes.astype(np.uint8), n1, alternative)
    name = "Kolmogorov-Smirnov D" + {"greater": "+", "less": "-"}.get(alternative, "")
    # D- scores its negative, so that the lower tail is the one that counts.
    scale = (-1 if alternative == "less" else 1) / (n1 * n2)
    return Statistic(
        name, score, "upper", Rounding(), _cost(len(sample), len(ranking.order), scheme.layout.is_flat), scale=scale
    )


def _observed_difference(sample: Sample, labels: np.ndarray, quantile: Quantile) -> np.ndarray:
    first, second = (to_host(quantile.of(sample.take(np.flatnonzero(labels == group)).values)) for group in (0, 1))
    return first - second


def _within_strata(sample: Sample, scheme: Relabellings, quantile: Quantile) -> np.ndarray:
    """The strata's differences of quantiles, weighted as those of means would be."""
    orbits = scheme.layout.orbits
    cells = 2 * orbits.codes + scheme.labels
    sizes = np.bincount(cells, minlength=2 * len(orbits))
    starts = sizes.cumsum() - sizes
    values = to_host(sample.values).T
    by_cell = np.take_along_axis(values, np.lexsort((values, np.broadcast_to(cells, values.shape))), axis=1)
    places = quantile.q * (sizes - 1)
    low, high = (by_cell.take(starts + rank(places).astype(int), axis=1, mode="clip") for rank in (np.floor, np.ceil))
    found = between(low, high, places % 1)
    weights = sizes[::2] * sizes[1::2] / orbits.sizes
    return (found[:, ::2] - found[:, 1::2]) @ weights / weights.sum()


def _reach(quantile: Quantile, smaller: int, total: int) -> slice:
    """The ranks among all values that a group's quantile can have, if no group is smaller than this."""
    (low, high), _ = quantile.places(smaller)
    return slice(low, total - (smaller - 1 - high))


def _scaled(ranking: Ranking, sample: Sample, central: slice) -> tuple[Array, np.ndarray, Rounding]:
    """A quantile is made of two of the `central` values, so its error is theirs, and never that of a far outlier."""
    xp = module_of(sample.values)
    ascending = ranking.tied_values()
    scale = power_of_two(to_host(xp.abs(ascending).max(axis=1)))
    errors = xp.take_along_axis(sample.error.T, ranking.order[:, central], axis=1) + EPSILON * abs(
        ascending[:, central]
    )
    ascending /= moved_to(xp, scale[:, None])
    gaps = ascending - xp.roll(ascending, 1, axis=1)
    finest = np.minimum(to_host(xp.where(gaps > 0, gaps, 1).min(axis=1)), 1)
    error = 8 * to_host(errors.max(axis=1)) / scale
    return ascending, scale, Rounding(4 * EPSILON, unit=0, absolute=np.minimum(error, finest / 8))


def _of_members(
    backend: Backend, quantile: Quantile, masks: Array, order: Array, inverted: Array, ascending: Array, size: int
) -> Array:
    """(resamples, columns): the quantile of the `size` members, as `nth_members` finds them."""
    constant = backend.constant
    ranks, weight = quantile.places(size)
    places = backend.nth_members(masks, constant(order), constant(inverted), ranks)
    low, high = constant(ascending)[backend.xp.arange(len(ascending)), places]
    return between(low, high, weight)


def _difference(
    masks_of: Callable[[Any], Array],
    quantile: Quantile,
    order: Array,
    sides: list[Array],
    ascending: Array,
    sizes: list[int],
    batch: Relabelled | Flipped,
) -> Array:
    """`sides` tell each sample's members from the masks."""
    masks = masks_of(batch)
    first, second = (
        _of_members(batch.backend, quantile, masks, order, side, ascending, size)
        for side, size in zip(sides, sizes, strict=True)
    )
    return first - second


def _signed(quantile: Quantile, order: Array, inverted: Array, ascending: Array, batch: Flipped) -> Array:
    """Each value is listed twice, as negative and as positive, and its sign makes one of the two a member."""
    return _of_members(batch.backend, quantile, batch.row_masks(), order, inverted, ascending, order.shape[1] // 2)


def _difference_of_clusters(quantile: Quantile, clusters: Array, ascending: Array, batch: ClusterLabelled) -> Array:
    """`clusters` is (columns, rows): the cluster of each of the ascending values."""
    backend = batch.backend
    xp = backend.xp
    labels = batch.by_cluster.labels().take(backend.constant(clusters), axis=1)
    in_second = labels.cumsum(axis=2, dtype=np.int32)
    in_first = xp.arange(1, clusters.shape[1] + 1, dtype=np.int32) - in_second
    first, second = (quantile.of_counted(backend.constant(ascending), own) for own in (in_first, in_second))
    return first - second


def _largest_gap(order: Array, closes: Array, n1: int, alternative: str, batch: Relabelled) -> Array:
    backend = batch.backend
    above, below = backend.running_gaps(batch.first_group(), backend.constant(order), backend.constant(closes), n1)
    if alternative == "two-sided":
        return backend.xp.maximum(above, below)
    return above if alternative == "greater" else -below
