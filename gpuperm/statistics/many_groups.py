"""Statistics of three or more groups.

Values are centred within strata first: differences between strata would swamp those between groups.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuperm.arrangements.relabellings import Relabelled, Relabellings
from gpuperm.backends.arrays import Array, to_host
from gpuperm.statistics import linear
from gpuperm.statistics.ranks import mid_ranks
from gpuperm.statistics.sample import Sample, Scaled
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import Rounding
from gpuperm.statistics.two_groups import group_moments, within_squares


def one_way_f(sample: Sample, scheme: Relabellings) -> Statistic:
    data, sizes = sample.scaled(scheme.layout.strata), scheme.groups.sizes
    if len(sample) == len(sizes):
        raise ValueError("groups gives every row a group of its own, which leaves F no degrees of freedom")
    freedom = (len(sample) - len(sizes)) / (len(sizes) - 1)
    between = sizes @ to_host(scheme.groups.means(data.values)) ** 2
    return Statistic(
        "one-way F",
        partial(_f, _between(data, scheme), data.divisor, linear.residual_floor(data), freedom),
        "upper",
        Rounding(2 * data.noise, growth=(1 / freedom, 1)),
        scheme.sums_cost(len(data.scale)) * 2,
        spread=data.varies,
        value=linear.ratio(between * freedom, within_squares(data, scheme).sum(axis=0)),
    )


def welch_f(sample: Sample, scheme: Relabellings) -> Statistic:
    data, sizes = sample.scaled(scheme.layout.strata), scheme.groups.sizes[:, None, None].astype(float)
    moments, within = group_moments(data, scheme), within_squares(data, scheme)
    within = np.where(within > 0, within, linear.residual_floor(data))
    return Statistic(
        "Welch's F",
        partial(_welch_scores, moments, sizes),
        "upper",
        Rounding(2 * data.noise, growth=(len(sizes) / (sizes.min() - 1), 1)),
        scheme.sums_cost(2 * len(data.scale)) * 3,
        spread=data.varies,
        value=_welch_f(to_host(scheme.groups.sums(data.values)), within, sizes[:, 0]),
    )


def kruskal_wallis(sample: Sample, scheme: Relabellings) -> Statistic:
    data = mid_ranks(sample).scaled(scheme.layout.strata)
    score = partial(_h, _between(data, scheme), (len(sample) - 1) / data.divisor)
    cost = scheme.sums_cost(len(data.scale)) * 2
    return Statistic("Kruskal-Wallis H", score, "upper", Rounding(2 * data.noise), cost, spread=data.varies)


STATISTICS: dict[str, Callable[[Sample, Relabellings], Statistic]] = {
    "mean": one_way_f,
    "welch": welch_f,
    "rank": kruskal_wallis,
}


def _between(data: Scaled, scheme: Relabellings) -> Callable[[Relabelled], Array]:
    return partial(_between_squares, data.values, 1 / scheme.groups.sizes)


def _between_squares(values: Array, inverse_sizes: np.ndarray, batch: Relabelled) -> Array:
    leading, weights = batch.leading_sums(values), batch.backend.constant(inverse_sizes)
    last = leading.sum(axis=0)  # but for its sign, since the values are centred
    return (leading * leading * weights[:-1, None, None]).sum(axis=0) + last * last * weights[-1]


def _f(between: Callable[[Relabelled], Array], total: Array, floor: Array, freedom: float, batch: Relabelled) -> Array:
    explained, constant = between(batch), batch.backend.constant
    return freedom * explained / batch.backend.xp.maximum(constant(total) - explained, constant(floor))


def _h(between: Callable[[Relabelled], Array], factor: np.ndarray, batch: Relabelled) -> Array:
    return between(batch) * batch.backend.constant(factor)


def _welch_scores(moments: Callable[[Relabelled], tuple[Array, Array]], sizes: Array, batch: Relabelled) -> Array:
    return _welch_f(*moments(batch), batch.backend.constant(sizes))


def _welch_f(sums: Array, squares: Array, sizes: Array) -> Array:
    k, means, weights = len(sizes), sums / sizes, sizes * (sizes - 1) / squares
    shares = weights / weights.sum(axis=0)
    between = (weights * (means - (shares * means).sum(axis=0)) ** 2).sum(axis=0) / (k - 1)
    return between / (1 + 2 * (k - 2) / (k * k - 1) * ((1 - shares) ** 2 / (sizes - 1)).sum(axis=0))
