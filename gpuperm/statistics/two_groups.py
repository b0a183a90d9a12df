"""Statistics of two groups: first less second."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuperm.arrangements.relabellings import Relabellings
from gpuperm.backends.arrays import Array, beside, column_sums, to_host
from gpuperm.statistics import linear, order
from gpuperm.statistics.form import FirstGroupSums, Form
from gpuperm.statistics.ranks import mid_ranks
from gpuperm.statistics.sample import Sample, Scaled
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import Rounding


def centred_sum(name: str, sample: Sample, scheme: Relabellings, factor: float = 1) -> Statistic:
    """`factor` times the first group's sum of (value - mean of all): any linear statistic."""
    first = (scheme.labels == 0).astype(float)
    data, fields = linear.about_the_null_mean(sample, first - first.mean(), scheme.layout)
    fields.update(offset=fields["offset"] * factor, scale=fields["scale"] * factor)
    return Statistic(
        name,
        Form.of(FirstGroupSums(data.values), degrees=(1,), unit=data.scale),
        cost=scheme.sums_cost(len(data.scale)),
        **fields,
    )


def mean(sample: Sample, scheme: Relabellings) -> Statistic:
    statistic = centred_sum("difference of means", sample, scheme, (1 / scheme.groups.sizes).sum())
    data = sample.centred
    difference = _difference(data, scheme) * data.scale
    return replace(
        statistic, value=difference, estimate=difference if scheme.layout.is_free else _within_strata(sample, scheme)
    )


def rank(sample: Sample, scheme: Relabellings) -> Statistic:
    statistic = centred_sum("Mann-Whitney U", mid_ranks(sample), scheme)
    return replace(statistic, offset=statistic.offset + scheme.groups.sizes.prod() / 2, halves=True)


def pooled_t(sample: Sample, scheme: Relabellings) -> Statistic:
    if len(sample) < 3:
        raise ValueError("statistic='t' needs at least three values")
    data = sample.centred
    harmonic = (1 / scheme.groups.sizes).sum()
    freedom = len(sample) - 2
    # Scaled so that the square of the first group's sum is the sum of squares between groups.
    sums = FirstGroupSums(data.values * np.sqrt(harmonic))
    score = Form.of(
        sums,
        linear.student_t,
        data.divisor,
        linear.residual_floor(data),
        freedom**0.5,
        degrees=(1, 2, 2, 0),
        unit=data.scale,
    )
    variance = within_squares(data, scheme).sum(axis=0) / freedom * harmonic
    return _t("t", score, sample, variance, scheme, columns=1)


def welch_t(sample: Sample, scheme: Relabellings) -> Statistic:
    data = sample.centred
    sizes = scheme.groups.sizes
    require_two_in_each(scheme)
    weights = 1 / (sizes * (sizes - 1.0))
    score = Form.of(
        FirstGroupSums(data.values, data.values**2),
        _welch_t,
        weights[1] * data.squares,
        weights[0] - weights[1],
        (weights / sizes).sum(),
        linear.residual_floor(data) * weights.sum(),
        (1 / sizes).sum(),
        degrees=(1, 2, 2, 0, 0, 2, 0),
        unit=data.scale,
    )
    variance = weights @ within_squares(data, scheme)
    return _t("Welch's t", score, sample, variance, scheme, columns=2)


STATISTICS: dict[str, Callable[..., Statistic]] = {
    "mean": mean,
    "median": order.quantile_difference,
    "t": pooled_t,
    "welch": welch_t,
    "rank": rank,
    "ks": order.kolmogorov_smirnov,
}


def require_two_in_each(scheme: Relabellings) -> None:
    if scheme.groups.sizes.min() < 2:
        raise ValueError("statistic='welch' needs at least two values in every group")


def within_squares(data: Scaled, scheme: Relabellings) -> np.ndarray:
    """(groups, columns), as observed."""
    return to_host(scheme.groups.sums(scheme.groups.centre(data.values) ** 2))


def _t(
    name: str,
    score: Form,
    sample: Sample,
    variance: np.ndarray,
    scheme: Relabellings,
    columns: int,
) -> Statistic:
    data = sample.centred
    difference = _difference(data, scheme)
    free = scheme.layout.is_free
    return Statistic(
        name,
        score,
        "centred" if free else "anywhere",
        Rounding(data.noise, growth=(1 / (scheme.groups.sizes.min() - 0.5), 2)),
        scheme.sums_cost(columns * len(data.scale)) * columns,
        spread=data.varies if free else None,
        unbounded=True,
        value=linear.ratio(difference, np.sqrt(variance)),
        estimate=difference * data.scale if free else _within_strata(sample, scheme),
    )


def _within_strata(sample: Sample, scheme: Relabellings) -> np.ndarray:
    """The difference that, once taken out, leaves the first group's sum at its null mean."""
    orbits = scheme.layout.orbits
    data = sample.scaled(orbits)
    first = orbits.centre((scheme.labels == 0)[:, None] * 1.0)
    return to_host(column_sums(beside(data.values, first) * data.values)) / (first**2).sum() * data.scale


def _difference(data: Scaled, scheme: Relabellings) -> np.ndarray:
    first, second = to_host(scheme.groups.means(data.values))
    return first - second


def _welch_t(
    sum1: Array, squares1: Array, fixed: Array, by_squares: Array, by_sum: Array, floor: Array, to_difference: Array
) -> Array:
    """A formula. The values are centred, so the variance is linear in the first group's squares and squared sum."""
    variance = fixed + by_squares * squares1 - by_sum * sum1 * sum1
    return sum1 * to_difference / np.sqrt(np.maximum(variance, floor))
