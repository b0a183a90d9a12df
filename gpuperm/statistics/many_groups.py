"""Statistics of three or more groups.

Values are centred within strata first: differences between strata would swamp those between groups.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from gpuperm.arrangements.relabellings import Relabelled, Relabellings
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends.arrays import Array, beside, column_maxima, median, module_of, to_host
from gpuperm.statistics import linear
from gpuperm.statistics.ranks import mid_ranks
from gpuperm.statistics.sample import FAR, Sample, Scaled, middle_finite
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import EPSILON, Rounding, relative_noise
from gpuperm.statistics.two_groups import require_two_in_each, within_squares


def one_way_f(sample: Sample, scheme: Relabellings) -> Statistic:
    data = sample.scaled(scheme.layout.strata)
    sizes = scheme.groups.sizes
    if len(sample) == len(sizes):
        raise ValueError("groups gives every row a group of its own, which leaves F no degrees of freedom")
    freedom = max(len(sample) - len(sizes) - (len(scheme.layout.strata) - 1), 1) / (len(sizes) - 1)
    between = sizes @ to_host(scheme.groups.means(data.values)) ** 2
    return Statistic(
        "one-way F",
        partial(_f, _between(data, scheme), data.divisor, linear.residual_floor(data), freedom),
        "upper",
        Rounding(2 * data.noise, growth=(1 / freedom, 1)),
        scheme.sums_cost(len(data.scale)) * 2,
        spread=data.varies,
        unbounded=True,
        value=linear.ratio(between * freedom, within_squares(data, scheme).sum(axis=0)),
    )


def welch_f(sample: Sample, scheme: Relabellings) -> Statistic:
    """Each group counts by its own variance, so a far outlier must not blur those of the other groups."""
    data = sample.scaled(scheme.layout.strata)
    groups = scheme.groups
    floor = linear.residual_floor(data)
    require_two_in_each(scheme)
    moments = _group_moments(data, scheme, floor)
    values = data.values
    noise = data.noise
    cost = scheme.sums_cost(2 * len(data.scale)) * 3
    if len(scheme.layout.strata) == 1 and (bulk := _bulk(sample, data)):
        values = bulk.values
        noise = bulk.noise
        floor = linear.residual_floor(bulk)
        moments = partial(_separate_moments, values, floor)
        cost = scheme.moves.cost + Cost(4, 32) * values.size

    sums = to_host(groups.sums(values))
    within = to_host(groups.sums(groups.centre(values) ** 2))
    value = _welch_f(sums, np.where(within > 0, within, EPSILON * floor), groups.sizes[:, None].astype(float))
    # A group with no variance has all the weight, so two that differ leave no doubt.
    certain = np.where(within > 0, np.nan, to_host(values[beside(values, groups.first)]))
    value[np.fmax.reduce(certain) > np.fmin.reduce(certain)] = np.inf
    return Statistic(
        "Welch's F",
        partial(_welch_scores, moments, groups.sizes[:, None, None].astype(float)),
        "upper",
        Rounding(2 * noise, growth=(len(groups) / (groups.sizes.min() - 1), 1)),
        cost,
        spread=data.varies,
        unbounded=True,
        value=value,
    )


def kruskal_wallis(sample: Sample, scheme: Relabellings) -> Statistic:
    return _of_ranks("Kruskal-Wallis H", mid_ranks(sample), scheme, len(sample) - 1)


def _of_ranks(name: str, ranks: Sample, scheme: Relabellings, freedom: int) -> Statistic:
    data = ranks.scaled(scheme.layout.strata)
    score = partial(_h, _between(data, scheme), freedom / data.divisor)
    cost = scheme.sums_cost(len(data.scale)) * 2
    return Statistic(name, score, "upper", Rounding(2 * data.noise), cost, spread=data.varies)


def friedman(sample: Sample, scheme: Relabellings) -> Statistic:
    """It is H of the ranks within strata, with the strata's degrees of freedom taken off."""
    strata = scheme.layout.strata
    if len(strata) == 1:
        raise ValueError("statistic='friedman' ranks within blocks; pass them as design=strata(subject)")
    ranks = mid_ranks(sample).values
    stratum_by_stratum = Sample.of(2 * ranks + beside(ranks, 2.0 * len(sample) * strata.codes[:, None]))
    return _of_ranks("Friedman's chi-squared", mid_ranks(stratum_by_stratum), scheme, len(sample) - len(strata))


STATISTICS: dict[str, Callable[[Sample, Relabellings], Statistic]] = {
    "mean": one_way_f,
    "welch": welch_f,
    "rank": kruskal_wallis,
    "friedman": friedman,
}


def _group_moments(
    data: Scaled, scheme: Relabellings, floor: np.ndarray
) -> Callable[[Relabelled], tuple[Array, Array]]:
    """A function from a batch to each group's sum, and sum of squares about its own mean (at least `floor`)."""
    powers = module_of(data.values).concatenate([data.values, data.values**2], axis=1)
    sizes = scheme.groups.sizes[:, None, None].astype(float)
    return partial(_moments, powers, powers.sum(axis=0), sizes, floor)


def _moments(powers: Array, totals: Array, sizes: Array, floor: Array, batch: Relabelled) -> tuple[Array, Array]:
    xp = batch.backend.xp
    constant = batch.backend.constant
    sums, squares = xp.split(batch.group_sums(powers, totals), 2, axis=2)
    return sums, xp.maximum(squares - sums * sums / constant(sizes), constant(floor))


def _bulk(sample: Sample, data: Scaled) -> Scaled | None:
    """If there are far outliers: the values about their median, with the spread and the noise of the rest."""
    xp = module_of(sample.values)
    values = (sample.values - median(sample.values)) / beside(sample.values, data.scale)
    distances = xp.abs(values)
    typical = to_host(middle_finite(xp.where(distances > 0, distances, np.inf)))
    typical = np.clip(typical, 1e-70, 1)  # its square, and ratios of those, must stay finite
    if not (column_maxima(distances) > FAR * typical).any():
        return None
    errors = column_maxima(sample.error / xp.maximum(distances, beside(values, typical))) / data.scale
    return Scaled(values, data.scale, len(values) * typical**2, relative_noise(errors, 4 * EPSILON, len(values)))


def _separate_moments(values: Array, floor: np.ndarray, batch: Relabelled) -> tuple[Array, Array]:
    """Each group's sum and its squares about its mean, from its own rows alone."""
    xp = batch.backend.xp
    constant = batch.backend.constant
    rows = batch.rows_by_group()
    sums = []
    squares = []
    for start, stop in pairwise(batch.scheme.groups.segments.bounds.tolist()):
        own = constant(values).take(rows[:, start:stop], axis=0)
        sums.append(own.sum(axis=1))
        own -= sums[-1][:, None] / (stop - start)
        squares.append((own * own).sum(axis=1))
    return xp.stack(sums), xp.maximum(xp.stack(squares), constant(floor))


def _between(data: Scaled, scheme: Relabellings) -> Callable[[Relabelled], Array]:
    return partial(_between_squares, data.values, 1 / scheme.groups.sizes)


def _between_squares(values: Array, inverse_sizes: np.ndarray, batch: Relabelled) -> Array:
    leading = batch.leading_sums(values)
    weights = batch.backend.constant(inverse_sizes)
    last = leading.sum(axis=0)  # but for its sign, since the values are centred
    return (leading * leading * weights[:-1, None, None]).sum(axis=0) + last * last * weights[-1]


def _f(between: Callable[[Relabelled], Array], total: Array, floor: Array, freedom: float, batch: Relabelled) -> Array:
    explained = between(batch)
    constant = batch.backend.constant
    return freedom * explained / batch.backend.xp.maximum(constant(total) - explained, constant(floor))


def _h(between: Callable[[Relabelled], Array], factor: np.ndarray, batch: Relabelled) -> Array:
    return between(batch) * batch.backend.constant(factor)


def _welch_scores(moments: Callable[[Relabelled], tuple[Array, Array]], sizes: Array, batch: Relabelled) -> Array:
    return _welch_f(*moments(batch), batch.backend.constant(sizes))


def _welch_f(sums: Array, squares: Array, sizes: Array) -> Array:
    k = len(sizes)
    means = sums / sizes
    weights = sizes * (sizes - 1) / squares
    shares = weights / weights.sum(axis=0)
    between = (weights * (means - (shares * means).sum(axis=0)) ** 2).sum(axis=0) / (k - 1)
    return between / (1 + 2 * (k - 2) / (k * k - 1) * ((1 - shares) ** 2 / (sizes - 1)).sum(axis=0))
